"""Small policies, for tests that need no database."""

from datetime import UTC, datetime
from pathlib import Path

from rules.engine.document import parse
from rules.engine.policy import Policy
from rules.engine.resolve import resolve

SAMPLES = Path(__file__).with_name("samples")
NOW = datetime(2027, 1, 15, tzinfo=UTC)


def item(id, price=(1, 5), **fields):
    return {"id": id, "provider": "p", "price": price and {"input": price[0], "output": price[1]}, **fields}


ITEMS = [
    item("haiku", (1, 5), name="Haiku", tier="lite", order=1, context_window=10_000, latency_ms=500),
    item("flash", (2, 8), name="Flash", order=2, capabilities=["vision"], latency_ms=300),
    item("sonnet", (3, 15), name="Sonnet", tier="craft", order=3, capabilities=["tools", "vision"], tags=["eu"]),
    item("thinker", (10, 40), name="Thinker", tier="craft", order=4, capabilities=["reasoning"]),
]


def rule(id, target="haiku", priority=0, **condition):
    """`scene`, `enabled` and `shadow` are the rule's; any other keyword is a condition."""
    own = {name: condition.pop(name) for name in ("scene", "enabled", "shadow") if name in condition}
    target = {"model": target} if isinstance(target, str) else target
    return {"id": id, "priority": priority, "condition": condition, "target": target, **own}


def document(*rules, items=ITEMS, **sections):
    return resolve(parse({"format": 1, "providers": [{"id": "p"}], "items": items, "rules": list(rules), **sections}))


def policy(*rules, environment=None, **sections):
    return Policy(document(*rules, **sections), environment)
