"""Read prompts, and the outcomes that a weak and a strong model had on them."""

import re
import unicodedata
from typing import Any, NamedTuple

from routingplane.core.language import Phrase
from rules.files.tabular import TableError, column_name, read_rows

MIN_EXAMPLES = 10
MAX_EXAMPLES = 50_000
MAX_OUTCOME = 1e9

_WORDS = dict.fromkeys(("true", "yes", "pass", "correct"), 1.0) | dict.fromkeys(
    ("false", "no", "fail", "incorrect"), 0.0
)
_NUMBER = re.compile(r"([-+]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:e[-+]?[0-9]+)?)\s?(%?)")
_GROUPED_OR_DECIMAL = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]+)?")
_SUMMARY_ROWS = ("total", "totals", "grand total", "subtotal", "sum", "average", "mean", "合计", "总计")


class Example(NamedTuple):
    prompt: str
    weak: float
    strong: float


class Reduced(NamedTuple):
    """An example without its text. `terms` are ascending 32-bit little-endian integers.

    `costs` are those of the weak and the strong answer, where they are known.
    """

    terms: bytes
    measures: list[float]
    weak: float
    strong: float
    costs: tuple[int, int] | None = None


def read_examples(data: bytes, filename: str, weak: str, strong: str) -> list[Example]:
    weak, strong = column_name(weak), column_name(strong)
    if len({"prompt", weak, strong}) < 3:
        raise TableError(Phrase("The prompt, the weak outcome and the strong outcome must be three different columns."))
    examples: list[Example] = []
    for line, row in read_rows(data, filename, ["prompt", weak, strong]):
        place = _place(filename, line)
        if len(examples) == MAX_EXAMPLES:
            raise _fault(
                place, Phrase("more than the limit of {most:,} examples. Train on a random sample.", most=MAX_EXAMPLES)
            )
        if not (prompt := _prompt(row, place)).strip():
            raise _fault(place, Phrase("the prompt is empty. Fill it in or remove the row."))
        if prompt.strip(" :").lower() in _SUMMARY_ROWS:
            raise _fault(
                place, Phrase("{text!r} looks like a summary row, not an example. Remove it.", text=prompt.strip())
            )
        examples.append(Example(prompt, _outcome(row, weak, place), _outcome(row, strong, place)))
    if len(examples) < MIN_EXAMPLES:
        raise TableError(
            Phrase(
                "Training needs at least {least} examples, and {file} has {count}.",
                least=MIN_EXAMPLES,
                file=filename,
                count=len(examples),
            )
        )
    return examples


def read_prompts(data: bytes, filename: str) -> list[str]:
    return [_prompt(row, _place(filename, line)) for line, row in read_rows(data, filename, ["prompt"])]


def _place(filename: str, line: int) -> Phrase:
    return Phrase("{file}, line {line}", file=filename, line=line)


def _fault(place: str, fault: Phrase) -> TableError:
    return TableError(Phrase("{place}: {fault}", place=place, fault=fault))


def _prompt(row: dict[str, Any], place: str) -> str:
    if not isinstance(row["prompt"], str):
        raise _fault(place, Phrase("the prompt must be text."))
    return row["prompt"]


def _outcome(row: dict[str, Any], column: str, place: str) -> float:
    text = "" if row[column] is None else unicodedata.normalize("NFKC", str(row[column])).strip().lower()
    if text in _WORDS:
        return _WORDS[text]
    if not text:
        raise _fault(place, Phrase("the outcome {column!r} is empty. Fill it in or remove the row.", column=column))
    if _GROUPED_OR_DECIMAL.fullmatch(text):
        raise _fault(
            place,
            Phrase(
                "the outcome {column!r} is {text}, which can be read in two ways. Write {decimal} or {whole}.",
                column=column,
                text=text,
                decimal=text.replace(",", "."),
                whole=text.replace(",", ""),
            ),
        )
    if _GROUPED.fullmatch(text):
        text = text.replace(",", "")
    # The value is not quoted back: in a shifted row it is part of a prompt, and errors are kept.
    if len(text) > 40 or not (number := _NUMBER.fullmatch(text.replace("\u2212", "-"))):
        raise _fault(
            place,
            Phrase("the outcome {column!r} must be true, false or a number, where higher is better.", column=column),
        )
    value = float(number[1].replace(",", ".")) / (100 if number[2] else 1)
    if abs(value) > MAX_OUTCOME:
        raise _fault(
            place, Phrase("the outcome {column!r} is beyond the limit of {most:,.0f}.", column=column, most=MAX_OUTCOME)
        )
    return value
