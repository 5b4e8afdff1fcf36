"""Which sums are kept: the views, and the periods of UTC."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

METADATA = "metadata."
# The columns that each view groups by, the view with the fewest rows first. Besides these, each metadata name has the
# view "metadata.NAME", grouped by project and value.
VIEWS = {
    "total": ("item", "requested"),
    "model": ("project", "item", "requested"),
    "key": ("project", "key_id", "item"),
    "user": ("project", "user_id"),
}
PERIODS = ("month", "day", "hour")
_LONGEST = {"month": timedelta(days=31), "day": timedelta(days=1), "hour": timedelta(hours=1)}


class Piece(NamedTuple):
    """A run of whole periods. A blank `period` is a part of an hour, which only the ledger can answer."""

    period: str
    since: datetime
    until: datetime


def start_of(period: str, moment: datetime) -> datetime:
    at = moment.astimezone(UTC)
    return datetime(at.year, at.month, 1 if period == "month" else at.day, at.hour * (period == "hour"), tzinfo=UTC)


def pieces(since: datetime, until: datetime, periods: tuple[str, ...]) -> Iterator[Piece]:
    """Covers a range exactly, with the longest periods that fit in it."""
    if since >= until:
        return
    if not periods:
        yield Piece("", since, until)
        return
    period, shorter = periods[0], periods[1:]
    first, last = start_of(period, since), start_of(period, until)
    if first < since:
        first = start_of(period, first + _LONGEST[period])
    if first >= last:
        yield from pieces(since, until, shorter)
        return
    yield from pieces(since, first, shorter)
    yield Piece(period, first, last)
    yield from pieces(last, until, shorter)
