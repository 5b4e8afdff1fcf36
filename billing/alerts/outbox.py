"""Saves alerts for the channels that want them, and decides when each channel gets its next message."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from hashlib import sha256

from django.db.models import Case, F, QuerySet, Value, When

from billing.alerts.models import Alert, Channel
from billing.alerts.wording import EVENTS, Data
from routingplane.core.caches import Cached

TOPIC = "alert channels"
# A channel gets at most one message in this time. What happens meanwhile goes into its next message.
QUIET_FOR = timedelta(minutes=1)
# The wait after each try. An alert is given up after one more.
RETRIES = [timedelta(minutes=minutes) for minutes in (1, 2, 5, 15, 30, 60, 120, 240, 480)]
KEPT_FOR = timedelta(days=30)

_channels = Cached(TOPIC, lambda: list(Channel.objects.filter(enabled=True).only("events", "projects")))


def listeners(event: str, project: str) -> list[Channel]:
    """An event with a blank project, such as a model going down, reaches a channel whatever its projects are."""
    if event not in EVENTS:
        return []
    wanting = (each for each in _channels.get() if event in each.events)
    return [each for each in wanting if not project or not each.projects or project in each.projects]


def add(event: str, project: str, subjects: Mapping[str, Data], now: datetime) -> None:
    """Each channel is told of one subject once."""
    alerts = (
        Alert(
            id=sha256(repr((channel.pk, project, event, subject)).encode()).hexdigest()[:32],
            channel_id=channel.pk,
            event=event,
            user_id=data.get("user_id") or "",
            text=EVENTS[event].sentence(project, data),
            created_at=now,
            next_attempt_at=now,
        )
        for channel in listeners(event, project)
        for subject, data in subjects.items()
    )
    Alert.objects.bulk_create(alerts, ignore_conflicts=True)


def claim_due(now: datetime) -> list[int]:
    """Marks the alerts that are to be sent now with `tried_at`, and returns the ids of their channels.

    The next try is scheduled before this one is made, so nothing is lost if the sending process dies.
    """
    due = Alert.objects.filter(next_attempt_at__lte=now)
    next_attempt = Case(*(When(attempts=n, then=Value(now + wait)) for n, wait in enumerate(RETRIES)), default=None)
    claimed = []
    for channel in set(due.values_list("channel", flat=True).distinct()):
        if not Alert.objects.filter(channel=channel, tried_at__gt=now - QUIET_FOR).exists():
            due.filter(channel=channel).update(tried_at=now, attempts=F("attempts") + 1, next_attempt_at=next_attempt)
            claimed.append(channel)
    return claimed


def claimed(channel: int, tried_at: datetime) -> QuerySet[Alert]:
    return Alert.objects.filter(channel=channel, tried_at=tried_at, sent_at=None)


def erase_user(user_id: str) -> int:
    return Alert.objects.filter(user_id=user_id).delete()[0]


def prune(now: datetime) -> None:
    Alert.objects.filter(created_at__lt=now - KEPT_FOR).delete()
