"""A budget's periods are worked out from the clock, so a new one needs no job to begin."""

from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo


class Span(NamedTuple):
    starts: datetime
    ends: datetime

    @property
    def resets_at(self) -> datetime | None:
        return None if self == ALL_TIME else self.ends


ALL_TIME = Span(datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC))


def span_at(moment: datetime, period: str, timezone: str) -> Span:
    if period == "total":
        return ALL_TIME
    zone = ZoneInfo(timezone)
    first = moment.astimezone(zone).date()
    if period == "day":
        after = first + timedelta(1)
    elif period == "week":
        first -= timedelta(first.weekday())
        after = first + timedelta(7)
    else:
        first = first.replace(day=1)
        after = (first + timedelta(31)).replace(day=1)
    span = Span(_midnight(first, zone), _midnight(after, zone))
    # Where clocks go back across midnight, the old date returns for a while after its day has ended.
    return span if moment < span.ends else span_at(span.ends, period, timezone)


def _midnight(day: date, zone: ZoneInfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)
