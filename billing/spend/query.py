"""The ledger's spend for any range, exactly: the sums, plus the entries that they do not cover."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from operator import add, attrgetter, neg
from typing import Any, NamedTuple

from django.db import models
from django.db.models import Q, QuerySet

from billing.models import Entry
from billing.periods import ALL_TIME
from billing.spend.layout import METADATA, PERIODS, VIEWS, Piece, pieces, start_of
from billing.spend.measures import NOTHING, Spend, Totals, measure, spending
from billing.spend.models import Progress, Sum
from routingplane.core import database
from rules.engine.vocabulary import MAX_ID

Groups = dict[tuple[Any, ...], Totals]
_Part = tuple[tuple[Any, ...], Iterable[int]]
_ADDED = {f"sum_{name}": models.Sum(name) for name in Totals._fields}


class Selection(NamedTuple):
    """Spend counts at the time of its hold. `until` is not included. A blank project, user or key means all."""

    since: datetime = ALL_TIME.starts
    until: datetime = ALL_TIME.ends
    project: str = ""
    user_id: str = ""
    key_id: str = ""

    @property
    def filters(self) -> dict[str, str]:
        return {name: value for name in ("project", "user_id", "key_id") if (value := getattr(self, name))}


def is_metadata(column: str) -> bool:
    return column.startswith(METADATA) and 0 < len(column) - len(METADATA) <= MAX_ID and "\0" not in column


def totals(selection: Selection, *by: str) -> Groups:
    """The totals for each combination of values of `by`. A value that does not apply is blank.

    `by` names any of project, user_id, key_id, item, requested, "metadata.NAME", and one of day and hour.
    """
    with database.snapshot():
        return totals_in_snapshot(selection, *by)


def totals_in_snapshot(selection: Selection, *by: str) -> Groups:
    """`totals`, for a caller that is already inside `database.snapshot()`."""
    since, until = (min(max(each, ALL_TIME.starts), ALL_TIME.ends) for each in selection[:2])
    found: dict[tuple[Any, ...], tuple[int, ...]] = {}
    for group, more in _parts(selection._replace(since=since, until=until), by):
        found[group] = tuple(map(add, found.get(group, NOTHING), more))
    return {group: Totals(*each) for group, each in found.items() if any(each)}


def metadata_names(selection: Selection, limit: int) -> list[str]:
    """Names that calls in the selection's months have carried."""
    months = Sum.objects.filter(period="month", starts__gte=start_of("month", selection.since))
    months = months.filter(starts__lt=selection.until, view__startswith=METADATA)
    if selection.project:
        months = months.filter(project=selection.project)
    return [view.removeprefix(METADATA) for view in months.values_list("view", flat=True).distinct()[:limit]]


def _parts(selection: Selection, by: tuple[str, ...]) -> Iterator[_Part]:
    in_range = spending().filter(period_at__gte=selection.since, period_at__lt=selection.until)
    if not (view := _view_with({*by, *selection.filters} - set(PERIODS))):
        yield from _grouped(measure(_only(in_range, selection.filters)), by)
        return
    reached = Progress.reached()
    periods = PERIODS[next((n for n, name in enumerate(PERIODS) if name in by), 0) :]
    for piece in pieces(selection.since, selection.until, periods):
        if not piece.period:
            yield from _grouped(measure(_part_of_an_hour(piece, selection).filter(id__lte=reached)), by)
        elif view.startswith(METADATA):
            yield from _by_metadata(view, piece, selection, by)
        else:
            yield from _summed(view, piece, selection, by)
    # Filtered here, since SQLite would rather read all of a project's entries than the few newest ones.
    wanted = selection.filters.items()
    newest = measure(in_range.filter(id__gt=reached))
    yield from _grouped((each for each in newest if all(getattr(each, name) == value for name, value in wanted)), by)


def _view_with(columns: set[str]) -> str | None:
    named = [each for each in columns if each.startswith(METADATA)]
    views = {named[0]: ("project", named[0])} if named else VIEWS
    return next((view for view, grouped in views.items() if columns <= set(grouped)), None)


def _only(rows: QuerySet[Any], filters: dict[str, str]) -> QuerySet[Any]:
    """A partial index is used only where the query repeats its condition."""
    return rows.filter(*(~Q(**{name: ""}) for name in filters if name != "project"), **filters)


def _part_of_an_hour(piece: Piece, selection: Selection) -> QuerySet[Entry]:
    entries = spending().filter(period_at__gte=piece.since, period_at__lt=piece.until)
    if selection.filters:
        return _only(entries, selection.filters)
    # Naming the projects lets the ledger's index on project and time serve.
    hours = Sum.objects.filter(view="model", period="hour", starts__gte=start_of("hour", piece.since))
    return entries.filter(project__in=hours.filter(starts__lt=piece.until).values("project"))


def _grouped(spends: Iterable[Spend], by: tuple[str, ...]) -> Iterator[_Part]:
    readers = [_reader(name) for name in by]
    return ((tuple(read(each) for read in readers), each.totals) for each in spends)


def _reader(name: str) -> Callable[[Spend], Any]:
    if name in PERIODS:
        return lambda spend: start_of(name, spend.period_at)
    if name.startswith(METADATA):
        return lambda spend: spend.metadata.get(name.removeprefix(METADATA), "")
    return attrgetter(name)


def _summed(view: str, piece: Piece, selection: Selection, by: tuple[str, ...]) -> Iterator[_Part]:
    rows = Sum.objects.filter(view=view, period=piece.period, starts__gte=piece.since, starts__lt=piece.until)
    columns = ["starts" if name in PERIODS else "value" if name.startswith(METADATA) else name for name in by]
    for _, *values in _only(rows, selection.filters).values_list("view", *columns).annotate(**_ADDED):
        group = (start_of(name, value) if name in PERIODS else value for name, value in zip(by, values, strict=False))
        yield tuple(group), values[len(by) :]


def _by_metadata(view: str, piece: Piece, selection: Selection, by: tuple[str, ...]) -> Iterator[_Part]:
    """Calls without the name have no row in its view. They are all calls, less those with a value."""
    # `value` is blank in every other view.
    yield from _summed("model", piece, selection, by)
    for group, sums in _summed(view, piece, selection, by):
        yield group, sums
        yield tuple("" if name == view else value for name, value in zip(by, group, strict=True)), map(neg, sums)
