"""What differs between two policy documents, as data for a page and as text for a terminal."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec
from django.utils import translation
from django.utils.translation import gettext, pgettext
from django.utils.translation import gettext_lazy as _

from rules.engine.document import Document, Item, Rollout, Rule, to_plain
from rules.review.describe import SHOWN, Names, rule_in_words, target_in_words

Kind = Literal["added", "removed", "changed"]

_LISTS = ("providers", "items", "rules", "rollouts")
_MAPS = ("tiers", "agents", "tasks", "defaults")
_GROUPS = ("fallbacks", "trial", "billing")
_TITLES = {
    "providers": _("provider {name}"),
    "items": _("model {name}"),
    "virtual": _("virtual model {name}"),
    "rules": _("rule {name}"),
    "rollouts": _("rollout {name}"),
    "tiers": _("tier {name}"),
    "agents": _("agent {name}"),
    "tasks": _("task {name}"),
    "defaults": _("default {name}"),
    "fallbacks": _("fallbacks"),
    "trial": _("trial"),
    "billing": _("billing"),
    "environment": _("environment variables"),
}
_KINDS = {"added": _("added"), "removed": _("removed"), "changed": _("changed")}
_SIGNS = {"added": "+", "removed": "-", "changed": "~"}


class FieldChange(msgspec.Struct, frozen=True):
    """`before` is empty where the whole entry is new, and `after` where it is gone."""

    field: str
    before: str
    after: str


class Change(msgspec.Struct, frozen=True):
    """One entry of a section. `before` and `after` give a rule or a target in words, where those words are news."""

    kind: Kind
    section: str
    id: str
    fields: list[FieldChange]
    before: str = ""
    after: str = ""
    name: str = ""
    virtual: bool = False

    @property
    def title(self) -> str:
        name = f'"{self.name}" ({self.id})' if self.name and self.name != self.id else self.id
        return _TITLES["virtual" if self.virtual else self.section].format(name=name)

    @property
    def verb(self) -> str:
        return str(_KINDS[self.kind])


def diff(old: Document, new: Document) -> list[Change]:
    """Both documents have been through `resolve`. No changes means that they are equal."""
    old_names, new_names = ({item.id: item.name for item in document.items} for document in (old, new))
    changes = []
    for section, key, before, after in _pairs(old, new):
        kind: Kind = "added" if before is None else "removed" if after is None else "changed"
        part = before if after is None else after
        name, virtual = _name(part), isinstance(part, Item) and bool(part.target)
        fields = _fields(before, after)
        was = now = ""
        if section in ("rules", "items", "rollouts"):
            was, now = _words(before, old_names), _words(after, new_names)
            if kind != "changed" and not _abridged(part):
                fields = [each for each in fields if not each.field.startswith(("condition", "target", "serves"))]
            elif was == now:
                was = now = ""
        changes.append(Change(kind, section, key, fields, was, now, name, virtual))
    return changes


def environment_diff(old: Mapping[str, str], new: Mapping[str, str]) -> list[Change]:
    fields = [
        FieldChange(name, _spell(old.get(name)), _spell(new.get(name)))
        for name in sorted({*old, *new})
        if old.get(name) != new.get(name)
    ]
    return [Change("changed", "environment", "", fields)] if fields else []


def diff_text(changes: list[Change]) -> str:
    lines = []
    for change in changes:
        lines.append(f"{_SIGNS[change.kind]} {change.title}")
        labels = (gettext("was: {words}"), gettext("now: {words}")) if change.kind == "changed" else ("{words}",) * 2
        lines += [
            f"    {label.format(words=words)}"
            for label, words in zip(labels, (change.before, change.after), strict=True)
            if words
        ]
        for each in change.fields:
            value = f"{each.before} → {each.after}" if change.kind == "changed" else each.before or each.after
            lines.append(f"    {each.field}: {value}" if each.field else f"    {value}")
    return "\n".join(map(printable, lines)) or gettext("No changes.")


def printable(line: str) -> str:
    """A name in a policy can neither start a line of its own nor command the terminal."""
    return line if line.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


@translation.override(None)
def diff_summary(changes: list[Change], shown: int = 3) -> str:
    """One line to be stored, and so in English: changed rule "Images" (images), added model haiku."""
    parts = [f"{change.kind} {change.title}" for change in changes[:shown]]
    if len(changes) > shown:
        parts.append(f"and {len(changes) - shown:,} more")
    return ", ".join(parts) or "no changes"


def translated_summary(summary: str) -> str:
    """A line that `diff_summary` stored, in the reader's language."""
    with translation.override(None):
        titles = {title.format(name=""): section for section, title in _TITLES.items()}
    parts = []
    for part in re.split(r", (?=added |removed |changed |and [\d,]+ more$)", summary):
        if found := re.fullmatch(rf"(added|removed|changed) ({'|'.join(titles)})(.*)", part, re.S):
            title = _TITLES[titles[found[2]]].format(name=found[3])
            part = gettext("{verb} {title}").format(verb=_KINDS[found[1]], title=title)
        elif found := re.fullmatch(r"and ([\d,]+) more", part):
            part = gettext("and {count} more").format(count=found[1])
        parts.append(gettext("no changes") if part == "no changes" else part)
    return pgettext("between the entries of a list", ", ").join(parts)


def _pairs(old: Document, new: Document) -> Iterator[tuple[str, str, Any, Any]]:
    for section in (*_LISTS, *_MAPS):
        before, after = getattr(old, section), getattr(new, section)
        if section in _LISTS:
            before, after = ({part.id: part for part in parts} for parts in (before, after))
        for key in after | before:
            if before.get(key) != after.get(key):
                yield section, key, before.get(key), after.get(key)
    for section in _GROUPS:
        if getattr(old, section) != getattr(new, section):
            yield section, "", getattr(old, section), getattr(new, section)


def _name(part: Any) -> str:
    return str(part.rule or part.virtual_model) if isinstance(part, Rollout) else getattr(part, "name", "")


def _words(part: Rule | Item | Rollout | None, names: Names) -> str:
    if isinstance(part, Rollout):
        target = target_in_words(part.target, names)
        return gettext("{share} of users → {target}").format(share=f"{part.percent:g}%", target=target)
    if isinstance(part, Rule):
        return rule_in_words(part, names)
    return target_in_words(part.target, names) if part and part.target else ""


@translation.override(None)
def _abridged(part: Rule | Item | Rollout) -> bool:
    """Whoever approves a change must be able to see all of it."""
    words = _words(part, {})
    return " more" in words or "…" in words


def _fields(before: Any, after: Any) -> list[FieldChange]:
    old, new = (dict(_leaves(to_plain(part))) if part is not None else {} for part in (before, after))
    if before is None or after is None:
        given = ((field, _spell(value)) for field, value in (old | new).items() if field not in ("id", "name"))
        return [
            FieldChange(field, "", text) if before is None else FieldChange(field, text, "") for field, text in given
        ]
    return [
        FieldChange(field, *_spell_both(old.get(field, _usual(before, field)), new.get(field, _usual(after, field))))
        for field in old | new
        if old.get(field) != new.get(field)
    ]


def _usual(part: Any, field: str) -> Any:
    """A document leaves out a field that has its usual value, but "enabled: true → false" reads better."""
    value = getattr(part, field, None)
    return value if isinstance(value, str | int) else None


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and (value or not path or path == "tools"):
        for key, each in value.items():
            yield from _leaves(each, f"{path}.{key}" if path else key)
    else:
        yield path, value


def _spell_both(before: Any, after: Any) -> tuple[str, str]:
    """Of two long lists, only the entries that differ."""
    if isinstance(before, list) and isinstance(after, list):
        old, new = [_spell(each) for each in before], [_spell(each) for each in after]
        shared = set(old) & set(new)
        if len(shared) > SHOWN and [each for each in old if each in shared] == [each for each in new if each in shared]:
            unchanged = gettext("{count:,} unchanged").format(count=len(shared))
            was, now = ([unchanged, *(x for x in side if x not in shared)] for side in (old, new))
            return ", ".join(was), ", ".join(now)
    return _spell(before), _spell(after)


def _spell(value: Any) -> str:
    if value is None or value == "":
        return gettext("not set")
    if isinstance(value, str):
        return value if value.isprintable() else json.dumps(value)
    if isinstance(value, list) and value:
        return ", ".join(_spell(each) for each in value)
    if isinstance(value, dict) and value.keys() == {"model", "weight"}:
        return f"{value['model']} ×{value['weight']}"
    return json.dumps(value, ensure_ascii=False)
