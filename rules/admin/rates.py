"""A set of rates as form fields, and the doubts that a typed price raises."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from django import forms
from django.utils.text import format_lazy
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.errors import Invalid
from rules.admin.fields import Amount, Number, Rows
from rules.admin.forms import convert, given, in_words
from rules.catalog.prices import RATE_NAMES, rate_name
from rules.engine.document import Rates, to_plain
from rules.engine.vocabulary import MAX_COUNT

_UNITS = {"price": "USD", "credits": _("credits")}
_KEYS = (*RATE_NAMES, "per_call", "above")
_WHEN_EMPTY = {
    "cache_read": _("If empty, the input rate."),
    "cache_write": _("If empty, the input rate."),
    "cache_write_1h": _("If empty, the cache write rate."),
}
_LEAST, _LEAST_FOR_CACHE, _MOST_USD, _MOST_USD_A_CALL, _JUMP = Decimal("0.02"), Decimal("0.001"), 1000, 50, 10


def names(column: str) -> list[str]:
    return [f"{column}_{key}" for key in _KEYS]


def fields(column: str) -> dict[str, forms.Field]:
    unit = _UNITS[column]
    made: dict[str, forms.Field] = {
        f"{column}_{key}": Amount(
            format_lazy(_("{rate} ({unit} / 1M tokens)"), rate=name, unit=unit), _WHEN_EMPTY.get(key, "")
        )
        for key, name in RATE_NAMES.items()
    }
    made[f"{column}_per_call"] = Amount(
        format_lazy(_("Per call ({unit})"), unit=unit), _("A flat amount, as for an image.")
    )
    made[f"{column}_above"] = Rows(
        format_lazy(_("Long-context rates ({unit} / 1M tokens)"), unit=unit),
        _(
            "A request with more input than this is charged at these rates throughout. Empty cache rates scale "
            "with input."
        ),
        add=_("Add a threshold"),
        shares=False,
        tokens=Number(_("Above tokens"), most=MAX_COUNT, whole=True, required=True),
        **{key: Amount(name) for key, name in RATE_NAMES.items()},
    )
    return made


def to_fields(column: str, rates: dict[str, Any] | None) -> dict[str, Any]:
    return {f"{column}_{key}": value for key, value in (rates or {}).items()}


def from_fields(column: str, values: dict[str, Any]) -> dict[str, Any] | None:
    try:
        return to_plain(convert(given({key: values[f"{column}_{key}"] for key in _KEYS}), Rates)) or None
    except Invalid as error:
        raise Invalid(in_words(error, "above"), f"{column}_above") from None


def doubts(column: str, new: dict[str, Any] | None, old: dict[str, Any] | None, category: str = "llm") -> list[str]:
    """Only about what this edit brings: a doubt that was confirmed once is not raised again."""
    # An embedding model has no output, so a missing or zero rate for that is no mistake.
    keys = [key for key in RATE_NAMES if key != "output" or category != "embedding"]
    standing = set(_doubts(column, keys, old, None)) if old else set()
    return [doubt for doubt in _doubts(column, keys, new, old) if doubt not in standing] if new else []


def _doubts(column: str, keys: list[str], rates: dict[str, Any], old: dict[str, Any] | None) -> Iterator[str]:
    unit = _UNITS[column]
    if "output" in keys and ("input" in rates) != ("output" in rates) and "per_call" not in rates:
        yield gettext("Only one of input and output has a rate in {unit}, so the whole rate counts as unknown.").format(
            unit=unit
        )
    if column == "price" and (amount := Decimal(str(rates.get("per_call", 0)))) > _MOST_USD_A_CALL:
        yield gettext("{amount:f} USD for every call is very high.").format(amount=amount)
    for level in (rates, *rates.get("above", ())):
        amounts = {key: Decimal(str(level[key])) for key in keys if key in level}
        yield from _doubts_of_level(column, amounts, (level is rates and old) or {}, level.get("tokens", 0))


def _doubts_of_level(column: str, rates: dict[str, Decimal], old: dict[str, Any], above: int) -> Iterator[str]:
    unit = _UNITS[column]
    for key, amount in rates.items():
        name, before = rate_name(key, above), Decimal(str(old.get(key, 0)))
        rate = gettext("{name}: {amount:f} {unit} per million tokens").format(name=name, amount=amount, unit=unit)
        if 0 < amount < Decimal("0.0001"):
            meant = (amount * 10**6).normalize()
            yield gettext("{rate} is very low. If that is the price per token, type {meant:f}.").format(
                rate=rate, meant=meant
            )
        elif 0 < amount < (_LEAST_FOR_CACHE if key.startswith("cache") else _LEAST):
            meant = (amount * 1000).normalize()
            yield gettext("{rate} is very low. If that is the price per thousand tokens, type {meant:f}.").format(
                rate=rate, meant=meant
            )
        elif column == "price" and amount > _MOST_USD:
            yield gettext("{rate} is very high.").format(rate=rate)
        elif column == "price" and not amount and not key.startswith("cache"):
            yield gettext(
                "{rate} means free, and no budget will count it. If the price is unknown, leave it empty."
            ).format(rate=rate)
        elif amount and before and not before / _JUMP < amount < before * _JUMP:
            yield gettext("{rate} is far from the {before:f} that it was.").format(rate=rate, before=before)
    if 0 < rates.get("output", 0) < rates.get("input", 0):
        name = rate_name("output", above)
        yield gettext("{name} costs fewer {unit} than input. Are the two swapped?").format(name=name, unit=unit)
    if "input" in rates and rates.get("cache_read", 0) > rates["input"]:
        name = rate_name("cache_read", above)
        yield gettext("{name} costs more {unit} than plain input.").format(name=name, unit=unit)
