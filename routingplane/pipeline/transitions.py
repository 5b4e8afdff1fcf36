"""A decision's moves from one state to the next. Each is booked with its money, at most once."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from django.db import transaction
from msgspec.structs import replace

from billing.ledger import Line, Overtaken, Posting, Shortfall, Stub, post
from billing.projects import Limit
from routingplane.audit import results, store
from routingplane.audit.record import LEASE, Record, encode
from routingplane.core import database, threads
from routingplane.core.errors import Busy, Conflict, Unavailable
from routingplane.core.queues import BatchQueue

log = logging.getLogger(__name__)
_TRIES = 10


def advanced(record: Record, **changes: Any) -> Record:
    return replace(record, revision=record.revision + 1, **changes)


async def commit(
    record: Record, lines: list[Line], now: datetime, limits: list[Limit] | None = None
) -> Shortfall | None:
    """Book `lines` and make `record` the decision's state, unless one of `limits` has no room for them."""
    amount = min(record.decision.estimate or 0, 2**62) if record.status == "paused" else record.held or 0
    stub = Stub(record.status, amount, record.policy_version, _due_at(record, now), encode(record).decode())
    user_id = record.request.user_id or ""
    posting = Posting(record.id, record.revision, record.project, user_id, now, record.period_at, lines, stub)
    if database.is_postgres():
        return await post(posting, limits)
    return await _sqlite_commits.submit((record, posting, limits))


def _due_at(record: Record, now: datetime) -> datetime | None:
    """When the decision expires, unless it has ended. A gateway call's lease is renewed while it runs."""
    if record.status == "run" and record.by_gateway:
        return now + LEASE
    is_open = record.status == "paused" or (record.status == "run" and record.held is not None)
    return record.expires_at if is_open else None


def _commit_on_sqlite(moves: list[tuple[Record, Posting, list[Limit] | None]]) -> list[Shortfall | Exception | None]:
    """SQLite has one writer at a time anyway, so the audit may as well be up to date at once."""
    outcomes: list[Shortfall | Exception | None] = []
    with database.required(), transaction.atomic():
        for _, posting, limits in moves:
            try:
                outcomes.append(threads.run_inline(post(posting, limits)))
            except Unavailable:
                raise
            except Exception as error:
                outcomes.append(error)
        results.write([record for (record, *_), outcome in zip(moves, outcomes, strict=True) if outcome is None])
    return outcomes


_sqlite_commits = BatchQueue(_commit_on_sqlite)


async def move(record: Record, step: Callable[[Record], Awaitable[Record]]) -> Record:
    """Take `step` from the decision's present state. `record` may be out of date."""
    for _ in range(_TRIES):
        try:
            return await step(record)
        except Overtaken:
            record = await store.fetch(record.id)
    raise Conflict("This decision keeps changing. Try again.")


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
    return Conflict(f"This decision is {state}, so it cannot be {verb}.", "id", code="invalid_state")
