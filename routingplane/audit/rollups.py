"""Keeps the rollups: folds in the changes that writers noted, and works days out afresh from the results."""

import time
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, timedelta
from hashlib import blake2b
from operator import itemgetter

from django.db import connection, transaction
from django.db.models import Max, Min

from routingplane.audit import retention
from routingplane.audit.aggregate import HOUR, NOTHING, Cell, Sums, decode, tally
from routingplane.audit.models import Change, Result, Rollup
from routingplane.audit.rows import WITHOUT_RECORD, Row
from routingplane.core import database
from routingplane.core.bulk import Insert
from routingplane.core.sums import sum_by_key

# Each view is grouped by time, project and scene as well. Several narrow views stay small where one wide one would not.
VIEWS = {
    "model": ("item", "routed"),
    "strategy": ("strategy", "status", "code", "budget"),
    "rule": ("rule", "chosen"),
    "outside": ("rule",),
    "saving": ("agent", "tier", "item", "escalation", "size"),
}
HOURLY = {"model": "model_hourly", "strategy": "strategy_hourly"}
DAY = timedelta(days=1)
_BLANK = {name: Cell._field_defaults[name] or "" for names in VIEWS.values() for name in names}
_BLANK |= {"routed": False, "escalation": False, "size": 0}
_GROUPS = {view: itemgetter(*map(Cell._fields.index, ("scene", *names))) for view, names in VIEWS.items()}
_BATCH = 200
_ROWS_AT_ONCE = 2000

_add = Insert(
    Rollup,
    ("id", "view", "starts", "project", "scene", *_BLANK, *Sums._fields),
    f"DO UPDATE SET {', '.join(f'{name} = audit_rollup.{name} + excluded.{name}' for name in Sums._fields)}",
)


def fold(seconds: float = float("inf"), *, wait: bool = True) -> None:
    """Bring the rollups up to date, or as near as `seconds` allow."""
    ends = time.monotonic() + seconds
    with database.alone("rollups", wait=wait) as held:
        while held and _fold_batch() == _BATCH and time.monotonic() < ends:
            pass


def _fold_batch() -> int:
    if changes := list(Change.objects.order_by("id").values_list("id", "cells")[:_BATCH]):
        # A later release, running beside this one, may note more sums.
        rows = _rows((cell, sums[: len(NOTHING)]) for _, cells in changes for cell, sums in decode(cells))
        with transaction.atomic():
            _store(rows)
            Change.objects.filter(id__in=[number for number, _ in changes]).delete()
    return len(changes)


def _places(cell: Cell) -> Iterator[tuple[str, tuple]]:
    for view in ("model", "strategy", *(["rule"] if cell.rule else []), *([] if cell.size is None else ["saving"])):
        yield view, _GROUPS[view](cell)
    if cell.outside:
        yield from (("outside", (cell.scene, rule)) for rule in cell.outside_rules)


def _rows(cells: Iterable[tuple[Cell, tuple]]) -> list[tuple]:
    narrow = sum_by_key(
        ((view, cell.hour if view in HOURLY else cell.hour // 24 * 24, cell.project, group), sums)
        for cell, sums in cells
        for view, group in _places(cell)
    )
    totals = sum_by_key(
        ((view, name, starts, payer, group), sums)
        for (view, hour, project, group), sums in narrow.items()
        for name, starts in ((view, hour // 24 * 24), *([(HOURLY[view], hour)] if view in HOURLY else []))
        for payer in (project, "")
    )
    return [_row(key, sums) for key, sums in totals.items() if any(sums)]


def _store(rows: list[tuple]) -> None:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        _add(rows[start : start + _ROWS_AT_ONCE])


def _row(key: tuple, sums: tuple) -> tuple:
    view, name, hour, project, group = key
    # The key's own text could be longer than an index allows.
    digest = blake2b(ascii((name, hour, project, group)).encode(), digest_size=16).hexdigest()
    columns = _BLANK | dict(zip(VIEWS[view], group[1:], strict=True))
    return (digest, name, datetime.fromtimestamp(hour * HOUR, UTC), project, group[0], *columns.values(), *sums)


def rebuildable_days(since: date | None = None, until: date | None = None) -> list[date]:
    """The days with traffic of which nothing has been pruned."""
    spans = [
        Result.objects.aggregate(first=Min("period_at"), last=Max("period_at")),
        Rollup.objects.filter(view="model", project="").aggregate(first=Min("starts"), last=Max("starts")),
    ]
    if not (known := [moment.date() for span in spans for moment in span.values() if moment]):
        return []
    first = max(filter(None, (min(known), since, retention.pruned_before())))
    last = min(max(known), until or date.max)
    return [first + DAY * n for n in range((last - first).days + 1)]


def rebuild(day: date) -> int | None:
    """Work a day out afresh, while traffic goes on. How many decisions it has, or None if it has been pruned."""
    starts = retention.midnight(day)
    outermost = not connection.in_atomic_block
    with database.alone("rollups", wait=True), transaction.atomic():
        if outermost and database.is_postgres():
            # The rows and the changes are seen at one moment, so each write counts in one of them and not both.
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        if day < (retention.pruned_before() or date.min):
            return None
        while _fold_batch():
            pass
        Rollup.objects.filter(starts__gte=starts, starts__lt=starts + DAY).delete()
        rows = Result.objects.filter(period_at__gte=starts, period_at__lt=starts + DAY).values_list(*WITHOUT_RECORD)
        cells = tally(Row(*values) for values in rows.iterator(_ROWS_AT_ONCE))
        _store(_rows((Cell(*cell), sums) for cell, sums in cells.items()))
    return sum(sums[0] for sums in cells.values())


def lag(now: datetime) -> float:
    """For how many seconds the oldest change has waited."""
    oldest = Change.objects.order_by("id").values_list("created_at", flat=True).first()
    return max(0.0, (now - oldest).total_seconds()) if oldest else 0.0
