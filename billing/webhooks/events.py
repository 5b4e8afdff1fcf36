"""Saves a project's events for its webhook and for the alert channels. Jobs send them later.

Call these in the transaction of the change, so that the change and its event are saved together or not at all.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from hashlib import sha256
from itertools import islice
from typing import Any, Protocol

from django.db import transaction

from billing.alerts import outbox
from billing.models import Delivery

PAUSED, PAUSED_SUMMARY = "decision.paused", "decision.paused_summary"
EVENTS = (
    *(PAUSED, PAUSED_SUMMARY, "decision.resumed", "decision.expired"),
    *("budget.threshold", "wallet.low", "wallet.empty"),
)
PAUSES_A_MINUTE = 20
_MINUTE = timedelta(minutes=1)
# A summary waits this long after its minute, for transactions that began in it.
_GRACE = timedelta(seconds=10)
Subjects = Mapping[str, dict[str, Any]]


class Source(Protocol):
    """The project that an event is about."""

    @property
    def id(self) -> str: ...

    @property
    def has_webhook(self) -> bool: ...


def is_heard(project: Source, event: str) -> bool:
    """Whether anything would receive this event. If not, there is no need to look for it."""
    return project.has_webhook or bool(outbox.listeners(event, project.id))


def announce(project: Source, event: str, subject: str, data: dict[str, Any], now: datetime) -> None:
    """An event about one `subject` is sent once, however often it is announced."""
    announce_all(project, event, {subject: data}, now)


def announce_all(project: Source, event: str, subjects: Subjects, now: datetime) -> None:
    outbox.add(event, project.id, subjects, now)
    if not project.has_webhook:
        return
    if event == PAUSED:
        subjects = _limit_pauses(project.id, subjects, now)
    deliveries = (_delivery(project.id, event, subject, data, now) for subject, data in subjects.items())
    Delivery.objects.bulk_create(deliveries, ignore_conflicts=True)


def _delivery(project: str, event: str, subject: str, data: dict[str, Any], now: datetime) -> Delivery:
    digest = sha256(repr((project, event, subject)).encode()).hexdigest()[:32]
    return Delivery(id=f"msg_{digest}", project_id=project, event=event, data=data, created_at=now, next_attempt_at=now)


def _limit_pauses(project: str, subjects: Subjects, now: datetime) -> Subjects:
    """Returns the pauses that get an event of their own. The rest are counted in their minute's summary."""
    starts = now.replace(second=0, microsecond=0)
    sent = Delivery.objects.filter(project=project, event=PAUSED, created_at__gte=starts)
    room = PAUSES_A_MINUTE - sent[:PAUSES_A_MINUTE].count()
    if len(subjects) > room:
        _add_to_summary(project, starts, len(subjects) - room)
    return dict(islice(subjects.items(), room))


@transaction.atomic
def _add_to_summary(project: str, starts: datetime, count: int) -> None:
    since, until = (f"{each:%Y-%m-%dT%H:%M:%SZ}" for each in (starts, starts + _MINUTE))
    empty = {"project": project, "count": 0, "since": since, "until": until}
    blank = _delivery(project, PAUSED_SUMMARY, since, empty, starts + _MINUTE)
    blank.next_attempt_at = starts + _MINUTE + _GRACE
    Delivery.objects.bulk_create([blank], ignore_conflicts=True)
    summary = Delivery.objects.select_for_update().get(id=blank.id)
    summary.data["count"] += count
    summary.save(update_fields=["data"])
