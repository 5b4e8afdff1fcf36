"""YAML and JSON as trees of text. Scalars stay as written, so `007`, `no` and `0.1` mean what their field needs."""

import json
from collections.abc import Iterator
from typing import Any

import yaml

from routingplane.core.errors import Invalid, TooLarge
from routingplane.core.language import Phrase
from rules.engine.document import MAX_NESTING

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 64
# Each takes up to a hundred times more memory than text. The largest policy has room for 25 in every entry.
MAX_COLLECTIONS = 500_000

_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_NODE_SIZE = 8
_TOO_MANY = Phrase("There are more lists and mappings than the limit of {limit:,}.", limit=MAX_COLLECTIONS)
TOO_DEEP = Phrase(
    "Values are nested deeper than the limit of {limit}. Conditions may be nested {depth} deep.",
    limit=MAX_DEPTH,
    depth=MAX_NESTING,
)
_NO_KEY: Any = object()
_MERGE: Any = object()


class _Fault(Exception):
    def __init__(self, line: int | None, message: str) -> None:
        self.line, self.message = line, message


def read_tree(data: bytes, filename: str) -> Any:
    """Dicts, lists, text and None; from JSON, also booleans."""
    if len(data) > MAX_BYTES:
        raise TooLarge(
            Phrase("{file} is larger than the limit of {limit} MiB.", file=filename, limit=MAX_BYTES // 2**20)
        )
    try:
        text = _decode(data)
        if text.count("{") + text.count("[") > MAX_COLLECTIONS:
            raise _Fault(None, _TOO_MANY)
        name = filename.lower()
        is_json = name.endswith(".json") or (text.lstrip().startswith("{") and not name.endswith((".yaml", ".yml")))
        tree = _from_json(text) if is_json and text.strip() else _from_yaml(text)
    except _Fault as fault:
        raise Invalid(located(fault.message, filename, fault.line)) from None
    if tree is None:
        raise Invalid(Phrase("{file} is empty.", file=filename))
    return tree


def where(filename: str, line: int | None) -> str:
    return Phrase("{file}, line {line}", file=filename, line=line) if line else filename


def located(fault: str, filename: str, line: int | None) -> str:
    return Phrase("{place}: {fault}", place=where(filename, line), fault=fault)


def line_of(data: bytes, place: str) -> int | None:
    """The line of a place such as `rules[3].target`, or of the nearest part around it that the file spells out."""
    return lines_of(data, [place])[place]


def lines_of(data: bytes, places: list[str]) -> dict[str, int | None]:
    """`line_of` for several places, in one pass over the file."""
    found: dict[str, int | None] = dict.fromkeys(places)
    wanted = set(places)
    try:
        for path, line in _places(data.decode("utf-8-sig")) if wanted else ():
            for place in wanted:
                if place == path or place.startswith((f"{path}.", f"{path}[")):
                    found[place] = line
            wanted.discard(path)
            if not wanted:
                break
    except (_Fault, UnicodeDecodeError):
        pass
    return found


def _decode(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _Fault(line, Phrase("This is not UTF-8 text. Save the file as UTF-8.")) from None


def _from_json(text: str) -> Any:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise _Fault(_line_of_repeat(text), _twice(key))
            found[key] = value
        return found

    try:
        tree = json.loads(text, object_pairs_hook=mapping, parse_int=str, parse_float=str, parse_constant=str)
        if "\\ud" in text or "\\uD" in text:
            json.dumps(tree, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise _Fault(
            error.lineno,
            Phrase("This is not valid JSON ({problem}, column {column}).", problem=error.msg, column=error.colno),
        ) from None
    except RecursionError:
        raise _Fault(None, TOO_DEEP) from None
    except UnicodeEncodeError:
        raise _Fault(None, Phrase("A \\u escape is half of a surrogate pair, which is not a character.")) from None
    return tree


def _line_of_repeat(text: str) -> int | None:
    """Python's JSON parser keeps no positions, but YAML's reads nearly all JSON."""
    try:
        _from_yaml(text)
    except _Fault as fault:
        return fault.line if fault.message.startswith("The key") else None
    return None


def _twice(key: str) -> str:
    return Phrase('The key "{key}" appears twice. Remove one.', key=key[:80])


def _events(text: str) -> Iterator[Any]:
    parser = yaml.CBaseLoader(text)
    depth = 0
    try:
        while event := parser.get_event():
            if isinstance(event, yaml.CollectionStartEvent) and (depth := depth + 1) > MAX_DEPTH:
                raise _Fault(_line(event), TOO_DEEP)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            yield event
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        problem = (mark and _slip(text, mark.index)) or " ".join(filter(None, (error.problem, error.context)))
        raise _Fault(mark.line + 1 if mark else None, _not_yaml(problem)) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise _Fault(line, _not_yaml(error.reason)) from None


def _not_yaml(problem: str) -> str:
    return Phrase("This is not valid YAML ({problem}).", problem=problem)


def _slip(text: str, index: int) -> str:
    """A cause that comes of copying and pasting, and that the parser's own words do not name."""
    if text.startswith("\t", index):
        return Phrase("a tab: indent with spaces")
    if text.startswith("```", index):
        return Phrase("a Markdown fence: remove the lines with ```")
    return Phrase("a colon is followed by a no-break space: type a plain one") if ":\xa0" in text[:index] else ""


def _line(event: Any) -> int:
    return event.start_mark.line + 1


class _Open:
    """A list or mapping whose end has not been read yet."""

    __slots__ = ("anchor", "key", "merged", "size_before", "value")

    def __init__(self, value: Any, anchor: str | None, size_before: int) -> None:
        self.value, self.anchor, self.size_before = value, anchor, size_before
        self.key = _NO_KEY
        self.merged: list[dict[str, Any]] = []

    def add(self, value: Any, event: Any) -> None:
        if isinstance(self.value, list):
            self.value.append(value)
        elif self.key is _NO_KEY:
            if isinstance(event, yaml.ScalarEvent):
                value = _MERGE if event.value == "<<" and not event.style else event.value
            elif not isinstance(value, str):
                raise _Fault(_line(event), Phrase("A key must be text."))
            if value in self.value:
                raise _Fault(_line(event), _twice(value))
            self.key = value
        else:
            if self.key is _MERGE:
                sources = value if isinstance(value, list) else [value]
                if not all(isinstance(each, dict) for each in sources):
                    raise _Fault(_line(event), Phrase("Only a mapping, or a list of mappings, can be merged with <<."))
                self.merged += sources
            else:
                self.value[self.key] = value
            self.key = _NO_KEY

    def close(self) -> Any:
        for source in self.merged:
            for key, value in source.items():
                self.value.setdefault(key, value)
        return self.value


def _from_yaml(text: str) -> Any:
    """Built from events rather than by a YAML loader, so that size and depth are known before they cost anything."""
    documents = _Open([], None, 0)
    stack = [documents]
    anchors: dict[str, tuple[Any, int]] = {}
    size = repeated = collections = 0
    for event in _events(text):
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = None if not event.style and not event.tag and event.value in _NULLS else event.value
            size += (own := _NODE_SIZE + len(event.value))
            if event.anchor:
                anchors[event.anchor] = value, own
        elif isinstance(event, yaml.CollectionStartEvent):
            if (collections := collections + 1) > MAX_COLLECTIONS:
                raise _Fault(_line(event), _TOO_MANY)
            stack.append(_Open({} if isinstance(event, yaml.MappingStartEvent) else [], event.anchor, size))
            size += _NODE_SIZE
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            done = stack.pop()
            value = done.close()
            if done.anchor:
                anchors[done.anchor] = value, size - done.size_before
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                fault = Phrase("The alias *{name} has no complete anchor above it.", name=f"{event.anchor:.80}")
                raise _Fault(_line(event), fault)
            value, own = anchors[event.anchor]
            size, repeated = size + own, repeated + own
            if repeated > MAX_BYTES:
                fault = Phrase("Aliases expand to more than the limit of {limit} MiB.", limit=MAX_BYTES // 2**20)
                raise _Fault(_line(event), fault)
        else:
            continue
        if len(stack) == 1 and value is None:
            continue
        stack[-1].add(value, event)
        if len(documents.value) > 1:
            raise _Fault(_line(event), Phrase("The file holds more than one YAML document. Keep one."))
    return documents.value[0] if documents.value else None


def _places(text: str) -> Iterator[tuple[str, int]]:
    # For each open collection: its path, whether it is a mapping, and how many nodes it has had.
    stack: list[list[Any]] = []
    path = ""
    for event in _events(text):
        if isinstance(event, yaml.CollectionEndEvent):
            stack.pop()
        elif isinstance(event, yaml.NodeEvent):
            if stack:
                parent, is_mapping, count = stack[-1]
                stack[-1][2] += 1
                if not is_mapping:
                    yield (path := f"{parent}[{count}]"), _line(event)
                elif count % 2 == 0:
                    key = getattr(event, "value", "")
                    yield (path := f"{parent}.{key}" if parent else key), _line(event)
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append([path, isinstance(event, yaml.MappingStartEvent), 0])
