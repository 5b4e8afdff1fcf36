"""Prints the genai-prices catalogue as JSON, in this product's spelling.

It runs as a program of its own: importing the catalogue takes about 100 MB, which a web process would never give back.
"""

import json
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

_RATES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
_CARRIED = {*(f"{name}_mtok" for name in _RATES), "output_image_mtok", "requests_kcount"}


def _spell(amount: Decimal | int) -> str:
    return f"{Decimal(amount).normalize():f}"


def _rates_above(price: Any, tokens: int) -> dict[str, str]:
    rates = {}
    for name in _RATES:
        if (rate := getattr(price, f"{name}_mtok", None)) is None:
            continue
        if hasattr(rate, "tiers"):
            rate = [rate.base, *(tier.price for tier in rate.tiers if tier.start <= tokens)][-1]
        rates[name] = _spell(rate)
    # An image model's output is images, whose tokens cost several times what its text does.
    if isinstance(images := getattr(price, "output_image_mtok", None), Decimal | int):
        rates["output"] = _spell(images)
    return rates


def _rates(price: Any) -> dict[str, Any]:
    rates: dict[str, Any] = _rates_above(price, -1)
    if (per_thousand := getattr(price, "requests_kcount", None)) is not None:
        rates["per_call"] = _spell(per_thousand / 1000)
    tiers = (tier for name in _RATES for tier in getattr(getattr(price, f"{name}_mtok", None), "tiers", ()))
    if starts := sorted({tier.start for tier in tiers}):
        rates["above"] = [{"tokens": start, **_rates_above(price, start)} for start in starts]
    return rates


def _names(clause: Any) -> list[str]:
    """The names that a model's pattern spells out. The pattern itself also matches models that it was not meant for."""
    if parts := getattr(clause, "or_", None) or getattr(clause, "and_", None):
        return [name for part in parts for name in _names(part)]
    return [text.lower() for key, text in vars(clause).items() if key in ("equals", "starts_with", "contains")]


def _model(model: Any, now: datetime) -> dict[str, Any]:
    # Where the price depends on the hour, the dearest keeps a budget honest.
    through_the_day = [model.get_prices(now.replace(hour=hour)) for hour in range(24)]
    price = max(through_the_day, key=lambda each: Decimal(_rates_above(each, -1).get("output", 0)))
    others = [key for key, value in vars(price).items() if value is not None and key not in _CARRIED and key[0] != "_"]
    return {
        "id": model.id,
        "name": model.name or model.id,
        "names": _names(model.match),
        "context_window": model.context_window,
        "rates": _rates(price),
        "by_the_hour": any(each is not price for each in through_the_day),
        "other_charges": sorted({key.rpartition("_")[0].replace("_", " ") for key in others}),
        "deprecated": bool(model.deprecated),
    }


def main() -> None:
    from genai_prices.data import providers

    now = datetime.now(UTC)
    sellers = [
        {
            "id": each.id,
            "name": each.name,
            "api_pattern": each.api_pattern,
            "resells": each.fallback_model_providers or [],
            "models": [_model(model, now) for model in each.models],
        }
        for each in providers
    ]
    print(json.dumps(sellers))


if __name__ == "__main__":
    main()
