"""Records on their way to the results table: a Redis stream, with an index by which they can be read meanwhile."""

import time
from typing import NamedTuple

from routingplane.core import redis

STREAM, INDEX = "routingplane:results", "routingplane:results:index"

_append = redis.Script(
    "return redis.call('HSET', KEYS[2], ARGV[1], redis.call('XADD', KEYS[1], '*', ARGV[1], ARGV[2]))", keys=2
)
_find = redis.Script(
    """
    local entry = redis.call('HGET', KEYS[2], ARGV[1])
    local found = entry and redis.call('XRANGE', KEYS[1], entry, entry)[1]
    return found and found[2][2]
    """,
    keys=2,
)


class Waiting(NamedTuple):
    entry: bytes
    decision_id: bytes
    record: bytes


async def append(decision_id: str, record: bytes) -> None:
    await _append.run(STREAM, INDEX, decision_id, record)


async def find(decision_id: str) -> bytes | None:
    return await _find.run(STREAM, INDEX, decision_id)


def has_waiting() -> bool:
    return bool(redis.call("XLEN", STREAM))


def oldest(count: int) -> list[Waiting]:
    entries = redis.call("XRANGE", STREAM, "-", "+", "COUNT", count)
    return [Waiting(entry, *fields.popitem()) for entry, fields in entries]


def remove(written: list[Waiting]) -> None:
    """Only what has been written leaves the stream. The index goes first, so that a crash here leaks nothing."""
    if not written:
        return
    redis.call("HDEL", INDEX, *(each.decision_id for each in written))
    redis.call("XDEL", STREAM, *(each.entry for each in written))


def backlog() -> tuple[int, float]:
    """How many records wait, and for how many seconds the oldest has."""
    first = oldest(1)
    waited = time.time() - int(first[0].entry.partition(b"-")[0]) / 1000 if first else 0.0
    return redis.call("XLEN", STREAM), max(0.0, waited)
