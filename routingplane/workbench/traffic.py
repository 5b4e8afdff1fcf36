"""Recent decisions, read a page at a time, so that no report grows with the table."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from django.db.models import QuerySet

from routingplane.audit.models import Result
from routingplane.audit.record import Record, decode, id_at

PAGE = 500


def recent(days: int, limit: int, now: datetime | None = None) -> QuerySet[Result]:
    """The newest `limit` decisions of the last `days`, as a fixed range of ids that later traffic does not move."""
    now = now or datetime.now(UTC)
    found = Result.objects.filter(id__gte=id_at(now - timedelta(days)), id__lt=id_at(now))
    oldest = found.order_by("-id").values_list("id", flat=True)[limit - 1 : limit].first()
    return Result.objects.filter(id__gte=oldest, id__lt=id_at(now)) if oldest else found


def pages(results: QuerySet[Result]) -> Iterator[list[Record]]:
    """Newest first."""
    rows = results.order_by("-id").values_list("record", flat=True)
    page = [decode(text) for text in rows[:PAGE]]
    while page:
        yield page
        page = [decode(text) for text in rows.filter(id__lt=page[-1].id)[:PAGE]] if len(page) == PAGE else []
