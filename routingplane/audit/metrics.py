"""What each process counts and logs as it works. Under `serve` the counts are in files, which any process can sum."""

import asyncio
import logging
from collections.abc import Iterable
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram

from routingplane.audit.record import Record, Settlement
from routingplane.audit.warmth import warmth
from routingplane.core import threads
from rules.engine.money import spell_known

log = logging.getLogger("routingplane.decisions")
registry = CollectorRegistry()

_decisions = Counter(
    "routingplane_decisions",
    "Decisions made, without dry runs and repeats.",
    ["scene", "status", "strategy", "model", "code"],
    registry=registry,
)
_deciding = Histogram(
    "routingplane_decision_seconds",
    "Time to decide, hold the money and hand over the record.",
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
    registry=registry,
)
_calls = Counter("routingplane_calls", "Settled tries at a provider.", ["model", "outcome"], registry=registry)
_calling = Histogram(
    "routingplane_call_seconds",
    "Latency of good calls to a provider, as reported.",
    ["model"],
    buckets=(0.25, 0.5, 1, 2, 5, 10, 30, 60, 120, 300),
    registry=registry,
)
_requests = Counter(
    "routingplane_requests",
    "Decisions by the door that they came through, what they asked for, and their session's warmth.",
    ["protocol", "requested", "warmth"],
    registry=registry,
)
_tokens = Counter("routingplane_tokens", "Tokens of settled tries.", ["model", "kind"], registry=registry)
_estimated = Counter(
    "routingplane_estimated_calls", "Calls whose token counts the provider never gave.", ["model"], registry=registry
)
# Finding a series by its labels costs more than counting in it.
_decisions_of, _calls_of, _calling_of = cache(_decisions.labels), cache(_calls.labels), cache(_calling.labels)

_requests_of, _tokens_of = cache(_requests.labels), cache(_tokens.labels)


_uncounted: list[tuple[Counter | Histogram, float]] = []


def _count(*readings: tuple[Counter | Histogram, float]) -> None:
    """The requests of one turn of the event loop are counted together after it, since each write goes to a file."""
    if threads.may_block():
        _write(readings)
        return
    if not _uncounted:
        asyncio.get_running_loop().call_soon(_write_uncounted)
    _uncounted.extend(readings)


def _write_uncounted() -> None:
    readings, _uncounted[:] = _uncounted[:], []
    _write(readings)


def _write(readings: Iterable[tuple[Counter | Histogram, float]]) -> None:
    sums: dict[Counter, float] = {}
    for series, amount in readings:
        if isinstance(series, Histogram):
            series.observe(amount)
        else:
            sums[series] = sums.get(series, 0) + amount
    for counter, amount in sums.items():
        counter.inc(amount)


def decided(record: Record, seconds: float | None = None) -> None:
    decision, choice = record.decision, record.choice
    labels = (
        record.request.scene,
        record.status,
        decision.strategy or "",
        choice.item if choice else "",
        record.code or decision.code or "",
    )
    protocol = record.facts.gateway.protocol if record.facts.gateway else ""
    asked = _requests_of(protocol, decision.requested.item if decision.requested else "", warmth(record))
    _count((_decisions_of(*labels), 1), (asked, 1), *([] if seconds is None else [(_deciding, seconds)]))
    if log.isEnabledFor(logging.INFO):
        facts = dict(zip(("scene", "status", "strategy", "model", "code"), labels, strict=True))
        facts |= {"project": record.project, "rule": decision.rule.id if decision.rule else ""}
        facts["key_id"] = record.facts.key.id if record.facts.key else ""
        log.info("Decided", extra={"decision": record.id, "policy_version": record.policy_version, **facts})


def settled(record: Record, settlement: Settlement) -> None:
    call, readings = settlement.call, list[tuple[Counter | Histogram, float]]()
    for each in (*settlement.attempts, call):
        readings.append((_calls_of(each.item, each.outcome), 1))
        for kind in ("input", "output", "cache_read", "cache_write") if each.tokens else ():
            if count := getattr(each.tokens, kind):
                readings.append((_tokens_of(each.item, kind), count))
    if settlement.estimated:
        readings.append((_estimated.labels(call.item), 1))
    if call.outcome == "ok" and call.latency_ms is not None:
        readings.append((_calling_of(call.item), call.latency_ms / 1000))
    _count(*readings)
    if log.isEnabledFor(logging.INFO):
        facts = {"model": call.item, "outcome": call.outcome, "latency_ms": call.latency_ms}
        log.info("Settled", extra={"decision": record.id, "cost_usd": spell_known(settlement.cost), **facts})
