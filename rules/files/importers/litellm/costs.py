"""A deployment's own costs, which LiteLLM states for one token, as a price for a million."""

import re
from decimal import Decimal
from typing import Any

from rules.engine.money import plain
from rules.files.importers.litellm.config import Settings

_TOKENS = {
    "input_cost_per_token": "input",
    "output_cost_per_token": "output",
    "cache_read_input_token_cost": "cache_read",
    "cache_creation_input_token_cost": "cache_write",
    "cache_creation_input_token_cost_above_1hr": "cache_write_1h",
}
_TOKEN_COST = re.compile(rf"({'|'.join(_TOKENS)})(?:_above_(\d{{1,6}})k_tokens)?")
_FOR_A_CALL = ("input_cost_per_request", "input_cost_per_query")
_FOR_AN_IMAGE = ("output_cost_per_image", "input_cost_per_image")


def is_carried(name: str, category: str) -> bool:
    return bool(_TOKEN_COST.fullmatch(name)) or name in _FOR_A_CALL or (category == "image" and name in _FOR_AN_IMAGE)


def price_of(settings: Settings, category: str, listed: dict[str, Any] | None) -> dict[str, Any] | None:
    """The file's price, else the `listed` one. A model that is charged in some other unit is unpriced, not free."""
    levels: dict[int, dict[str, Any]] = {0: {}}
    for name, value in settings.items():
        if found := _TOKEN_COST.fullmatch(name):
            level = levels.setdefault(int(found[2] or 0) * 1000, {})
            level[_TOKENS[found[1]]] = Decimal(plain(value, name)) * 10**6
    own = levels.pop(0)
    flat = (name for name in (*_FOR_A_CALL, *_FOR_AN_IMAGE) if name in settings and is_carried(name, category))
    if per_call := sum(Decimal(plain(settings[name], name)) for name in flat):
        own["per_call"] = per_call
    other_units = any("cost_per" in name and not is_carried(name, category) for name in settings)
    if not any(own.values()) and other_units:
        return None if own else listed
    if levels:
        own["above"] = [{"tokens": tokens, **level} for tokens, level in levels.items()]
    if "per_call" in own or {"input", "output"} <= own.keys():
        return _spelt(own)
    if category == "embedding" and "input" in own:
        return _spelt(own | {"output": 0})
    return (listed or {}) | _spelt(own) or None


def _spelt(rates: dict[str, Any]) -> dict[str, Any]:
    return {
        name: [_spelt(each) for each in rate] if name == "above" else f"{Decimal(rate):f}"
        for name, rate in rates.items()
    }
