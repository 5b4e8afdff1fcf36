"""Everything that is wrong with a policy file, so that one round of corrections is enough."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any

from django.utils.translation import gettext
from msgspec import inspect

from routingplane.core.errors import Invalid, InvalidAt
from routingplane.core.language import translated
from rules.engine.document import Document, parse
from rules.engine.mentions import rename_models
from rules.engine.resolve import Names
from rules.files.policy_file import plain_policy
from rules.files.yaml_reader import lines_of, located

MOST = 20
_LISTS = ("providers", "items", "rules")


def faults_in(data: bytes, filename: str) -> list[str]:
    """The first few faults of single entries, each with its line. Faults that span entries are left to `resolve`."""
    try:
        tree = plain_policy(data, filename)
    except Invalid as error:
        return [error.translated(gettext)]
    found = list(islice(_of_shape(tree), MOST)) or _of_names(tree)
    lines = lines_of(data, [place for _, place in found])
    return [translated(located(message, filename, lines[place]), gettext) for message, place in found]


def _of_shape(tree: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for section, value in tree.items():
        entries = [[each] for each in value] if section in _LISTS and isinstance(value, list) else [value]
        for index, entry in enumerate(entries):
            try:
                parse({"format": 1, section: entry})
            except Invalid as error:
                first, own = f"{section}[0]", f"{section}[{index}]"
                place = (error.param or section).replace(first, own)
                fault = InvalidAt(error.fault, place) if isinstance(error, InvalidAt) else error
                yield f"{fault.translated(gettext)} {_hint(error.message, place)}".strip(), place


def _of_names(tree: dict[str, Any]) -> list[tuple[str, str]]:
    try:
        document = parse(tree)
    except Invalid as error:
        return [(error.translated(gettext), error.param or "")]
    names, found = Names(document.items), list[tuple[str, str]]()
    # Auto need not be listed.
    names.ids.add("auto")
    names.virtual.add("auto")

    def check(name: str, place: str) -> str:
        try:
            return names.allowed_at(name, place) if len(found) < MOST else name
        except Invalid as error:
            found.append((error.translated(gettext), place))
            return name

    rename_models(document, check)
    return found


def _hint(message: str, place: str) -> str:
    """The values that the place allows, or the fields that its entry may have."""
    kinds: list[inspect.Type] = [inspect.type_info(Document)]
    for step in re.findall(r"\[\d+]|[^.\[]+", place):
        inner = [each for kind in kinds for each in _within(kind, step)]
        fields = [f.encode_name for kind in kinds if isinstance(kind, inspect.StructType) for f in kind.fields]
        if not inner:
            if close := get_close_matches(step, fields, 1):
                return gettext('Did you mean "{field}"?').format(field=close[0])
            return gettext("The fields are {fields}.").format(fields=", ".join(fields)) if fields else ""
        kinds = inner
    values = [str(each) for kind in kinds if isinstance(kind, inspect.LiteralType) for each in kind.values if each]
    if not values or "`" + place.rpartition(".")[2] in message:
        return ""
    return gettext("It may be {values}.").format(values=", ".join(values))


def _within(kind: inspect.Type, step: str) -> tuple[inspect.Type, ...]:
    inner = None
    if isinstance(kind, inspect.StructType):
        inner = next((field.type for field in kind.fields if field.encode_name == step), None)
    elif isinstance(kind, inspect.DictType):
        inner = kind.value_type
    elif isinstance(kind, inspect.ListType) and step.startswith("["):
        inner = kind.item_type
    return inner.types if isinstance(inner, inspect.UnionType) else (inner,) if inner else ()
