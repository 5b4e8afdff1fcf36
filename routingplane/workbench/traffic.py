"""Recent decisions, read a page at a time, so that no report grows with the table."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from django.db.models import QuerySet

from routingplane.audit.models import Result
from routingplane.audit.record import Record, id_at
from rules.engine.request import Request

PAGE = 2000
# Few enough that records die young, and the garbage collector never has to walk them.
BATCH = 25


class _CheckedRequest(Request):
    """It was checked when it came in, and checking its text again would be half the cost of reading it."""

    model: str | None = None
    user_id: str | None = None
    project: str | None = None
    session_id: str | None = None
    agent: str | None = None
    task: str | None = None
    toolsets: list[str] | None = None
    metadata: dict[str, str] | None = None


class _Stored(Record):
    request: _CheckedRequest


_decode: Callable[[str], Record] = msgspec.json.Decoder(_Stored).decode


class Span(NamedTuple):
    """A range of ids, which later traffic does not move."""

    first: str
    end: str

    def results(self, **filters: Any) -> QuerySet[Result]:
        """The judge's own calls are not traffic."""
        return Result.objects.filter(id__gte=self.first, id__lt=self.end, judging="", **filters)

    def batches(self, **filters: Any) -> Iterator[list[Record]]:
        """Oldest first."""
        # Each page is a narrower span: given two lower bounds, SQLite may seek by the looser one.
        rest = self
        while rows := list(rest.results(**filters).order_by("id").values_list("record", flat=True)[:PAGE]):
            for start in range(0, len(rows), BATCH):
                yield (batch := [_decode(text) for text in rows[start : start + BATCH]])
            # Ids have one length, so this sorts after the last one read and before the next.
            rest = Span(batch[-1].id + "0", self.end)


def recent(days: int, limit: int, now: datetime | None = None) -> Span:
    """The newest `limit` decisions of the last `days`."""
    now = now or datetime.now(UTC)
    period = Span(id_at(now - timedelta(days)), id_at(now))
    oldest = period.results().order_by("-id").values_list("id", flat=True)[limit - 1 : limit].first()
    return Span(oldest or period.first, period.end)
