"""A decision's moves from one state to the next. Each is booked with its money, at most once."""

import logging
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from django.db import transaction
from msgspec.structs import replace

from billing.ledger import Line, Outcome, Overtaken, Posting, Shortfall, post, post_all
from billing.payers import Limit
from routingplane.audit import results, store
from routingplane.audit.record import Record
from routingplane.core import database
from routingplane.core.errors import Busy, Conflict, Unavailable
from routingplane.core.language import Phrase
from routingplane.core.queues import CommitQueue
from routingplane.pipeline.spending import Change, posting

log = logging.getLogger(__name__)
_TRIES = 10


def advanced(record: Record, **changes: Any) -> Record:
    return replace(record, revision=record.revision + 1, **changes)


async def commit(
    record: Record, lines: list[Line], now: datetime, limits: Sequence[Limit] = (), waits_for: Shortfall | None = None
) -> Shortfall | None:
    """Book `lines` and make `record` the decision's state, unless one of `limits` has no room for them.

    A decision that pauses joins the queue of the limit that it `waits_for`.
    """
    booking = posting(record, lines, now, waits_for)
    if database.is_postgres():
        return await post(booking, limits)
    return await _sqlite_commits.submit(record.project, (record, booking, limits))


def commit_all(changes: list[Change], now: datetime, lock_wait_ms: int | None = None) -> list[Outcome]:
    """`commit` for many decisions, in the caller's thread and transaction."""
    return _book([(each.record, posting(each.record, each.lines, now), each.limits) for each in changes], lock_wait_ms)


@database.required()
@transaction.atomic
def _book(bookings: list[tuple[Record, Posting, Sequence[Limit]]], lock_wait_ms: int | None) -> list[Outcome]:
    outcomes = post_all([(booking, limits) for _, booking, limits in bookings], lock_wait_ms)
    if not database.is_postgres():
        # SQLite has one writer at a time anyway, so the audit may as well be up to date at once.
        results.write([record for (record, *_), outcome in zip(bookings, outcomes, strict=True) if outcome is None])
    return outcomes


_sqlite_commits: CommitQueue[Any, Shortfall | None] = CommitQueue(_book)


async def move(record: Record, step: Callable[[Record], Awaitable[Record]]) -> Record:
    """Take `step` from the decision's present state. `record` may be out of date."""
    for _ in range(_TRIES):
        try:
            return await step(record)
        except Overtaken:
            record = await store.fetch(record.id)
    raise Conflict(Phrase("This decision keeps changing. Try again."))


@contextmanager
def passing_over(decision_id: str, failed: set[str] | None = None) -> Iterator[None]:
    """For a job that moves many decisions: a fault in one must not keep the money of the others tied up."""
    try:
        yield
    except Overtaken:
        pass
    except (Unavailable, *database.OUTAGE) as error:
        refusal = error if isinstance(error, Unavailable) else database.refusal_for(error)
        if not isinstance(refusal, Busy):
            raise
        if failed is not None:
            failed.add(decision_id)
    except Exception:
        if failed is not None:
            failed.add(decision_id)
        log.exception("Could not expire or resume a decision", extra={"decision": decision_id})


def cannot(record: Record, verb: str) -> Conflict:
    state = "expired while it was paused" if record.status == "expired" and not record.has_run else record.status
    return Conflict(
        Phrase("This decision is {state}, so it cannot be {verb}.", state=state, verb=verb), "id", code="invalid_state"
    )
