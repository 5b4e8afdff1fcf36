"""Read rows from CSV, JSON Lines or a JSON array, as people and spreadsheets save them."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import islice
from typing import Any

from routingplane.core.language import Phrase

MAX_BYTES = 64 * 2**20
MAX_ROWS = 200_000
HEADER_WITHIN = 20

_DELIMITERS = ",;\t|"
_UNIT_SEPARATOR = "\x1f"
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_SPACE = re.compile(r"\s*")

Row = tuple[int, dict[str, Any]]


class TableError(ValueError):
    """The file cannot be read. The message is for the person who supplied it."""


def column_name(name: str) -> str:
    """A column's name as rows are keyed by it."""
    return name.strip().lower()


def read_rows(data: bytes, filename: str, required: Sequence[str]) -> Iterator[Row]:
    """Yield each row, in order, with the line on which it starts. Empty rows are not rows.

    Every row has every `required` column. CSV values are text, as written; JSON values keep their types.
    """
    if len(data) > MAX_BYTES:
        raise TableError(
            Phrase("{filename} is larger than the limit of {limit} MiB.", filename=filename, limit=MAX_BYTES // 2**20)
        )
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TableError(
            Phrase(
                "{filename}, line {line}: this is not UTF-8 text. Save the file as UTF-8.", filename=filename, line=line
            )
        ) from None
    if not text.strip():
        raise TableError(Phrase("{filename} is empty.", filename=filename))
    if text.startswith("```"):
        raise TableError(
            Phrase(
                "{filename} is wrapped in a Markdown fence. Remove its first and last lines, with the ```.",
                filename=filename,
            )
        )
    is_json = filename.lower().endswith(_JSON_SUFFIXES) or _JSON_START.match(text)
    read = _json_rows if is_json else _csv_rows
    try:
        for count, row in enumerate(read(text, [column_name(name) for name in required]), 1):
            if count > MAX_ROWS:
                raise TableError(
                    Phrase("line {line}: more than the limit of {limit:,} rows.", line=row[0], limit=MAX_ROWS)
                )
            yield row
    except TableError as error:
        raise TableError(Phrase("{file}, {fault}", file=filename, fault=error.args[0])) from None


def _either(first: str, second: str) -> str:
    return Phrase("{most} or {last}", most=first, last=second)


def _missing(line: int, required: Sequence[str], found: Iterable[str]) -> TableError:
    names = [name for name in found if name]
    absent = reduce(_either, [repr(name) for name in required if name not in names] or [""])
    shown = ", ".join(repr(name[:40]) for name in names[:20]) or Phrase("none")
    return TableError(
        Phrase("line {line}: there is no column {absent}. Found: {shown}.", line=line, absent=absent, shown=shown)
    )


def _refuse_repeats(line: int, names: Sequence[str]) -> None:
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise TableError(
                Phrase(
                    "line {line}: the column {name!r} appears twice. Rename or remove one.", line=line, name=name[:40]
                )
            )
        seen.add(name)


def _csv_rows(text: str, required: Sequence[str]) -> Iterator[Row]:
    # The limit is the process's, and its default of 128 KiB is less than a long prompt.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    delimiter, header_line, names = _find_header(text, required)
    _refuse_repeats(header_line, names)
    width = max(index for index, name in enumerate(names) if name) + 1
    needed = max((names.index(name) + 1 for name in required), default=0)
    for line, cells in _records(text, delimiter, skip=header_line - 1):
        if line == header_line:
            continue
        # An unnamed column within the header's width is a row index or a margin. Beyond it, a value has split.
        if any(cell.strip() for cell in cells[len(names) :]):
            raise TableError(
                Phrase(
                    "line {line}: {count} values under {width} columns. Put double quotes around a value that "
                    "contains {delimiter!r}.",
                    line=line,
                    count=len(cells),
                    width=width,
                    delimiter=delimiter,
                )
            )
        if len(cells) < needed:
            raise TableError(
                Phrase(
                    "line {line}: the row ends before the column {name!r}. Put double quotes around a value that "
                    "contains a line break.",
                    line=line,
                    name=names[needed - 1],
                )
            )
        if [column_name(cell) for cell in cells[:width]] == names[:width] and width > 1:
            raise TableError(Phrase("line {line}: the header is repeated here. Remove this line.", line=line))
        cells += [""] * (len(names) - len(cells))
        yield line, {name: cell for name, cell in zip(names, cells, strict=False) if name}


def _records(text: str, delimiter: str, skip: int) -> Iterator[tuple[int, list[str]]]:
    # Strict, or one stray quote would silently swallow the rows after it.
    lines = islice(io.StringIO(text, newline=""), skip, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skip + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise TableError(
            Phrase(
                'line {line}: broken quoting ({error}). Close each quoted value, and write a quote inside one as "".',
                line=line,
                error=error,
            )
        ) from None


def _find_header(text: str, required: Sequence[str]) -> tuple[str, int, list[str]]:
    """The header is the first line that some delimiter splits into the required names.

    Counting delimiters would not do: prose has more commas than the table around it has semicolons.
    """
    closest: tuple[int, int, list[str]] = (-1, 1, [])
    for line, content in enumerate(islice(io.StringIO(text[: 2**20], newline=""), HEADER_WITHIN), 1):
        splits = [
            (delimiter, [column_name(cell) for cell in cells])
            for delimiter in _DELIMITERS
            for cells in csv.reader([content], delimiter=delimiter, skipinitialspace=True)
        ]
        for delimiter, names in sorted(splits, key=lambda split: -len(split[1])):
            if not any(names):
                continue
            matched = sum(name in names for name in required)
            if matched == len(required):
                # A lone column has nothing between its values, so a comma in one is text.
                return delimiter if len(names) > 1 else _UNIT_SEPARATOR, line, names
            if matched > closest[0]:
                closest = (matched, line, names)
    raise _missing(closest[1], required, closest[2])


def _json_rows(text: str, required: Sequence[str]) -> Iterator[Row]:
    line, counted = 1, 0
    for start, value in _json_values(text):
        line += text.count("\n", counted, start)
        counted = start
        if not isinstance(value, dict):
            raise TableError(Phrase("line {line}: each row must be a JSON object.", line=line))
        names = [column_name(name) for name in value]
        _refuse_repeats(line, names)
        if any(name not in names for name in required):
            raise _missing(line, required, names)
        yield line, dict(zip(names, value.values(), strict=True))


def _json_values(text: str) -> Iterator[tuple[int, Any]]:
    """Yield the offset and value of each element of an array, or of each value in a sequence of them."""
    decode = json.JSONDecoder().raw_decode

    def skip_space(position: int) -> int:
        space = _SPACE.match(text, position)
        return space.end() if space else position

    position = skip_space(0)
    in_array = text.startswith("[", position)
    if in_array:
        position = skip_space(position + 1)
    try:
        while not text.startswith("]", position) if in_array else position < len(text):
            value, end = decode(text, position)
            yield position, value
            position = skip_space(end)
            if text.startswith(",", position):
                position = skip_space(position + 1)
            elif in_array and not text.startswith("]", position):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
        if in_array and skip_space(position + 1) < len(text):
            raise json.JSONDecodeError("Extra data after the array", text, skip_space(position + 1))
    except json.JSONDecodeError as error:
        raise TableError(
            Phrase(
                "line {line}: not valid JSON ({fault}, column {column}).",
                line=error.lineno,
                fault=error.msg,
                column=error.colno,
            )
        ) from None
    except (RecursionError, ValueError):
        line = text.count("\n", 0, position) + 1
        raise TableError(
            Phrase("line {line}: a value is nested too deeply, or a number is too long.", line=line)
        ) from None
