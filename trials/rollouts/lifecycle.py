"""A rollout's start, steps and endings. Each is made under the policy's lock, in one transaction with its version."""

import os
from datetime import datetime
from typing import Any

import msgspec
from django.db import transaction
from django.dispatch import receiver
from django.utils import timezone

from routingplane.core.errors import Conflict, NotFound
from routingplane.core.language import Phrase
from rules import publish, rollouts
from rules.engine.document import Document, to_plain
from rules.engine.parts.rollout import Plan
from rules.engine.rollouts import obstacle
from rules.engine.vocabulary import MAX_ID
from rules.models import RolloutPlan, Version
from rules.signals import rollout_moved, version_published
from trials.models import Rollout
from trials.rollouts import evidence, statistics, wording
from trials.rollouts.wording import Event

Status = Rollout.Status
_STATUS_AFTER = {
    "started": Status.RUNNING,
    "stepped": Status.RUNNING,
    "promoted": Status.PROMOTED,
    "promoted_by_hand": Status.PROMOTED,
    "rolled_back": Status.ROLLED_BACK,
}
_ALERTS = {Status.RUNNING: "rollout.stepped", Status.ROLLED_BACK: "rollout.rolled_back"}
_STATE = ("status", "percent", "step_started_at", "ended_at", "events")


def find(rollout_id: str) -> Rollout:
    if "\0" in rollout_id or not (found := Rollout.objects.filter(id=rollout_id).first()):
        raise NotFound(Phrase('No rollout has the id "{id}".', id=rollout_id[:80]), "id")
    return found


def open_on(rule: str | None, virtual_model: str | None) -> Rollout | None:
    """The rollout that runs, or waits for review, on a rule or a virtual model."""
    return Rollout.objects.filter(rule=rule or "", virtual_model=virtual_model or "", ended_at=None).first()


def start(plan: Plan, author: str, note: str = "", now: datetime | None = None) -> Rollout:
    """It runs at once. In review mode it waits in the draft, and runs once that is published."""
    now = now or timezone.now()
    with publish.editing(author, now=now) as edit:
        _end_discarded(now)
        if other := open_on(plan.rule, plan.virtual_model):
            message = Phrase('"{name}" has a rollout already ({id}). Stop that first.', name=other.subject, id=other.id)
            raise Conflict(message, "rule" if plan.rule else "virtual_model", code="rollout_exists")
        entry = rollouts.add(f"ro-{int(now.timestamp() * 1000):011x}{os.urandom(4).hex()}", plan)
        rollout = Rollout.objects.create(
            id=entry.id,
            rule=plan.rule or "",
            virtual_model=plan.virtual_model or "",
            terms=to_plain(plan),
            control=None if entry.shadow else to_plain(entry.control),
            author=author[:MAX_ID],
            created_at=now,
        )
        edit.note = f"{wording.proposal(rollout, entry.percent)} {note}".strip()
    return find(rollout.id)


@transaction.atomic
def stop(rollout_id: str, author: str) -> Rollout:
    """The old target serves everyone again. Stopping twice is fine."""
    rollout = _locked(rollout_id)
    event = Event("stopped_by_hand", timezone.now(), percent=rollout.percent, author=author)
    if rollout.status == Status.PENDING:
        with publish.editing(author, wording.headline(rollout, event)):
            rollouts.withdraw(rollout.id)
        _record(rollout, event)
    elif rollout.status != Status.STOPPED:
        _move(rollout, event)
    return rollout


@transaction.atomic
def promote(rollout_id: str, author: str) -> Rollout:
    """The new target serves everyone, and becomes the rule's or the virtual model's own. Promoting twice is fine."""
    rollout = _locked(rollout_id)
    if rollout.status != Status.PROMOTED:
        _move(rollout, Event("promoted_by_hand", timezone.now(), percent=rollout.percent, author=author))
    return rollout


def check_all(now: datetime) -> None:
    """Makes every move that is due. Where none is, it takes no lock and writes nothing."""
    for rollout in Rollout.objects.filter(ended_at=None).defer("points"):
        if rollout.status == Status.PENDING:
            if not RolloutPlan.objects.filter(id=rollout.id).exists():
                _end_discarded(now)
        elif _due(rollout, now):
            with transaction.atomic():
                # Asked again under the lock, since another worker may have made the move.
                if event := _due(rollout := _locked(rollout.id), now):
                    _move(rollout, event)


def _locked(rollout_id: str) -> Rollout:
    publish.lock_policy()
    return find(rollout_id)


def _due(rollout: Rollout, now: datetime) -> Event | None:
    if rollout.status != Status.RUNNING:
        return None
    seen = evidence.of(rollout)
    if guard := statistics.broken_guard(seen, rollout.plan.guards.given()):
        found = statistics.compare(seen, guard)
        assert found
        return Event("rolled_back", now, None, rollout.percent, "", guard, found.control, found.candidate)
    if any(wording.still_needed(rollout, seen, now)):
        return None
    following, blind = rollout.next_percent, wording.blind_guards(rollout, seen)
    return Event("stepped" if following else "promoted", now, percent=following or rollout.percent, blind=blind)


def _move(rollout: Rollout, event: Event) -> None:
    if rollout.status != Status.RUNNING:
        message = Phrase("This rollout is not running. {why}", why=wording.why(rollout, evidence.of(rollout), event.at))
        raise Conflict(message, "id", code="invalid_state")
    # Recorded first, so that `_follow_version` does not take the ending for someone's edit.
    event.version = publish.newest().number + 1
    _record(rollout, event)
    rollouts.move(
        rollout.id,
        event.author or publish.SYSTEM,
        wording.headline(rollout, event),
        event.at,
        percent=event.percent if event.kind == "stepped" else None,
        promote=rollout.status == Status.PROMOTED,
    )


def _record(rollout: Rollout, event: Event) -> None:
    rollout.status = status = _STATUS_AFTER.get(event.kind, Status.STOPPED)
    if status == Status.RUNNING:
        rollout.percent, rollout.step_started_at = event.percent, event.at
    else:
        rollout.percent, rollout.ended_at = 100 if status == Status.PROMOTED else 0, event.at
    rollout.events.append(msgspec.to_builtins(event))
    rollout.save(update_fields=_STATE)
    key, text = f"{rollout.id} {len(rollout.events)}", wording.headline(rollout, event)
    rollout_moved.send(Rollout, event=_ALERTS.get(status, "rollout.ended"), key=key, text=text)


@transaction.atomic
def _end_discarded(now: datetime) -> None:
    publish.lock_policy()
    for rollout in Rollout.objects.filter(status=Status.PENDING).exclude(id__in=RolloutPlan.objects.values("id")):
        _record(rollout, Event("discarded", now))


@receiver(version_published)
def _follow_version(version: Version, before: Document, after: Document, **_: Any) -> None:
    """A published draft starts its rollouts, and an edit or a rollback stops those that it leaves out."""
    old, new = ({each.id: each for each in document.rollouts} for document in (before, after))
    for rollout in Rollout.objects.filter(id__in=old.keys() ^ new.keys(), ended_at=None):
        entry = new.get(rollout.id) or old[rollout.id]
        kind: Any = "started" if rollout.id in new else obstacle(entry, after) or "undone"
        _record(rollout, Event(kind, version.created_at, version.number, entry.percent, version.author))
