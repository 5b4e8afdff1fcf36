"""Whether the database and Redis take writes now. A full Redis and a full disk both still answer reads."""

import time

from cachetools import TTLCache, cached
from django.conf import settings
from django.db import DatabaseError, connection

from routingplane.core import database, redis, threads

# One thread of its own, so that a probe neither waits behind requests nor keeps them waiting.
_probes = threads.Pool("readiness", 1)
_LOCK_WAIT_MS = 3000


async def can_write() -> tuple[bool, bool | None]:
    """For the database and for Redis, which is None where there is none."""
    return await _probes.run(_probe)


# Anyone may ask, so the writes are made at most once a second.
@cached(TTLCache(1, ttl=1))
def _probe() -> tuple[bool, bool | None]:
    writable = not database.is_down() and (database.is_postgres() or _sqlite_takes_writes())
    return writable, _redis_takes_writes() if settings.REDIS_URL else None


def _redis_takes_writes() -> bool:
    try:
        return bool(redis.call("SET", "routingplane:probe", 1, "EX", 10))
    except redis.Away:
        return False


def _sqlite_takes_writes() -> bool:
    try:
        with connection.cursor() as cursor:
            cursor.execute(f"PRAGMA busy_timeout = {_LOCK_WAIT_MS}")
            # A field of the file's header that nothing else uses.
            cursor.execute(f"PRAGMA user_version = {int(time.time()) % 2**31}")
    except DatabaseError:
        connection.close()
        return False
    return True
