"""A decision's moves from one state to the next. Each is booked with its money, at most once."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from django.db import transaction
from msgspec.structs import replace

from billing.ledger import Line, Overtaken, Posting, Shortfall, Stub, post
from billing.projects import Limit
from routingplane.audit import results, store
from routingplane.audit.record import Record, encode
from routingplane.core import database
from routingplane.core.errors import Conflict, Unavailable

log = logging.getLogger(__name__)
_TRIES = 10


def advanced(record: Record, **changes: Any) -> Record:
    return replace(record, revision=record.revision + 1, **changes)


def commit(record: Record, lines: list[Line], now: datetime, limits: list[Limit] | None = None) -> Shortfall | None:
    """Book `lines` and make `record` the decision's state, unless one of `limits` has no room for them."""
    paused = record.status == "paused"
    due = paused or (record.status == "run" and record.held is not None)
    amount = min(record.decision.estimate or 0, 2**62) if paused else record.held or 0
    stub = Stub(
        record.status, amount, record.policy_version, record.expires_at if due else None, encode(record).decode()
    )
    user_id = record.request.user_id or ""
    posting = Posting(record.id, record.revision, record.project, user_id, now, record.period_at, lines, stub)
    if database.is_postgres():
        return post(posting, limits)
    # SQLite has one writer at a time anyway, so the audit may as well be up to date at once.
    with database.required(), transaction.atomic():
        if not (shortfall := post(posting, limits)):
            results.write([record])
    return shortfall


def move(record: Record, step: Callable[[Record], Record]) -> Record:
    """Take `step` from the decision's present state. `record` may be out of date."""
    for _ in range(_TRIES):
        try:
            return step(record)
        except Overtaken:
            record = store.find(record.id)
    raise Conflict("This decision keeps changing. Try again.")


@contextmanager
def passing_over(decision_id: str, failed: set[str] | None = None) -> Iterator[None]:
    """For a job that moves many decisions: a fault in one must not keep the money of the others tied up."""
    try:
        yield
    except Overtaken:
        pass
    except (Unavailable, *database.OUTAGE):
        raise
    except Exception:
        if failed is not None:
            failed.add(decision_id)
        log.exception("Could not expire or resume a decision", extra={"decision": decision_id})


def cannot(record: Record, verb: str) -> Conflict:
    state = "expired while it was paused" if record.status == "expired" and not record.has_run else record.status
    return Conflict(f"This decision is {state}, so it cannot be {verb}.", "id", code="invalid_state")
