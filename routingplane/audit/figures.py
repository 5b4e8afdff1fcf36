"""Reads the rollups."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Sum

from routingplane.audit.aggregate import Sums
from routingplane.audit.models import Rollup
from routingplane.audit.retention import midnight


class Scope(NamedTuple):
    """From one midnight of UTC up to another. A blank project or scene means all of them."""

    since: datetime
    until: datetime
    project: str = ""
    scene: str = ""


def last_days(days: int, now: datetime) -> Scope:
    """Today is one of them."""
    until = midnight(now.astimezone(UTC).date()) + timedelta(1)
    return Scope(until - timedelta(days), until)


def sums_by(view: str, scope: Scope, *columns: str, only: tuple[str, ...] = Sums._fields) -> dict[Any, Sums]:
    """The view's sums for each value of `columns`: a tuple, or with one column the value itself."""
    rows = Rollup.objects.filter(view=view, project=scope.project, starts__gte=scope.since, starts__lt=scope.until)
    if scope.scene:
        rows = rows.filter(scene=scope.scene)
    found, width = {}, len(columns)
    for values in rows.values_list(*columns).annotate(**{f"sum_{name}": Sum(name) for name in only}):
        # A group whose decisions have all moved on stays behind as zeros, but for rounding in the floats.
        if any(value for value in values[width:] if isinstance(value, int)):
            found[values[0] if width == 1 else values[:width]] = Sums(**dict(zip(only, values[width:], strict=True)))
    return found


def total(parts: Any) -> Sums:
    return Sums(*map(sum, zip(*parts, strict=True)))


def rule_hits(scope: Scope) -> Counter[str]:
    return Counter({rule: sums.requests for rule, sums in sums_by("rule", scope, "rule", only=("requests",)).items()})
