"""The demo's two rollouts, with made-up traffic sent through the real pipeline: one is promoted, one rolled back."""

from datetime import datetime, timedelta
from random import Random

from django.db import transaction

from routingplane.audit import writer
from routingplane.core.threads import run_inline
from routingplane.demo.tenants import AUTHOR, Callers
from routingplane.pipeline import escalating, settling
from routingplane.pipeline.routing import RouteRequest, route
from rules import snapshot
from rules.engine.document import Target
from rules.engine.parts.rollout import Guards, Plan
from trials.rollouts import evidence, lifecycle

# Each of the two ends within half of this.
SPAN = timedelta(hours=10)
_TURN = timedelta(minutes=5)
_CALLS_A_TURN = 8
_USERS = 300
_FAILING = "gpt-4.1-nano"


def run_rollouts(starts: datetime, callers: Callers) -> None:
    sound = Plan(
        rule="copilot-speed",
        target=Target(fastest=["flash", "gpt-4.1-mini"], fallbacks=["haiku"]),
        steps=[25, 50],
        step_seconds=3600,
        min_calls=25,
        guards=Guards(error_rate=0.05, score=0.1, latency=0.25),
    )
    shaky = Plan(virtual_model="support", target=Target(model=_FAILING, fallbacks=["flash"]), steps=[50], min_calls=400)
    _run(sound, "Keep Haiku as a fallback only.", RouteRequest(model="auto", scene="copilot"), starts, callers)
    _run(shaky, "Try a cheaper model.", RouteRequest(model="support"), starts + SPAN / 2, callers)


def _run(plan: Plan, note: str, asked: RouteRequest, starts: datetime, callers: Callers) -> None:
    rollout, chance = lifecycle.start(plan, AUTHOR, note, starts), Random(0)
    for turn in range(SPAN / 2 // _TURN):
        snapshot.live.fresh()
        if lifecycle.find(rollout.id).ended_at:
            return
        with transaction.atomic():
            for call in range(_CALLS_A_TURN):
                asked.user_id = f"user-{501 + chance.randrange(_USERS)}"
                _call(chance, asked, callers, starts + _TURN * (turn + call / _CALLS_A_TURN))
        writer.drain()
        evidence.fold(now := starts + _TURN * (turn + 1))
        lifecycle.check_all(now)


def _call(chance: Random, asked: RouteRequest, callers: Callers, moment: datetime) -> None:
    asked.input_tokens, asked.max_output_tokens = int(chance.lognormvariate(7.5, 0.4)), 1000
    record = run_inline(route(asked, callers["writing-app"], now=moment)).record
    assert record.decision.selected
    item, usage = record.decision.selected.item, {"input_tokens": asked.input_tokens, "output_tokens": 200}
    report = settling.Report(usage, latency_ms=int(1700 * chance.lognormvariate(0, 0.25)))
    if chance.random() < (0.35 if item == _FAILING else 0.01):
        report.item, report.attempts = record.decision.fallbacks[0].item, [settling.Attempt(item, latency_ms=300)]
    record = run_inline(settling.report(record, report, moment))
    if chance.random() < 0.4:
        escalating.score(record, round(chance.uniform(0.75, 1), 2))
