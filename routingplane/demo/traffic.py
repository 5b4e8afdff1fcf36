"""Made-up requests and reports, sent through the real pipeline."""

from datetime import datetime, timedelta
from random import Random
from typing import Any

import msgspec

from routingplane.audit.record import Record
from routingplane.core.threads import run_inline
from routingplane.demo.tenants import Callers
from routingplane.pipeline import escalating, holds, settling
from routingplane.pipeline.routing import RouteRequest, route
from rules.engine.policy import Policy

_PROMPTS = (
    "Thanks, that helps!",
    "What time zone is Lisbon in?",
    "Translate this note into German: the parcel leaves on Monday.",
    "Summarise the thread below in two lines.",
    "把这段话翻译成英文：我们下周一发货。",
    "Compare these two plans, then design a rollout that must finish within 6 weeks without downtime. "
    "First list the risks, next estimate the cost for 3 regions at 40% more traffic than today.",
    "Implement a rate limiter, and prove that it never admits more than n calls in a window.\n"
    "```\ndef admit(now):\n    calls = [t for t in calls if t > now - 60]\n    return len(calls) < n\n```",
    "Here is the traceback from the nightly import. Why does it fail only on Sundays?",
)
_AGENTS = {
    "Explore": 8,
    "memorySelector": 6,
    "CLI": 4,
    "Plan": 3,
    "general-purpose": 3,
    "summaryGenerator": 2,
    "Bash": 2,
    "compact": 1,
}
_TOOLSETS: tuple[list[str], ...] = (
    ["web_search"],
    ["web_search", "code_interpreter"],
    ["fal_image"],
    ["fal_video"],
    [],
)
_KEYS = ("search-service", "help-desk", "writing-app", "notebooks")
_GOOD_ANSWERS = {"lite": 0.8, "default": 0.9, "craft": 0.96}


def send_day(day: int, starts: datetime, ends: datetime, policy: Policy, callers: Callers) -> None:
    """`day` seeds the traffic, and brings new users as it grows."""
    chance = Random(day)
    count = round((40 if starts.weekday() > 4 else 70) * (1 + day / 30) * ((ends - starts) / timedelta(1)))
    for moment in sorted(starts + (ends - starts) * chance.random() for _ in range(count)):
        user = int(chance.triangular(0, 14 + 2 * day, 0))
        asked = msgspec.convert(_request(chance, day, user), RouteRequest)
        record = run_inline(route(asked, callers[_KEYS[user % len(_KEYS)]], now=moment)).record
        if record.status == "run":
            _finish(chance, record, policy)


def _request(chance: Random, day: int, user: int) -> dict[str, Any]:
    common = {
        "user_id": f"user-{101 + user}",
        "input_tokens": int(chance.lognormvariate(8.4, 0.9)) if chance.random() > 0.03 else 90_000,
        "max_output_tokens": 2000,
        "metadata": {"plan": "pro" if user % 5 == 0 else "free"},
    }
    kinds: list[tuple[float, dict[str, Any]]] = [
        (30, {"model": "auto", "prompt": chance.choice(_PROMPTS)}),
        (4, {"model": "auto", "prompt": chance.choice(_PROMPTS), "needs": {"reasoning": True}}),
        (24, {"model": "auto", "scene": "agent", "toolsets": chance.choice(_TOOLSETS)}),
        (10, {"model": "auto", "scene": "copilot"}),
        (22, {"scene": "agent", "agent": chance.choices(list(_AGENTS), list(_AGENTS.values()))[0]}),
        (5, {"scene": "titleGeneration", "input_tokens": 400, "max_output_tokens": 40}),
        (4, {"model": chance.choice(["opus", "gpt-5.1", "mistral-large"])}),
        (0.5, {"model": "gpt-4-turbo"}),
        (0.5, {"model": "mistral-small", "needs": {"vision": True}}),
    ]
    return common | chance.choices([kind for _, kind in kinds], [weight for weight, _ in kinds])[0]


def _finish(chance: Random, record: Record, policy: Policy) -> None:
    selected, fallbacks, moment = record.decision.selected, record.decision.fallbacks, record.created_at
    assert selected
    if chance.random() < 0.01:
        run_inline(holds.cancel(record, moment))
        return
    size = record.request.input_tokens or 0
    report = settling.Report(
        usage={
            "prompt_tokens": size,
            "completion_tokens": int((record.request.max_output_tokens or 0) * chance.betavariate(2, 5)),
            "prompt_tokens_details": {"cached_tokens": int(size * chance.choice([0, 0, 0.5, 0.8]))},
        },
        latency_ms=int((policy.items[selected.item].item.latency_ms or 2000) * chance.lognormvariate(0, 0.3)),
    )
    if (mishap := chance.random()) < 0.015:
        report = settling.Report(outcome="error")
    elif mishap < 0.04 and fallbacks:
        report.item, report.attempts = fallbacks[0].item, [settling.Attempt(selected.item, "rate_limited")]
    record = run_inline(settling.report(record, report, moment))
    if report.outcome == "ok" and record.decision.routed and chance.random() < 0.4:
        good = chance.random() < _GOOD_ANSWERS[selected.tier]
        escalating.score(record, round(chance.uniform(0.75, 1) if good else chance.uniform(0, 0.4), 2))
        if not good and selected.tier != "craft":
            stronger = escalating.escalate(record, moment + timedelta(seconds=1)).record
            if stronger.status == "run":
                _finish(chance, stronger, policy)
