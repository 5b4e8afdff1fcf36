"""Remembers which provider made each signature that passed through untouched, so that only its maker gets it back.

Only digests are kept. Forgetting one costs at most one refused call, so the store is bounded and expires by itself.
"""

from collections.abc import Collection
from contextlib import suppress

from cachetools import TTLCache

from routingplane.core import redis

KEPT_SECONDS = 24 * 3600
MOST_IN_PROCESS = 50_000
MOST_IN_REDIS = 500_000
# The latest are those of the present tool loop, which providers check.
MOST_LOOKED_UP = 1000
_GENERATIONS = ("routingplane:signatures:new", "routingplane:signatures:old")

_known: TTLCache[str, str] = TTLCache(MOST_IN_PROCESS, KEPT_SECONDS)
# When the new generation is half as large or as old as allowed, it replaces the old one.
_store = redis.Script(
    """
    local most, seconds, left = tonumber(ARGV[1]), tonumber(ARGV[2]), redis.call('TTL', KEYS[1])
    if left >= 0 and (left < seconds / 2 or redis.call('HLEN', KEYS[1]) >= most / 2) then
        redis.call('UNLINK', KEYS[2])
        redis.call('RENAME', KEYS[1], KEYS[2])
        left = -1
    end
    for i = 4, #ARGV do redis.call('HSET', KEYS[1], ARGV[i], ARGV[3]) end
    if left < 0 then redis.call('EXPIRE', KEYS[1], seconds) end
    """,
    keys=2,
)
_find = redis.Script(
    """
    local makers = {}
    for i, digest in ipairs(ARGV) do
        makers[i] = redis.call('HGET', KEYS[1], digest) or redis.call('HGET', KEYS[2], digest) or ''
    end
    return makers
    """,
    keys=2,
)


async def remember(digests: Collection[str], maker: str) -> None:
    _known.update(dict.fromkeys(digests, maker))
    with suppress(redis.Away):
        await _store.run(*_GENERATIONS, MOST_IN_REDIS, KEPT_SECONDS, maker, *digests)


async def makers_of(digests: tuple[str, ...]) -> dict[str, str]:
    """A digest whose maker is unknown is left out."""
    makers = {digest: maker for digest in digests if (maker := _known.get(digest))}
    if missing := [digest for digest in digests[-MOST_LOOKED_UP:] if digest not in makers]:
        with suppress(redis.Away):
            found = zip(missing, await _find.run(*_GENERATIONS, *missing), strict=True)
            makers |= (shared := {digest: maker.decode() for digest, maker in found if maker})
            _known.update(shared)
    return makers
