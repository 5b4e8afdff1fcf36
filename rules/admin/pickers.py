"""How models are offered in pickers and named in lists."""

from typing import Any

from django.utils.translation import gettext

from rules.catalog.models import Item
from rules.engine.vocabulary import SYSTEM_PROVIDER


def price_in_words(rates: dict[str, Any] | None, unit: str = "$", category: str = "llm") -> str:
    """Such as "$3 in, $15 out". Empty where the price is unknown, as half a price is."""
    rates = rates or {}
    parts = []
    if rates.get("input") is not None and category == "embedding":
        parts.append(gettext("{input} in").format(input=f"{unit}{rates['input']}"))
    elif rates.get("input") is not None and rates.get("output") is not None:
        both = {name: f"{unit}{rates[name]}" for name in ("input", "output")}
        parts.append(gettext("{input} in, {output} out").format(**both))
    if rates.get("per_call") is not None:
        parts.append(gettext("{amount} a call").format(amount=f"{unit}{rates['per_call']}"))
    return ", ".join(parts)


def model_options() -> list[dict[str, str]]:
    return [_option(item) for item in Item.objects.filter(retired=False).select_related("provider")]


def _option(item: Item) -> dict[str, str]:
    name = str(item)
    if not (item.enabled and item.in_service):
        # The state comes first, since a narrow picker cuts off the end.
        name = (
            gettext("Out of service: {name}").format(name=name)
            if item.enabled
            else gettext("Disabled: {name}").format(name=name)
        )
    if item.provider_id == SYSTEM_PROVIDER:
        return {"id": item.id, "label": name, "group": gettext("Virtual models"), "kind": "virtual"}
    notes = [
        item.tier if item.category == "llm" else item.category,
        price_in_words(item.price, category=item.category) or gettext("unpriced"),
        "reasoning" if "reasoning" in item.capabilities else "",
    ]
    label = f"{name} ({' · '.join(note for note in notes if note)})"
    return {"id": item.id, "label": label, "group": str(item.provider), "kind": item.category}


def model_names() -> dict[str, str]:
    return {key: name or key for key, name in Item.objects.order_by().values_list("id", "name")}
