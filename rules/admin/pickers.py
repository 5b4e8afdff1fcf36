"""How models are offered in pickers and named in lists."""

from typing import Any

from rules.catalog.models import Item


def price_in_words(rates: dict[str, Any] | None, unit: str = "$") -> str:
    """Such as "$3 in, $15 out". Empty where the price is unknown, as half a price is."""
    rates = rates or {}
    parts = []
    if rates.get("input") is not None and rates.get("output") is not None:
        parts.append(f"{unit}{rates['input']} in, {unit}{rates['output']} out")
    if rates.get("per_call") is not None:
        parts.append(f"{unit}{rates['per_call']} a call")
    return ", ".join(parts)


def model_options() -> list[dict[str, str]]:
    options = []
    for item in Item.objects.filter(retired=False).select_related("provider"):
        notes = [
            item.tier,
            price_in_words(item.price) or "unpriced",
            "reasoning" if "reasoning" in item.capabilities else "",
            "" if item.enabled else "disabled",
        ]
        details = " · ".join(note for note in notes if note)
        group = str(item.provider)
        options.append({"id": item.id, "name": str(item), "details": details, "group": group, "kind": item.category})
    return options


def model_names() -> dict[str, str]:
    return {key: name or key for key, name in Item.objects.order_by().values_list("id", "name")}
