"""Keeps and finds records, wherever on their way to the results table they are."""

import re

from django.conf import settings
from django.db import connection

from routingplane.audit import results, stream
from routingplane.audit.models import Result
from routingplane.audit.record import Record, decode, encode
from routingplane.core import database, redis
from routingplane.core.errors import NotFound, Unavailable

_ID = re.compile(r"rrt-[0-9a-f]{29}")
# One statement sees one moment, so a record that is moving from its ticket to its result cannot be missed.
_STORED = "SELECT record FROM billing_ticket WHERE id = %s UNION ALL SELECT record FROM audit_result WHERE id = %s"


def keep(record: Record) -> None:
    try:
        stream.append(record.id, encode(record))
    except redis.Away:
        with database.required():
            results.write([record])


def missing(decision_id: str) -> NotFound:
    message = f'No decision has the id "{decision_id[:80]}".'
    if _ID.fullmatch(decision_id):
        message += " It was a dry run, was pruned or is another project's"
        message += ", or Redis lost it before it was written." if settings.REDIS_URL else "."
    return NotFound(message, "id")


def find(decision_id: str) -> Record:
    """The decision as it now stands. Records move from the stream to the tables, so the stream is asked first."""
    if not _ID.fullmatch(decision_id):
        raise missing(decision_id)
    copies: list[str | bytes] = []
    doubt: Unavailable | None = None
    try:
        copies += filter(None, [stream.find(decision_id)])
    except redis.Away:
        if settings.REDIS_URL:
            doubt = Unavailable("This decision may be waiting in Redis, which cannot be reached.", retry_after=1)
    try:
        with database.required(), connection.cursor() as cursor:
            cursor.execute(_STORED, [decision_id, decision_id])
            copies += [text for (text,) in cursor.fetchall()]
    except Unavailable as outage:
        doubt = outage
    if not copies:
        raise doubt or missing(decision_id)
    return max(map(decode, copies), key=lambda record: record.revision)


def find_action(project: str, action_id: str, version: int) -> Record | None:
    found = Result.objects.filter(project=project, action_result_id=action_id, action_result_version=version)
    decision_id = found.exclude(action_result_id="").exclude(status="rejected").values_list("id", flat=True)[:1]
    return find(decision_id[0]) if decision_id else None
