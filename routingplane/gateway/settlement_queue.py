"""Every call is settled, once. While the database is away, settlements wait in memory and answers still go out."""

import asyncio
import logging
from collections import deque
from typing import NamedTuple

from routingplane.audit.record import Call, Record
from routingplane.core import threads
from routingplane.core.errors import Refusal, Unavailable
from routingplane.pipeline.settling import settle
from rules.catalog import health

log = logging.getLogger(__name__)
MAX_WAITING = 50_000
RETRY_SECONDS = 0.5


class Bill(NamedTuple):
    record: Record
    calls: list[Call]
    estimated: bool


_waiting: deque[Bill] = deque()
_retrying: asyncio.Task[None] | None = None


def _book(bill: Bill) -> Record | None:
    *attempts, call = bill.calls
    try:
        record = settle(bill.record, call, attempts, estimated=bill.estimated)
    except Unavailable:
        return None
    except Refusal as refusal:
        log.error("Could not settle with %s: %s", bill.calls, refusal.message, extra={"decision": bill.record.id})
        return bill.record
    if call.outcome == "ok" and not call.note:
        health.succeeded(call.item)
    return record


async def book(bill: Bill) -> Record:
    """The settled record, or the record as it was if the settlement has to wait."""
    global _retrying
    if record := await threads.run_batched(_book, bill):
        return record
    _waiting.append(bill)
    if _retrying is None or _retrying.done():
        _retrying = asyncio.create_task(_retry())
    return bill.record


async def _retry() -> None:
    while _waiting:
        try:
            done = await threads.run(_book, _waiting[0]) is not None
        except Exception:
            log.exception("Could not settle with %s", _waiting[0].calls, extra={"decision": _waiting[0].record.id})
            done = True
        if done:
            _waiting.popleft()
        else:
            await asyncio.sleep(RETRY_SECONDS)


def check_room() -> None:
    if len(_waiting) >= MAX_WAITING:
        raise Unavailable("Too many calls are waiting for the database to be settled.", retry_after=5)


async def close(seconds: float) -> None:
    """What is still unsettled after `seconds` goes to the log, from which it can be reported by hand."""
    if _retrying:
        await asyncio.wait([_retrying], timeout=seconds)
    for bill in _waiting:
        log.error("It was never settled with %s", bill.calls, extra={"decision": bill.record.id})
