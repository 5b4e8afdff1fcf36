"""The state of the installation, read at each scrape. What an outage hides is left out, never given as zero."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from django.conf import settings
from django.db.models import Count, Max
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from billing import balances, projects
from billing.models import Entry, Ticket
from billing.projects import Limit
from billing.spend import rollup as spend
from routingplane.audit import rollups, stream
from routingplane.audit.models import Refused
from routingplane.audit.record import decode
from routingplane.core import database, redis
from routingplane.core.errors import Unavailable
from rules import snapshot
from rules.catalog.service import service
from rules.engine.money import NANO
from rules.models import Version
from trials.models import Rollout
from trials.rollouts import evidence


def _gauge(name: str, meaning: str, value: float) -> Gauge:
    return Gauge(f"routingplane_{name}", meaning, value)


def _labelled(name: str, meaning: str, labels: list[str], values: dict[tuple[str, ...], float]) -> Gauge:
    gauge = Gauge(f"routingplane_{name}", meaning, labels=labels)
    for key, value in values.items():
        gauge.add_metric(key, value)
    return gauge


class State(Collector):
    def collect(self) -> Iterator[Gauge]:
        now = datetime.now(UTC)
        queues: dict[tuple[str, ...], tuple[int, float]] = {}
        yield _gauge("policy_version", "The version that this process decides by.", snapshot.live.get().version)
        out: dict[tuple[str, ...], float] = {(item,): 1 for item in sorted(service.get().out_at(now))}
        yield _labelled("model_out_of_service", "Cooling down, or switched off.", ["model"], out)
        if settings.REDIS_URL:
            with suppress(redis.Away):
                queues["redis",] = stream.backlog()
            yield _gauge("redis_up", "Whether Redis answers.", ("redis",) in queues)
        with suppress(Unavailable), database.required():
            yield from _stored(now)
            queues["database",] = _unaudited(now)
        yield _gauge("database_up", "Whether the database answers.", ("database",) in queues)
        for n, (name, meaning) in enumerate(
            (("backlog", "Records waiting for the results table."), ("lag_seconds", "How long the oldest has waited."))
        ):
            yield _labelled(f"audit_{name}", meaning, ["queue"], {queue: each[n] for queue, each in queues.items()})


def seconds_behind(now: datetime) -> float:
    """The longest that anything has waited on its way to the dashboard."""
    waits = [rollups.lag(now), _unaudited(now)[1]]
    with suppress(redis.Away):
        waits.append(stream.backlog()[1])
    return max(waits)


def _unaudited(now: datetime) -> tuple[int, float]:
    waiting = Ticket.objects.filter(audited=False)
    if not (text := waiting.order_by("id").values_list("record", flat=True).first()):
        return 0, 0.0
    record = decode(text)
    # A decision that ran for an hour has waited only since its last move.
    booked = Entry.objects.filter(decision_id=record.id).aggregate(last=Max("created_at"))["last"]
    if booked is None and record.status != "paused":
        return waiting.count(), 0.0
    return waiting.count(), max(0.0, (now - (booked or record.created_at)).total_seconds())


def _stored(now: datetime) -> Iterator[Gauge]:
    published = Version.objects.aggregate(last=Max("number"))["last"]
    yield _gauge("policy_published_version", "The newest version.", published)
    yield _gauge("rollup_lag_seconds", "How far the dashboard is behind the results table.", rollups.lag(now))
    yield _gauge("spend_backlog", "Ledger entries that the sums of spend lack.", spend.backlog())
    yield _gauge("audit_refused_records", "Records that the results table would not take.", Refused.objects.count())
    yield from _rollouts()
    paused = Ticket.objects.filter(status="paused").values_list("project").annotate(Count("id"))
    yield _labelled("paused_decisions", "Waiting for room in a budget.", ["project"], {(p,): n for p, n in paused})
    limits = [limit for payer in projects.payers.get().values() for limit in payer.limits]
    standings = {(limit.project, limit.name): _standing(limit, now) for limit in limits}
    for name, meaning, measure in (
        ("cap_usd", "A budget's cap.", lambda each: each.cap / NANO),
        ("spent_usd", "Spent in this period; per user, by the fullest.", lambda each: each.spent / NANO),
        ("held_usd", "Held for running work; per user, by the fullest.", lambda each: each.held / NANO),
        ("used_ratio", "Spent and held, over the cap.", lambda each: each.percent / 100),
    ):
        values: dict[tuple[str, ...], float] = {key: measure(each) for key, each in standings.items()}
        yield _labelled(f"budget_{name}", meaning, ["project", "budget"], values)


def _rollouts() -> Iterator[Gauge]:
    counted = dict(Rollout.objects.values_list("status").annotate(Count("id")))
    by_status: dict[tuple[str, ...], float] = {(status,): counted.get(status, 0) for status in Rollout.Status.values}
    yield _labelled("rollouts", "Rollouts, by where they stand.", ["status"], by_status)
    running = Rollout.objects.filter(status=Rollout.Status.RUNNING).defer("points")
    labels = ["rollout", "subject"]
    shares: dict[tuple[str, ...], float] = {(each.id, each.subject): each.percent for each in running}
    yield _labelled("rollout_percent", "The share of users that a running rollout's new target has.", labels, shares)
    arms = {(each.id, each.subject, arm): counts for each in running for arm, counts in evidence.of(each).arms.items()}
    for name in ("calls", "errors", "users"):
        values: dict[tuple[str, ...], float] = {key: getattr(counts, name) for key, counts in arms.items()}
        yield _labelled(f"rollout_{name}", f"The {name} of a running rollout's arms.", [*labels, "arm"], values)


def _standing(limit: Limit, now: datetime) -> balances.Standing:
    return next(iter(balances.fullest(limit, now)), balances.Standing(limit.cap, 0, 0, limit.span(now)))
