"""An item's health, shared by all processes: it fails, cools down, is on probation, and comes back."""

from contextlib import suppress
from datetime import datetime, timedelta
from hashlib import blake2b
from typing import Literal

from django.db import transaction
from django.utils import timezone

from rules.catalog.models import Health
from rules.catalog.service import TOPIC, service
from rules.errors import Unavailable
from rules.runtime import database
from rules.runtime.watch import touch

# `limit`: the provider said to stay away. `fault`: it failed, whatever was asked. `doubt`: the caller may be the cause.
Evidence = Literal["limit", "fault", "doubt"]
IN_A_ROW = 3
FIRST_SECONDS = 10
LONGEST_SECONDS = 300
LONGEST_RETRY_AFTER = 3600
# Failures further apart than this are not one run.
MEMORY = timedelta(minutes=10)


def succeeded(item: str) -> None:
    """A call that began before a cool-down and ends well within it does not cut it short."""
    ailing, now = service.get().ailing, timezone.now()
    if item in ailing and (ailing[item] or now) <= now:
        with suppress(Unavailable), database.required(), transaction.atomic():
            # The same lock as a failure takes, in the same order, so that the two cannot deadlock.
            database.lock("health", item)
            if Health.objects.filter(item=item).exclude(cooling_until__gt=now).delete()[0]:
                touch(TOPIC)


def failed(item: str, evidence: Evidence, reason: str, caller: str = "", retry_after: float | None = None) -> bool:
    """Returns whether the item is now suspect: failing again and again, but only for one caller."""
    now = timezone.now()
    until = service.get().ailing.get(item)
    if until and until > now + _asked(retry_after or 0) - timedelta(seconds=1) and until > now:
        return False
    with suppress(Unavailable), database.required(), transaction.atomic():
        database.lock("health", item)
        health = Health.objects.filter(item=item).first() or Health(item_id=item, changed_at=now)
        suspect = _note(health, evidence, blake2b(caller.encode(), digest_size=8).hexdigest(), retry_after, now)
        health.reason = reason
        health.save()
        touch(TOPIC)
        return suspect
    return False


def _asked(retry_after: float) -> timedelta:
    return timedelta(seconds=min(retry_after, LONGEST_RETRY_AFTER))


def _note(health: Health, evidence: Evidence, caller: str, retry_after: float | None, now: datetime) -> bool:
    if health.cooling_until and health.cooling_until > now:
        # Calls that were already under way fail together, and are one piece of news.
        health.cooling_until = max(health.cooling_until, now + _asked(retry_after or 0))
        return False
    if now - (health.cooling_until or health.changed_at) > MEMORY:
        health.failures, health.cooldowns, health.cooling_until = 0, 0, None
    # Blank means that the run of failures is not one caller's alone.
    health.caller = caller if not health.failures or health.caller == caller else ""
    health.failures += 1
    enough = health.failures >= IN_A_ROW or health.cooling_until is not None
    if evidence == "limit" or (enough and (evidence == "fault" or not health.caller)):
        backoff = min(FIRST_SECONDS * 2 ** min(health.cooldowns, 10), LONGEST_SECONDS)
        health.cooling_until = now + _asked(backoff if retry_after is None else max(retry_after, 1))
        health.cooldowns += 1
        return False
    return enough


@transaction.atomic
def restore(item: str) -> None:
    """End a cool-down at once."""
    database.lock("health", item)
    if Health.objects.filter(item=item).delete()[0]:
        touch(TOPIC)
