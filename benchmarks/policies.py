"""A policy of any size, and traffic for it. The mix of rules is the same at every size."""

import random
from typing import Any

TIERS = ("lite", "default", "craft")
SCENES = ("chat", "copilot", "agent")
USERS = 2000


def policy(rules: int, items: int, provider_url: str = "") -> dict[str, Any]:
    """The last two rules are for the trial and for everyone, so a request that matches no other meets them all."""
    draw = random.Random(1)
    ids = [f"item-{number}" for number in range(items)]
    return {
        "format": 1,
        "providers": [{"id": "local", "base_url": provider_url}],
        "items": [_item(number, draw) for number in range(items)],
        "rules": [
            *(_rule(number, ids, draw) for number in range(rules - 2)),
            {"id": "trial", "priority": 1, "condition": {"inAutoModelTrial": True}, "target": {"model": ids[2]}},
            {"id": "everyone", "priority": 0, "target": _split(ids[:2])},
        ],
        "trial": {"count": 20},
    }


def route_requests(**fields: Any) -> list[dict[str, Any]]:
    """One Auto request for each user. They name what the first hundred rules ask about, so some of them match."""
    draw = random.Random(2)
    return [
        {
            "model": "auto",
            "user_id": f"user-{user}",
            "scene": draw.choice(SCENES),
            "toolsets": ["web_search", f"tool-{draw.randrange(100)}"],
            "metadata": {"plan": f"plan-{draw.randrange(100)}"},
            "task": f"task-{draw.randrange(100)}",
            "prompt": f"Summarise the open tickets about topic{draw.randrange(100)} and suggest what to do next.",
            "input_tokens": draw.randrange(200, 8000),
            "max_output_tokens": 1000,
            **fields,
        }
        for user in range(USERS)
    ]


def _item(number: int, draw: random.Random) -> dict[str, Any]:
    price = round(4 ** (number % 3) * draw.uniform(0.5, 1), 2)
    return {
        "id": f"item-{number}",
        "provider": "local",
        "model": f"model-{number}",
        "tier": TIERS[number % 3],
        "context_window": 200_000,
        "capabilities": ["tools"],
        "price": {"input": str(price), "output": str(round(price * 5, 2))},
    }


def _split(ids: list[str]) -> dict[str, Any]:
    return {"weights": [{"model": ids[0], "weight": 70}, {"model": ids[1], "weight": 30}]}


def _rule(number: int, ids: list[str], draw: random.Random) -> dict[str, Any]:
    conditions: list[dict[str, Any]] = [
        {"users": [f"user-{number}", f"staff-{number}"]},
        {"toolsetInventoryKeys": [f"tool-{number}"]},
        {"toolsetInventoryKeys": [f"tool-{number}"], "inAutoModelTrial": True},
        {"metadata": {"plan": [f"plan-{number}"]}},
        {"metadata": {"plan": [f"plan-{number}"]}, "percent": 50},
        {"tasks": [f"task-{number}"], "not": {"users": ["user-0"]}},
        {"agents": [f"agent-{number}"]},
        {"promptRegex": rf"(?i)\btopic{number}\b"},
        {"anyOf": [{"tasks": [f"task-{number}"]}, {"toolsetInventoryKeys": [f"tool-{number}"]}]},
        {"minInputTokens": 50_000 + number},
    ]
    some = draw.sample(ids, 3)
    targets = [{"model": some[0]}, {"models": some}, _split(some), {"tier": draw.choice(TIERS)}, {"cheapest": some}]
    return {
        "id": f"rule-{number}",
        "scene": SCENES[number % 3],
        "priority": draw.randrange(2, 1000),
        "condition": conditions[number % len(conditions)],
        "target": draw.choice(targets),
    }
