"""A set of rates as form fields, and the doubts that a typed price raises."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from django import forms

from routingplane.core.errors import Invalid
from rules.admin.fields import Amount, Number, Rows
from rules.admin.forms import convert, given
from rules.catalog.prices import RATE_NAMES
from rules.engine.document import Rates, to_plain
from rules.engine.vocabulary import MAX_COUNT

_UNITS = {"price": "USD", "credits": "credits"}
_KEYS = (*RATE_NAMES, "per_call", "above")
_WHEN_EMPTY = {
    "cache_read": "If empty, the input rate.",
    "cache_write": "If empty, the input rate.",
    "cache_write_1h": "If empty, the cache write rate.",
}
_LEAST, _LEAST_FOR_CACHE, _MOST_USD, _MOST_USD_A_CALL, _JUMP = Decimal("0.02"), Decimal("0.001"), 1000, 50, 10


def names(column: str) -> list[str]:
    return [f"{column}_{key}" for key in _KEYS]


def fields(column: str) -> dict[str, forms.Field]:
    unit = _UNITS[column]
    made: dict[str, forms.Field] = {
        f"{column}_{key}": Amount(f"{name} ({unit} / 1M tokens)", _WHEN_EMPTY.get(key, ""))
        for key, name in RATE_NAMES.items()
    }
    made[f"{column}_per_call"] = Amount(f"Per call ({unit})", "A flat amount, as for an image.")
    made[f"{column}_above"] = Rows(
        f"Long-context rates ({unit} / 1M tokens)",
        "A request with more input than this is charged at these rates throughout. Empty cache rates scale with input.",
        add="Add a threshold",
        shares=False,
        tokens=Number("Above tokens", most=MAX_COUNT, whole=True, required=True),
        **{key: Amount(name) for key, name in RATE_NAMES.items()},
    )
    return made


def to_fields(column: str, rates: dict[str, Any] | None) -> dict[str, Any]:
    return {f"{column}_{key}": value for key, value in (rates or {}).items()}


def from_fields(column: str, values: dict[str, Any]) -> dict[str, Any] | None:
    try:
        return to_plain(convert(given({key: values[f"{column}_{key}"] for key in _KEYS}), Rates)) or None
    except Invalid as error:
        raise Invalid(error.message.replace("`above`", "This").replace("above", ""), f"{column}_above") from None


def doubts(column: str, new: dict[str, Any] | None, old: dict[str, Any] | None, category: str = "llm") -> list[str]:
    """Only about what this edit brings: a doubt that was confirmed once is not raised again."""
    if category == "embedding":
        # It has no output, so a missing or zero rate for that is no mistake.
        new, old = (rates and rates | {"output": rates.get("input", 0)} for rates in (new, old))
        return [doubt for doubt in doubts(column, new, old) if not doubt.startswith("Output")]
    standing = set(_doubts(column, old, None)) if old else set()
    return [doubt for doubt in _doubts(column, new, old) if doubt not in standing] if new else []


def _doubts(column: str, rates: dict[str, Any], old: dict[str, Any] | None) -> Iterator[str]:
    unit = _UNITS[column]
    if ("input" in rates) != ("output" in rates) and "per_call" not in rates:
        yield f"Only one of input and output has a rate in {unit}, so the whole rate counts as unknown."
    if column == "price" and Decimal(str(rates.get("per_call", 0))) > _MOST_USD_A_CALL:
        yield f"{rates['per_call']} USD for every call is very high."
    yield from _doubts_of_level(column, rates, old or {}, "")
    for band in rates.get("above", ()):
        yield from _doubts_of_level(column, band, {}, f" above {band['tokens']:,} tokens")


def _doubts_of_level(column: str, level: dict[str, Any], old: dict[str, Any], where: str) -> Iterator[str]:
    unit = _UNITS[column]
    rates = {key: Decimal(str(level[key])) for key in RATE_NAMES if key in level}
    for key, rate in rates.items():
        stated, before = f"{RATE_NAMES[key]}{where}: {rate:f} {unit} per million tokens", Decimal(str(old.get(key, 0)))
        if 0 < rate < (_LEAST_FOR_CACHE if key.startswith("cache") else _LEAST):
            per, factor = ("token", 10**6) if rate < Decimal("0.0001") else ("thousand tokens", 1000)
            yield f"{stated} is very low. If that is the price per {per}, type {(rate * factor).normalize():f}."
        elif column == "price" and rate > _MOST_USD:
            yield f"{stated} is very high."
        elif column == "price" and not rate and not key.startswith("cache"):
            yield f"{stated} means free, and no budget will count it. If the price is unknown, leave it empty."
        elif rate and before and not before / _JUMP < rate < before * _JUMP:
            yield f"{stated} is far from the {before:f} that it was."
    if 0 < rates.get("output", 0) < rates.get("input", 0):
        yield f"Output{where} costs fewer {unit} than input. Are the two swapped?"
    if "input" in rates and rates.get("cache_read", 0) > rates["input"]:
        yield f"A cache read{where} costs more {unit} than plain input."
