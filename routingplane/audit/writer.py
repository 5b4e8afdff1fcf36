"""Moves records to the results table in batches, from the stream and from tickets.

A record leaves its source only after the write has committed, and writing it again changes nothing. So whatever
is killed, and whenever, each decision ends up as exactly one row.
"""

import logging
import time
from collections import defaultdict
from contextlib import suppress
from datetime import datetime

import msgspec
from django.db import DataError, IntegrityError
from django.utils import timezone

from billing.models import Ticket
from routingplane.audit import results, stream
from routingplane.audit.models import Refused, Result
from routingplane.audit.record import LEASE, Record, decode, encode
from routingplane.core import database, redis
from routingplane.core.bulk import IdIn, Insert, unlocked

log = logging.getLogger(__name__)
BATCH = 500
TURN_SECONDS = 5
_add_tickets = Insert(
    Ticket,
    ("id", "project", "user_id", "status", "revision", "amount", "policy_version", "due_at", "audited", "record"),
    "DO NOTHING",
)


def drain() -> None:
    """Write what waits, for a few seconds at most."""
    ends = time.monotonic() + TURN_SECONDS
    while _write_batch() and time.monotonic() < ends:
        pass


def _write_batch() -> bool:
    """Says whether more may wait. Both sources are written together, so a call that has ended is written only once."""
    waiting = []
    with suppress(redis.Away):
        waiting = stream.oldest(BATCH)
    tickets = list(Ticket.objects.filter(audited=False).order_by("id").values_list("id", "revision", "record")[:BATCH])
    batch = [(each.decision_id.decode(errors="replace"), each.record) for each in waiting]
    batch += [(decision_id, record.encode()) for decision_id, _, record in tickets]
    if not batch:
        return False
    _write(batch)
    _release(tickets)
    with suppress(redis.Away):
        stream.remove(waiting)
        return BATCH in (len(waiting), len(tickets))
    return len(tickets) == BATCH


def _release(tickets: list[tuple[str, int, str]]) -> None:
    by_revision = defaultdict(list)
    for decision_id, revision, _ in tickets:
        by_revision[revision].append(decision_id)
    # A ticket that has moved on meanwhile has another revision, and stays for the next turn.
    for revision, ids in by_revision.items():
        # So does one that is moving now: waiting for it while holding others could deadlock with a batch of postings.
        written = Ticket.objects.filter(IdIn(ids), revision=revision)
        with database.brief():
            deleted, _ = unlocked(written.filter(due_at=None)).delete()
        if deleted < len(ids):
            unlocked(written.exclude(due_at=None)).update(audited=True)


def _lease(records: list[Record]) -> None:
    """A gateway call under no budget has no ticket. It gets one here, so that it is booked even if its process dies."""
    newest = {each.id: each for each in sorted(records, key=lambda each: each.revision)}
    calls = [each.id for each in newest.values() if each.by_gateway and each.status == "run" and not each.revision]
    if not (calls := [each for each in calls if newest[each].held is None]):
        return
    running = Result.objects.filter(IdIn(calls), status="run").order_by("id").values_list("id", flat=True)
    due_at = timezone.now() + LEASE
    _add_tickets([_ticket(newest[each], due_at) for each in running])


def _ticket(record: Record, due_at: datetime) -> tuple[object, ...]:
    user_id, text = record.request.user_id or "", encode(record).decode()
    return record.id, record.project, user_id, "run", 0, 0, record.policy_version, due_at, True, text


def _write(batch: list[tuple[str, bytes]]) -> None:
    """Halve a batch that is refused until the record at fault stands alone, and set that one aside."""
    try:
        with database.brief():
            results.write(records := [decode(text) for _, text in batch])
            _lease(records)
    except (DataError, IntegrityError, msgspec.DecodeError, OverflowError, ValueError) as error:
        if len(batch) > 1:
            _write(batch[: len(batch) // 2])
            _write(batch[len(batch) // 2 :])
            return
        decision_id, text = batch[0][0].replace("\0", "")[:80], batch[0][1]
        log.error("The results table refused a record", extra={"decision": decision_id})
        reason = f"{type(error).__name__}: {str(error).splitlines()[0]}".replace("\0", "")
        Refused.objects.update_or_create(id=decision_id, defaults={"record": text, "reason": reason})
