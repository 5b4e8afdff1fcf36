"""Traffic through the real pipeline, at any moment."""

from datetime import UTC, datetime

import msgspec
from django.db.models import Sum

from billing.models import Entry
from billing.spend import rollup
from routingplane.audit import figures, rollups, writer
from routingplane.audit.models import Result, Rollup
from routingplane.audit.record import Call
from routingplane.core.threads import run_inline
from routingplane.pipeline import routing, settling
from rules.engine.pricing import Tokens

NOON = datetime(2026, 3, 10, 12, tzinfo=UTC)
EVER = figures.Scope(datetime(2000, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC))
ITEMS = [
    {"id": "l", "provider": "acme", "tier": "lite", "latency_ms": 300, "price": {"input": 0.25, "output": 0.25}},
    {"id": "d", "provider": "acme", "tier": "default", "latency_ms": 900, "price": {"input": 3, "output": 3}},
    {"id": "c", "provider": "acme", "tier": "craft", "latency_ms": 2000, "price": {"input": 15, "output": 15}},
]
ITEMS = [item | {"order": order} for order, item in enumerate(ITEMS)]


def ask(now=NOON, **request):
    return run_inline(routing.route(msgspec.convert(request, routing.RouteRequest), now=now)).record


def settle(record, tokens=1000, *, now=None, outcome="ok", latency_ms=None, attempts=()):
    used = tokens if isinstance(tokens, Tokens) else Tokens(tokens)
    call = Call(record.decision.selected.item, outcome, used, latency_ms)
    return run_inline(settling.settle(record, call, list(attempts), now=now or record.period_at))


def catch_up():
    writer.drain()
    rollups.fold()
    rollup.fold()


def rolled_up(scope=EVER, view="model"):
    catch_up()
    return figures.total(figures.sums_by(view, scope, "scene").values())


def money(model, scope=EVER):
    """The cost and credits of the ledger's or the table's rows."""
    assert model in (Entry, Result)
    rows = model.objects.filter(period_at__gte=scope.since, period_at__lt=scope.until)
    return tuple(rows.aggregate(total=Sum(name))["total"] or 0 for name in ("cost", "credits"))


def all_rollups():
    catch_up()
    rows = Rollup.objects.exclude(requests=0, cost=0, credits=0).order_by("id").values()
    return [{name: float(f"{v:.9g}") if isinstance(v, float) else v for name, v in row.items()} for row in rows]
