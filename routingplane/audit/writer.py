"""Moves records to the results table in batches, from the stream and from tickets.

A record leaves its source only after the write has committed, and writing it again changes nothing. So whatever
is killed, and whenever, each decision ends up as exactly one row.
"""

import logging
import time
from collections import defaultdict
from contextlib import suppress

import msgspec
from django.db import DataError, IntegrityError

from billing.models import Ticket
from routingplane.audit import results, stream
from routingplane.audit.models import Refused
from routingplane.audit.record import decode
from routingplane.core import database, redis

log = logging.getLogger(__name__)
BATCH = 500
TURN_SECONDS = 5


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
        free = Ticket.objects.filter(id__in=ids, revision=revision).select_for_update(skip_locked=True)
        with database.brief():
            written = Ticket.objects.filter(id__in=list(free.values_list("id", flat=True)))
            if written.filter(due_at=None).delete()[0] < len(ids):
                written.update(audited=True)


def _write(batch: list[tuple[str, bytes]]) -> None:
    """Halve a batch that is refused until the record at fault stands alone, and set that one aside."""
    try:
        with database.brief():
            results.write([decode(text) for _, text in batch])
    except (DataError, IntegrityError, msgspec.DecodeError, OverflowError, ValueError) as error:
        if len(batch) > 1:
            _write(batch[: len(batch) // 2])
            _write(batch[len(batch) // 2 :])
            return
        decision_id, text = batch[0][0].replace("\0", "")[:80], batch[0][1]
        log.error("The results table refused a record", extra={"decision": decision_id})
        reason = f"{type(error).__name__}: {str(error).splitlines()[0]}".replace("\0", "")
        Refused.objects.update_or_create(id=decision_id, defaults={"record": text, "reason": reason})
