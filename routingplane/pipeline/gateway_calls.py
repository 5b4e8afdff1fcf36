"""A gateway call is booked once, whatever happens to the database or to the process that serves it.

While a call runs, its process renews the lease on its ticket. If the process dies, the lease lapses and the call is
booked at its estimate. If the database is away when the call ends, the settlement waits in Redis for a worker, or
failing that in this process, and the answer still goes out.
"""

import asyncio
import logging
import time
from collections import deque

import msgspec
from django.utils import timezone

from billing.models import Ticket
from routingplane.audit.record import LEASE, Call, Record
from routingplane.core import database, redis, threads
from routingplane.core.bulk import unlocked
from routingplane.core.errors import Busy, Refusal, Unavailable
from routingplane.pipeline import aftermath
from routingplane.pipeline.settling import settle
from rules import snapshot
from rules.catalog import health
from rules.catalog.service import service

log = logging.getLogger(__name__)
WAITING = "routingplane:settlements"
MAX_WAITING = 50_000
RENEW_SECONDS = 3
RETRY_SECONDS = 0.5
TURN_SECONDS = 5
_BATCH = 500


class Bill(msgspec.Struct):
    """`calls` are the tries in order. The last one is the call that counts.

    `ended` is set on a bill that has to wait, whose aftermath did not wait with it.
    """

    record: Record
    calls: list[Call]
    estimated: bool = False
    ended: bool = False


# The running calls of this process, with when each began.
_running: dict[str, float] = {}
_renewing: asyncio.Task[None] | None = None
_waiting: deque[Bill] = deque()
_retrying: asyncio.Task[None] | None = None
_renewals = threads.Pool("lease", 1)


def check_room() -> None:
    """Call before routing a call."""
    if len(_waiting) >= MAX_WAITING:
        raise Unavailable("Too many calls are waiting for the database to be settled.", retry_after=5)


def begin(record: Record) -> None:
    """Keep the call's lease, and so its hold, until `book`, which must follow whatever happens."""
    global _renewing
    _running[record.id] = time.monotonic()
    if _renewing is None or _renewing.done():
        _renewing = asyncio.create_task(_keep_renewing())


async def book(bill: Bill) -> Record:
    """The settled record, or the record as it was if the settlement has to wait."""
    global _retrying
    try:
        return await _settle(bill)
    except Unavailable:
        await aftermath.ended(bill.record, snapshot.live.get(), bill.calls)
        bill.ended = True
        try:
            await redis.send("HSET", WAITING, bill.record.id, msgspec.json.encode(bill))
        except redis.Away:
            _waiting.append(bill)
            if _retrying is None or _retrying.done():
                _retrying = asyncio.create_task(_retry())
        return bill.record
    finally:
        _running.pop(bill.record.id, None)


async def close(seconds: float) -> None:
    """What is still unsettled after `seconds` goes to the log, from which it can be reported by hand."""
    if _retrying:
        await asyncio.wait([_retrying], timeout=seconds)
    for bill in _waiting:
        log.error("It was never settled with %s", bill.calls, extra={"decision": bill.record.id})


def any_waiting() -> bool:
    return bool(redis.call("EXISTS", WAITING))


def book_waiting() -> None:
    """Book the settlements that wait in Redis. A project whose balance is locked is left for the next turn."""
    ends, cursor, locked = time.monotonic() + TURN_SECONDS, 0, set()
    while redis.available() and time.monotonic() < ends:
        cursor, found = redis.call("HSCAN", WAITING, cursor, "COUNT", _BATCH)
        for decision_id, text in found.items():
            if (bill := msgspec.json.decode(text, type=Bill)).record.project in locked:
                continue
            try:
                threads.run_inline(_settle(bill))
            except Busy:
                locked.add(bill.record.project)
            else:
                redis.call("HDEL", WAITING, decision_id)
        if not cursor:
            return


async def _settle(bill: Bill) -> Record:
    """Raises only where trying again later can help."""
    *attempts, call = bill.calls
    try:
        record = await settle(bill.record, call, attempts, estimated=bill.estimated, ended=bill.ended)
    except Unavailable:
        raise
    except Refusal as refusal:
        log.error("Could not settle with %s: %s", bill.calls, refusal.message, extra={"decision": bill.record.id})
        return bill.record
    except Exception:
        log.exception("Could not settle with %s", bill.calls, extra={"decision": bill.record.id})
        return bill.record
    if call.outcome == "ok" and not call.note and call.item in service.get().ailing:
        await threads.run(health.succeeded, call.item)
    return record


async def _retry() -> None:
    while _waiting:
        try:
            await _settle(_waiting[0])
        except Unavailable:
            _waiting.rotate(-1)
            await asyncio.sleep(RETRY_SECONDS)
        else:
            _waiting.popleft()


async def _keep_renewing() -> None:
    while _running:
        await asyncio.sleep(RENEW_SECONDS)
        begun_by = time.monotonic() - RENEW_SECONDS
        if ids := [decision_id for decision_id, began in _running.items() if began < begun_by]:
            try:
                await _renewals.run(_renew, ids)
            except Unavailable:
                log.info("Leases wait for the database")


@database.required()
def _renew(ids: list[str]) -> None:
    for start in range(0, len(ids), _BATCH):
        running = Ticket.objects.filter(id__in=ids[start : start + _BATCH], status="run")
        # A ticket that is locked is moving, and its move sets a new lease.
        unlocked(running).update(due_at=timezone.now() + LEASE)
