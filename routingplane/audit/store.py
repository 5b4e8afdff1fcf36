"""Keeps and finds records, wherever on their way to the results table they are."""

import re
from collections import defaultdict

from django.conf import settings
from django.db import connection

from routingplane.audit import results, stream
from routingplane.audit.models import Result
from routingplane.audit.record import Record, decode, encode
from routingplane.core import database, redis, threads
from routingplane.core.errors import NotFound, Unavailable
from routingplane.core.language import Phrase
from routingplane.core.queues import BatchQueue

_ID = re.compile(r"rrt-[0-9a-f]{29}")


async def keep(record: Record) -> None:
    if not await keep_in_redis(record):
        await _writes.submit(record)


async def keep_in_redis(record: Record) -> bool:
    """Never inside a transaction: if that rolled back, the record would stay."""
    if threads.is_inline() and connection.in_atomic_block:
        return False
    try:
        await stream.append(record.id, encode(record))
    except redis.Away:
        return False
    return True


@database.required()
def _write_all(records: list[Record]) -> list[None]:
    results.write(records)
    return [None] * len(records)


@database.required()
def _read_all(ids: list[str]) -> list[list[str]]:
    # One statement sees one moment, so a record that is moving from its ticket to its result cannot be missed.
    select = f"SELECT id, record FROM {{}} WHERE id IN ({', '.join(['%s'] * len(ids))})"
    copies = defaultdict(list)
    with connection.cursor() as cursor:
        cursor.execute(f"{select.format('billing_ticket')} UNION ALL {select.format('audit_result')}", ids * 2)
        for decision_id, text in cursor.fetchall():
            copies[decision_id].append(text)
    return [copies[each] for each in ids]


_writes = BatchQueue(_write_all)
_reads = BatchQueue(_read_all)


def missing(decision_id: str) -> NotFound:
    message = Phrase('No decision has the id "{decision_id}".', decision_id=decision_id[:80])
    if _ID.fullmatch(decision_id):
        cause = Phrase("It was a dry run, was pruned or is another project's")
        if settings.REDIS_URL:
            cause = Phrase("{cause}, or Redis lost it before it was written", cause=cause)
        message = Phrase("{fault} {cause}.", fault=message, cause=cause)
    return NotFound(message, "id")


def find(decision_id: str) -> Record:
    """`fetch`, for code that runs in a thread."""
    return threads.run_inline(fetch(decision_id))


async def fetch(decision_id: str) -> Record:
    """The decision as it now stands. Records move from the stream to the tables, so the stream is asked first."""
    if not _ID.fullmatch(decision_id):
        raise missing(decision_id)
    copies: list[str | bytes] = []
    doubt: Unavailable | None = None
    try:
        copies += filter(None, [await stream.find(decision_id)])
    except redis.Away:
        if settings.REDIS_URL:
            doubt = Unavailable(
                Phrase("This decision may be waiting in Redis, which cannot be reached."), retry_after=1
            )
    try:
        copies += await _reads.submit(decision_id)
    except Unavailable as outage:
        doubt = outage
    if not copies:
        raise doubt or missing(decision_id)
    return max(map(decode, copies), key=lambda record: record.revision)


def find_action(project: str, action_id: str, version: int) -> Record | None:
    found = Result.objects.filter(project=project, action_result_id=action_id, action_result_version=version)
    decision_id = found.exclude(action_result_id="").exclude(status="rejected").values_list("id", flat=True)[:1]
    return find(decision_id[0]) if decision_id else None
