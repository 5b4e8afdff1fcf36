"""Monthly statements, from the ledger alone. Spend and its corrections count in the month of the hold."""

from collections.abc import Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from django.db.models import BigIntegerField, Count, Q, Sum
from django.db.models.fields.json import KT
from django.db.models.functions import Cast

from billing.models import Entry, Project
from billing.periods import span_at
from rules.engine.money import spell

GROUPINGS = {"project": ("project",), "user": ("project", "user_id"), "model": ("project", "item")}
_CORRECTION, _CHARGE = Q(kind="correction"), Q(kind="charge")


def _tokens(name: str) -> Sum:
    return Sum(Cast(KT(f"detail__tokens__{name}"), BigIntegerField()), filter=Q(kind__in=("charge", "attempt")))


_COUNTS = {
    "calls": Count("id", filter=_CHARGE),
    "unpriced_calls": Count("id", filter=_CHARGE & Q(cost=None))
    - Count("id", filter=_CORRECTION & Q(detail__has_key="was_unpriced")),
    "input_tokens": _tokens("input"),
    "output_tokens": _tokens("output"),
}
_AMOUNTS = {
    "cost_usd": Sum("cost"),
    "cost_corrections_usd": Sum("cost", filter=_CORRECTION),
    "credits_billed": Sum("credits"),
    "credit_corrections": Sum("credits", filter=_CORRECTION),
}


def header(by: str) -> list[str]:
    return ["month", *GROUPINGS[by], *_COUNTS, *_AMOUNTS]


def lines(month: date, by: str, project: str = "", timezone: str = "UTC") -> Iterator[dict[str, Any]]:
    """Amounts are in billionths, and include their corrections."""
    span = span_at(datetime(month.year, month.month, 15, tzinfo=UTC), "month", timezone)
    # Naming the projects lets the index on project and time serve.
    projects = [project] if project else Project.objects.values("id")
    entries = Entry.objects.filter(project__in=projects, period_at__gte=span.starts, period_at__lt=span.ends)
    sums = entries.exclude(kind__in=("hold", "release")).values(*GROUPINGS[by]).annotate(**_COUNTS, **_AMOUNTS)
    for line in sums.order_by(*GROUPINGS[by]).iterator():
        yield {**line, **{name: int(line[name] or 0) for name in (*_COUNTS, *_AMOUNTS)}}


def rows(month: date, by: str, project: str = "", timezone: str = "UTC") -> Iterator[list[object]]:
    for line in lines(month, by, project, timezone):
        amounts = [Decimal(spell(line[name])) for name in _AMOUNTS]
        yield [f"{month:%Y-%m}", *(line[name] for name in (*GROUPINGS[by], *_COUNTS)), *amounts]
