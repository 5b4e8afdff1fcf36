"""Deletes old results, whole days at a time and in small batches. The ledger and the rollups stay as they are."""

import time
from datetime import UTC, date, datetime, timedelta

from django.conf import settings

from billing.models import Ticket
from routingplane.audit.models import Refused, Result
from routingplane.audit.record import decode
from routingplane.core import database
from routingplane.core.caches import touch
from routingplane.core.models import Stamp
from trials.judge import examples

TOPIC = "pruned"
BATCH = 1000


def midnight(day: date) -> datetime:
    return datetime(day.year, day.month, day.day, tzinfo=UTC)


def pruned_before() -> date | None:
    """Results from before this day may be gone, so their rollups cannot be worked out again."""
    day = Stamp.objects.filter(topic=TOPIC).values_list("value", flat=True).first()
    return date.fromisoformat(day) if day else None


def prune(now: datetime, days: int | None = None, seconds: float = float("inf")) -> int:
    """Delete the results that are more than `days` whole days old, for `seconds` at most. Zero days keeps all."""
    if not (days := settings.RETENTION_DAYS if days is None else days):
        return 0
    ends, deleted = time.monotonic() + seconds, 0
    cutoff = midnight(now.astimezone(UTC).date() - timedelta(days))
    examples.prune(cutoff)
    refused = Refused.objects.filter(created_at__lt=cutoff).values_list("id", flat=True)
    Refused.objects.filter(id__in=list(refused[:BATCH])).delete()
    old = Result.objects.filter(period_at__lt=cutoff).order_by("period_at", "id")
    if not old.exists():
        return 0
    if (pruned_before() or date.min) < cutoff.date():
        touch(TOPIC, value=cutoff.date().isoformat())
    rest = old
    while batch := list(rest.values_list("id", "status", "period_at")[:BATCH]):
        deleted += _delete_closed(batch, now)
        if time.monotonic() > ends:
            break
        last_id, _, last_at = batch[-1]
        rest = old.filter(period_at__gte=last_at).exclude(period_at=last_at, id__lte=last_id)
    return deleted


@database.brief()
def _delete_closed(batch: list[tuple[str, str, datetime]], now: datetime) -> int:
    """A decision that may still move keeps its row: without it, the move would be counted as a new decision."""
    ids = {decision_id for decision_id, _, _ in batch}
    running = Result.objects.filter(id__in=[decision_id for decision_id, status, _ in batch if status == "run"])
    ids -= {each.id for each in map(decode, running.values_list("record", flat=True)) if (each.expires_at or now) > now}
    ids -= set(Ticket.objects.filter(id__in=ids).values_list("id", flat=True))
    return Result.objects.filter(id__in=ids).delete()[0]
