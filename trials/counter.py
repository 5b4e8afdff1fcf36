"""Counts each user's Auto requests: in Redis, which the table can rebuild, or with no Redis in the table itself."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from operator import itemgetter

import msgspec
from django.conf import settings
from django.db import DatabaseError, connection, transaction
from django.db.models import F
from django.utils import timezone

from routingplane.core import database, redis, threads
from routingplane.core.errors import Unavailable
from routingplane.core.language import Phrase
from routingplane.core.queues import BatchQueue
from trials.models import Trial

KEPT_SECONDS = 30 * 86_400
_PREFIX = "routingplane:trial:"
# ARGV[1] is what the table says, or empty while the table has not been asked.
_count = redis.Script(
    f"""
    if redis.call('EXPIRE', KEYS[1], {KEPT_SECONDS}) == 0 then
        if ARGV[1] == '' then return false end
        redis.call('SET', KEYS[1], ARGV[1], 'EX', {KEPT_SECONDS})
    end
    return redis.call('INCR', KEYS[1])
    """,
    keys=1,
)
_uncount = redis.Script("if redis.call('EXISTS', KEYS[1]) == 1 then redis.call('DECR', KEYS[1]) end", keys=1)
_ADD = """
    INSERT INTO trials_trial (user_id, used) VALUES (%s, %s)
    ON CONFLICT (user_id) DO UPDATE SET used = trials_trial.used + excluded.used RETURNING used
"""
# In order, so that two writers cannot deadlock.
_RAISE = """
    INSERT INTO trials_trial (user_id, used) SELECT key, CAST(value AS bigint) FROM {} WHERE true ORDER BY key
    ON CONFLICT (user_id) DO UPDATE SET used = excluded.used WHERE trials_trial.used < excluded.used
"""


def is_in_database() -> bool:
    return not settings.REDIS_URL


async def count(user_id: str) -> int | None:
    """Count a request, and say which of the user's it is, from 1. None where that cannot be known."""
    try:
        if not settings.REDIS_URL:
            return await _additions.submit(user_id)
        key = _PREFIX + user_id
        return await _count.run(key, "") or await _count.run(key, await _lookups.submit(user_id))
    except (redis.Away, Unavailable):
        return None


def _add_all(user_ids: list[str]) -> list[int]:
    numbers = {}
    with database.required(), transaction.atomic(savepoint=False), connection.cursor() as cursor:
        # In order, so that two processes cannot deadlock.
        for position, user_id in sorted(enumerate(user_ids), key=itemgetter(1)):
            cursor.execute(_ADD, [user_id, 1])
            numbers[position] = cursor.fetchone()[0]
    return [numbers[position] for position in range(len(user_ids))]


async def take_back(user_id: str) -> None:
    """Undo `count` for a request that was rejected, or got no decision."""
    with suppress(redis.Away, Unavailable, DatabaseError):
        if settings.REDIS_URL:
            await _uncount.run(_PREFIX + user_id)
        else:
            await threads.run(_subtract, user_id)


@database.required()
def _subtract(user_id: str) -> None:
    Trial.objects.filter(user_id=user_id, used__gt=0).update(used=F("used") - 1)


def used(user_id: str) -> int | None:
    try:
        counted = redis.call("GET", _PREFIX + user_id) if settings.REDIS_URL else None
        return _stored([user_id])[0] if counted is None else int(counted)
    except (redis.Away, Unavailable):
        return None


@database.required()
def _stored(user_ids: list[str]) -> list[int]:
    found = dict(Trial.objects.filter(user_id__in=user_ids).values_list("user_id", "used"))
    return [found.get(each, 0) for each in user_ids]


_additions = BatchQueue(_add_all)
_lookups = BatchQueue(_stored)


def note(counted: Iterable[tuple[str, int, datetime]]) -> None:
    """Bring the table up to what Redis answered: (user, which request it was, when). Repeating this changes nothing."""
    if not settings.REDIS_URL:
        return
    highest: dict[str, tuple[int, datetime]] = {}
    for user_id, number, moment in counted:
        highest[user_id] = max(highest.get(user_id, (0, moment)), (number, moment))
    if not highest:
        return
    # A request from before a reset must not bring the old count back.
    recently_reset = Trial.objects.filter(reset_at__gt=min(moment for _, moment in highest.values()))
    for user_id, reset_at in recently_reset.values_list("user_id", "reset_at"):
        if user_id in highest and reset_at and highest[user_id][1] < reset_at:
            del highest[user_id]
    counts = msgspec.json.encode({user_id: number for user_id, (number, _) in highest.items()}).decode()
    with connection.cursor() as cursor:
        cursor.execute(_RAISE.format("json_each_text(%s)" if database.is_postgres() else "json_each(%s)"), [counts])


@transaction.atomic
def reset(user_id: str) -> None:
    Trial.objects.update_or_create(user_id=user_id, defaults={"used": 0, "reset_at": timezone.now()})
    _in_redis("SET", _PREFIX + user_id, 0, "EX", KEPT_SECONDS)


@transaction.atomic
def forget(user_id: str) -> None:
    Trial.objects.filter(user_id=user_id).delete()
    _in_redis("DEL", _PREFIX + user_id)


def _in_redis(*command: redis.Argument) -> None:
    try:
        if settings.REDIS_URL:
            redis.call(*command)
    except redis.Away:
        raise Unavailable(
            Phrase("Redis holds the trial counter, and cannot be reached. Nothing was changed.")
        ) from None
