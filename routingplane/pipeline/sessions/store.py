"""Where sessions are kept: in Redis for all processes, or else in this process. Both are bounded, and forget.

Redis holds them in a fixed number of small hashes. A full hash drops the session that would expire first, so a flood
of sessions can cost cache hits but cannot fill Redis.
"""

import threading
from functools import cache
from hashlib import blake2b

import msgspec
from cachetools import TTLCache
from django.conf import settings
from django.utils.crypto import salted_hmac

from routingplane.core import redis

# A little longer than the longest prompt cache.
KEPT_SECONDS = 3900
BUCKETS, BUCKET_SIZE = 2**14, 96
KEPT_IN_PROCESS = 200_000


class Warmth(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """What one item has of a conversation in its cache. Times are in whole seconds since 1970."""

    tokens: int
    since: int
    lifetime: int


class Session(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """`at`, `item` and `input` describe the last call."""

    calls: int
    at: int
    item: str
    input: int
    warm: dict[str, Warmth]
    # The rollout whose candidate arm served the last call.
    candidate_of: str | None = None

    def cached(self, now: float) -> dict[str, int]:
        return {item: each.tokens for item, each in self.warm.items() if now <= each.since + each.lifetime}


# A value is the ten digits of its expiry time, then the session.
_put = redis.Script(
    f"""
    local now = tonumber(redis.call('TIME')[1])
    if redis.call('HSET', KEYS[1], ARGV[1], (now + {KEPT_SECONDS}) .. ARGV[2]) == 1 then
        local all, first, soonest = redis.call('HGETALL', KEYS[1]), nil, math.huge
        for at = 1, #all, 2 do
            local expires = tonumber(string.sub(all[at + 1], 1, 10))
            if expires < now then
                redis.call('HDEL', KEYS[1], all[at])
            elseif expires < soonest and all[at] ~= ARGV[1] then
                first, soonest = all[at], expires
            end
        end
        if redis.call('HLEN', KEYS[1]) > {BUCKET_SIZE} then redis.call('HDEL', KEYS[1], first) end
    end
    redis.call('EXPIRE', KEYS[1], {KEPT_SECONDS})
    """,
    keys=1,
)
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Session).decode
_own: TTLCache[bytes, bytes] = TTLCache(KEPT_IN_PROCESS, KEPT_SECONDS)
_lock = threading.Lock()


@cache
def _secret(secret_key: str) -> bytes:
    return salted_hmac("sessions", "", secret_key, algorithm="sha256").digest()


def digest(project: str, name: bytes) -> bytes:
    """Keyed, so that nobody can test a guess at a prompt. The project is part of it, so sessions never cross one."""
    return blake2b(b"%s\0%s" % (project.encode(), name), key=_secret(settings.SECRET_KEY), digest_size=14).digest()


def _place(key: bytes) -> tuple[str, bytes]:
    return f"routingplane:sessions:{int.from_bytes(key[:2]) % BUCKETS}", key[2:]


async def get(key: bytes) -> Session | None:
    try:
        value = await redis.send("HGET", *_place(key))
        value = value and value[10:]
    except redis.Away:
        with _lock:
            value = _own.get(key)
    return _decode(value) if value else None


async def put(key: bytes, session: Session) -> None:
    try:
        await _put.run(*_place(key), _encode(session))
    except redis.Away:
        with _lock:
            _own[key] = _encode(session)
