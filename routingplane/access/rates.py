"""A key's rate limit, over a minute from its first request. Without Redis, each process counts by itself."""

import math
import threading
import time

from routingplane.access.caller import Caller
from routingplane.core import redis
from routingplane.core.errors import TooMany

WINDOW = 60
_shared = redis.Script(
    f"""
    local count = redis.call('INCR', KEYS[1])
    if count == 1 then redis.call('EXPIRE', KEYS[1], {WINDOW}) end
    return {{count, redis.call('TTL', KEYS[1])}}
    """,
    keys=1,
)
_own: dict[str, tuple[int, float]] = {}
_lock = threading.Lock()


async def admit(caller: Caller) -> None:
    """Count a request, and refuse it if the key is past its limit."""
    if (limit := caller.rpm) is None:
        return
    try:
        count, left = await _shared.run(f"routingplane:rate:{caller.id}")
    except redis.Away:
        count, left = _count_here(caller.id)
    if count > limit:
        raise TooMany(f"This key is limited to {limit:,} requests a minute.", retry_after=max(1, math.ceil(left)))


def _count_here(key_id: str) -> tuple[int, float]:
    now = time.monotonic()
    with _lock:
        count, ends = _own.get(key_id, (0, now))
        count, ends = _own[key_id] = (count + 1, ends) if ends > now else (1, now + WINDOW)
    return count, ends - now
