"""An item's health, shared by all processes: it fails, cools down, is on probation, and comes back."""

from contextlib import suppress
from datetime import datetime, timedelta
from hashlib import blake2b
from typing import Any, Literal

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from msgspec.structs import replace

from routingplane.core import database
from routingplane.core.caches import touch
from routingplane.core.errors import Unavailable
from rules.catalog.models import FailureRun, Health, ProjectHealth
from rules.catalog.service import TOPIC, service
from rules.catalog.signals import item_cooled
from rules.engine.document import Document

# `limit`: the provider said to stay away. `fault`: it failed, whatever was asked. `doubt`: the caller may be the cause.
# `hearsay`: it failed for a service that names no user, so it may be one caller's doing or everyone's trouble.
Evidence = Literal["limit", "fault", "doubt", "hearsay"]
IN_A_ROW = 3
HEARSAY_IN_A_ROW = 5
FIRST_SECONDS = 10
LONGEST_SECONDS = 300
LONGEST_RETRY_AFTER = 3600
# Failures further apart than this are not one run.
MEMORY = timedelta(minutes=10)


def succeeded(item: str, project: str | None = None) -> None:
    """A call that began before a cool-down and ends well within it does not cut it short."""
    ailing, now = service.get().ailing_in(project), timezone.now()
    if item in ailing and (ailing[item] or now) <= now:
        with suppress(Unavailable), database.required(), database.brief():
            # The same lock as a failure takes, in the same order, so that the two cannot deadlock.
            database.lock("health", item)
            if _rows(item, project).exclude(cooling_until__gt=now).delete()[0]:
                touch(TOPIC)


def failed(
    item: str,
    evidence: Evidence,
    reason: str,
    caller: str = "",
    retry_after: float | None = None,
    project: str | None = None,
) -> bool:
    """Returns whether the item is now suspect: failing again and again, but only for one caller.

    With `project`, the failure counts for that project alone.
    """
    now = timezone.now()
    until = service.get().ailing_in(project).get(item)
    if until and until > now + _asked(retry_after or 0) - timedelta(seconds=1) and until > now:
        return False
    with suppress(Unavailable), database.required(), database.brief():
        database.lock("health", item)
        new = ProjectHealth(item_id=item, project=project) if project else Health(item_id=item)
        new.changed_at = now
        health = _rows(item, project).first() or new
        before = health.cooling_until
        suspect = _note(health, evidence, blake2b(caller.encode(), digest_size=8).hexdigest(), retry_after, now)
        health.reason = reason
        health.save()
        touch(TOPIC)
        went_down = health.cooldowns == 1 and health.cooling_until != before and not (before and before > now)
        if went_down and not project:
            item_cooled.send(Health, item=item, reason=reason, until=health.cooling_until)
        return suspect
    return False


def _rows(item: str, project: str | None) -> QuerySet[Any]:
    return ProjectHealth.objects.filter(item=item, project=project) if project else Health.objects.filter(item=item)


def _asked(retry_after: float) -> timedelta:
    return timedelta(seconds=min(retry_after, LONGEST_RETRY_AFTER))


def _note(health: FailureRun, evidence: Evidence, caller: str, retry_after: float | None, now: datetime) -> bool:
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
    believed = evidence == "fault" or (evidence == "hearsay" and health.failures >= HEARSAY_IN_A_ROW)
    if evidence == "limit" or (enough and (believed or not health.caller)):
        backoff = min(FIRST_SECONDS * 2 ** min(health.cooldowns, 10), LONGEST_SECONDS)
        health.cooling_until = now + _asked(backoff if retry_after is None else max(retry_after, 1))
        health.cooldowns += 1
        return False
    return enough


@transaction.atomic
def restore(*items: str) -> None:
    """End cool-downs at once, for every project."""
    # Every lock before the topic is touched, as a failure does it, so that the two cannot deadlock.
    for item in sorted(items):
        database.lock("health", item)
    if sum(table.objects.filter(item__in=items).delete()[0] for table in (Health, ProjectHealth)):
        touch(TOPIC)


def restore_moved(before: Document, after: Document) -> None:
    """An item that now leads to another model, address or key starts afresh: its failures were not theirs."""
    ailing = _ailing()
    old, new = _destinations(before, ailing), _destinations(after, ailing)
    restore(*(item for item in ailing if old.get(item) != new.get(item)))


def restore_provider(provider: str) -> None:
    restore(*_ailing(item__provider=provider))


def _ailing(**where: str) -> set[str]:
    rows = (table.objects.filter(**where) for table in (Health, ProjectHealth))
    return {item for each in rows for item in each.values_list("item_id", flat=True)}


def _destinations(document: Document, items: set[str]) -> dict[str, object]:
    providers = {each.id: replace(each, name="", cache="auto", retries=1) for each in document.providers}
    return {
        each.id: (each.model, each.protocol, providers.get(each.provider))
        for each in document.items
        if each.id in items
    }
