"""Policy documents as YAML or JSON files."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect

from routingplane.core.errors import Invalid, invalid_from
from routingplane.core.language import Phrase
from rules.engine.document import Document, Part, parse, to_plain
from rules.engine.resolve import refuse
from rules.files.yaml_reader import TOO_DEEP, line_of, located, read_tree

Cast = Callable[[Any], Any]
P = TypeVar("P", bound=Part)

SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WHOLE = re.compile(r"[-+]?\d(?:_?\d){0,30}")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


def read_policy(data: bytes, filename: str) -> Document:
    """Parsed, but not resolved: resolve or apply it inside `errors_located`."""
    tree = plain_policy(data, filename)
    with errors_located(data, filename):
        document = parse(tree)
        # In JSON, null is how a program leaves a field out.
        for index, rule in enumerate(() if filename.lower().endswith(".json") else tree.get("rules") or ()):
            _refuse_blanks(rule.get("condition"), f"rules[{index}].condition")
    return document


def plain_policy(data: bytes, filename: str) -> dict[str, Any]:
    """The file as plain data, with numbers and switches wherever a document has them."""
    tree = read_tree(data, filename)
    if not isinstance(tree, dict):
        raise Invalid(Phrase("{file} is not a policy, which is a mapping that starts with `format: 1`.", file=filename))
    with errors_located(data, filename):
        # Sections named x-… are the author's own: a home for YAML anchors.
        return _cast({key: value for key, value in tree.items() if not key.startswith("x-")}, Document)


def _refuse_blanks(condition: dict[str, Any] | None, place: str) -> None:
    """Commenting out the last entry of `users:` must not open the rule to everyone."""
    for name, value in (condition or {}).items():
        if value is None:
            raise refuse(f"`{name}` has no value. Give it one, or remove it to match more requests", f"{place}.{name}")
        if name == "not":
            _refuse_blanks(value, f"{place}.not")
        for index, branch in enumerate(value if name == "anyOf" else ()):
            _refuse_blanks(branch, f"{place}.anyOf[{index}]")


def read_part(tree: Any, kind: type[P]) -> P:
    """An item, a rule or another part of a document, from a tree whose numbers and switches may be text."""
    try:
        return msgspec.convert(_cast(tree, kind), kind)
    except msgspec.ValidationError as error:
        raise invalid_from(error) from None


@contextmanager
def errors_located(data: bytes, filename: str) -> Iterator[None]:
    """Add the file's name and line to a complaint about the document that was read from `data`."""
    try:
        yield
    except Invalid as error:
        line = line_of(data, error.param) if error.param else None
        raise Invalid(located(error.phrase, filename, line), error.param, code=error.code) from None


def write_policy(document: Document, format: str = "yaml") -> str:
    plain = to_plain(document)
    for part in (*plain.get("rules", ()), *plain.get("items", ())):
        _drop_points(part)
    if format == "json":
        return json.dumps(plain, indent=2, ensure_ascii=False) + "\n"
    for item in plain.get("items", ()):
        item.update({name: _bare_amounts(item[name]) for name in ("price", "credits") if name in item})
    if "billing" in plain:
        plain["billing"] = _bare_amounts(plain["billing"])
    if "fallbacks" in plain:
        plain["fallbacks"] = {name: value for name, value in plain["fallbacks"].items() if value}
    sections = ({name: _blocks(value)} for name, value in plain.items() if value)
    return "\n".join(
        yaml.dump(
            _Block(section), Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=118
        )
        for section in sections
    )


class _Amount(str):
    """Written without quotes, digit for digit."""


class _Block(dict[str, Any]):
    """Written a key to a line, so that a change to one value is a change to one line."""


class _Dumper(yaml.CSafeDumper):
    pass


_Dumper.add_representer(
    _Amount,
    lambda dumper, text: dumper.represent_scalar(f"tag:yaml.org,2002:{'float' if '.' in text else 'int'}", str(text)),
)
_Dumper.add_representer(_Block, lambda dumper, block: dumper.represent_mapping("tag:yaml.org,2002:map", block, False))


def _drop_points(part: dict[str, Any] | list[Any]) -> None:
    """70.0 is read back as 70, so it is written as 70."""
    for key, value in part.items() if isinstance(part, dict) else enumerate(part):
        if isinstance(value, dict | list):
            _drop_points(value)
        elif isinstance(value, float) and value.is_integer():
            part[key] = int(value)  # type: ignore[index]


def _blocks(value: Any) -> Any:
    if isinstance(value, list):
        return [_Block(entry) for entry in value]
    return _Block(value) if isinstance(value, dict) else value


def _bare_amounts(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _bare_amounts(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_bare_amounts(each) for each in value]
    return _Amount(value) if isinstance(value, str) else value


def _cast(tree: Any, kind: type) -> Any:
    try:
        return _cast_to(kind)(tree)
    except RecursionError:
        raise Invalid(TOO_DEEP) from None


@cache
def _cast_to(kind: type) -> Cast:
    return _cast_for(inspect.type_info(kind), {})


def _cast_for(kind: inspect.Type, structs: dict[type, Cast]) -> Cast:
    """Turns text into a number or a switch wherever the document's shape wants one. `parse` judges the result."""
    options = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    casts: dict[type, Cast] = {}
    for option in options:
        if isinstance(option, inspect.StructType):
            casts[dict] = structs.get(option.cls) or _struct_cast(option, structs)
        elif isinstance(option, inspect.DictType):
            of_value = _cast_for(option.value_type, structs)
            casts[dict] = lambda mapping: {key: of_value(value) for key, value in mapping.items()}  # noqa: B023
        elif isinstance(option, inspect.ListType):
            of_entry = _cast_for(option.item_type, structs)
            casts[list] = lambda entries: [of_entry(entry) for entry in entries]  # noqa: B023
        elif isinstance(option, inspect.BoolType):
            casts[str] = lambda text: SWITCHES.get(text.lower(), text)
        elif isinstance(option, inspect.IntType | inspect.FloatType) or option == inspect.LiteralType((1,)):
            casts[str] = _number
    if any(isinstance(option, inspect.StrType) for option in options):
        casts.pop(str, None)
    return lambda value: cast(value) if (cast := casts.get(type(value))) else value


def _struct_cast(struct: inspect.StructType, structs: dict[type, Cast]) -> Cast:
    fields: dict[str, Cast] = {}

    def cast(mapping: dict[str, Any]) -> dict[str, Any]:
        return {key: fields[key](value) if key in fields else value for key, value in mapping.items()}

    # Registered before its fields are, since a condition holds conditions.
    structs[struct.cls] = cast
    fields.update({field.encode_name: _cast_for(field.type, structs) for field in struct.fields})
    return cast


def _number(text: str) -> int | float | str:
    if _WHOLE.fullmatch(text):
        return int(text)
    if len(text) > 64 or not _NUMBER.fullmatch(text):
        return text
    number = float(text)
    return int(number) if number.is_integer() else number
