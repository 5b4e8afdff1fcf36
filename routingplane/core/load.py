"""Counts the requests and tokens of any 60 seconds, and the calls that are running, for things with limits.

With Redis, all processes share the counts, and a check and its count are one step. Without it, or while it is away,
each process counts by itself.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

from cachetools import LRUCache

from routingplane.core import redis

WINDOW_SECONDS = 60
# Nobody knows when a running call will end, so that is asked again soon.
_RUNNING_WAIT_SECONDS = 1
_PREFIX = "routingplane:load:"


class Limits(NamedTuple):
    """`name` is what is limited. Zero means no limit."""

    name: str
    rpm: int = 0
    tpm: int = 0
    parallel: int = 0


class Load(NamedTuple):
    requests: int
    tokens: int
    running: int


# For each name: `calls` has the window's calls by time, `tokens` their sizes and the sum under the empty field, and
# `running` the unfinished calls by the time at which they are given up.
_FUNCTIONS = f"""
    local clock = redis.call('TIME')
    local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
    local window = {WINDOW_SECONDS * 1000}
    local function keys(name)
        return '{_PREFIX}calls:' .. name, '{_PREFIX}tokens:' .. name, '{_PREFIX}running:' .. name
    end
    local function resize(name, id, size)
        local _, tokens = keys(name)
        redis.call('HINCRBY', tokens, '', (size or 0) - (redis.call('HGET', tokens, id) or 0))
        if size then redis.call('HSET', tokens, id, size) else redis.call('HDEL', tokens, id) end
        redis.call('PEXPIRE', tokens, window)
    end
    local function add(name, id, size)
        local calls = keys(name)
        redis.call('ZADD', calls, now, id)
        redis.call('PEXPIRE', calls, window)
        resize(name, id, size)
    end
    local function load(name)
        local calls, tokens, running = keys(name)
        if redis.call('EXISTS', calls) == 0 then redis.call('DEL', tokens) end
        for _, id in ipairs(redis.call('ZRANGEBYSCORE', calls, '-inf', now - window)) do resize(name, id) end
        redis.call('ZREMRANGEBYSCORE', calls, '-inf', now - window)
        redis.call('ZREMRANGEBYSCORE', running, '-inf', now)
        return redis.call('ZCARD', calls), tonumber(redis.call('HGET', tokens, '') or 0), redis.call('ZCARD', running)
    end
"""
_take = redis.Script(
    _FUNCTIONS
    + f"""
    local id, size, seconds, waits, full = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), {{}}, false
    for at = 4, #ARGV, 4 do
        local name, rpm, tpm, parallel = ARGV[at], ARGV[at + 1] + 0, ARGV[at + 2] + 0, ARGV[at + 3] + 0
        local requests, tokens, running = load(name)
        local wait = (parallel > 0 and running >= parallel) and {_RUNNING_WAIT_SECONDS * 1000} or 0
        local calls, sizes = keys(name)
        local passed = 0
        local function over()
            return (rpm > 0 and requests - passed >= rpm) or (tpm > 0 and tokens > 0 and tokens + size > tpm)
        end
        while passed < requests and over() do
            local oldest = redis.call('ZRANGE', calls, passed, passed, 'WITHSCORES')
            tokens = tokens - (redis.call('HGET', sizes, oldest[1]) or 0)
            wait, passed = math.max(wait, oldest[2] + window - now), passed + 1
        end
        waits[#waits + 1], full = wait, full or wait > 0
    end
    if id ~= '' and not full then
        add(ARGV[4], id, size)
        if seconds > 0 then
            local _, _, running = keys(ARGV[4])
            redis.call('ZADD', running, now + seconds * 1000, id)
            if redis.call('TTL', running) < seconds then redis.call('EXPIRE', running, seconds) end
        end
    end
    return waits
    """,
    keys=0,
)
_finish = redis.Script(
    _FUNCTIONS
    + """
    local name, id, size = ARGV[1], ARGV[2], tonumber(ARGV[3])
    local calls, _, running = keys(name)
    redis.call('ZREM', running, id)
    if not redis.call('ZSCORE', calls, id) then
        if ARGV[4] == '1' then add(name, id, size) end
    else
        resize(name, id, size)
        if not size then redis.call('ZREM', calls, id) end
    end
    """,
    keys=0,
)
_read = redis.Script(
    _FUNCTIONS + "local all = {} for n, name in ipairs(ARGV) do all[n] = {load(name)} end return all", 0
)


async def take(limits: Sequence[Limits], call_id: str, tokens: int, seconds: int = 0) -> list[float]:
    """For each of `limits`, the seconds until it has room for this call: zero if it has room now.

    If all have room, the call is counted against the first, and as running for at most `seconds`. An empty `call_id`
    only asks. A call that is larger than a whole `tpm` has room when the window is empty.
    """
    try:
        waits = await _take.run(call_id, tokens, seconds, *(part for each in limits for part in each))
    except redis.Away:
        with _lock:
            waits = [_own(each.name).wait(each, tokens) for each in limits]
            if call_id and not any(waits):
                _own(limits[0].name).add(call_id, tokens, seconds)
        return waits
    return [milliseconds / 1000 for milliseconds in waits]


async def finish(name: str, call_id: str, tokens: int | None, *, uncounted: bool = False) -> None:
    """The call has ended, at this size. None takes it back whole. An `uncounted` call was never taken here."""
    try:
        await _finish.run(name, call_id, "" if tokens is None else tokens, int(uncounted))
    except redis.Away:
        with _lock:
            _own(name).finish(call_id, tokens, uncounted)


async def read(names: Sequence[str]) -> list[Load]:
    try:
        return [Load(*each) for each in await _read.run(*names)]
    except redis.Away:
        with _lock:
            return [_own(name).load() for name in names]


class _Window:
    """The same counts as the scripts keep, in this process."""

    def __init__(self) -> None:
        self.calls: OrderedDict[str, tuple[float, int]] = OrderedDict()
        self.tokens = 0
        self.running: dict[str, float] = {}
        self.swept = 0.0

    def load(self) -> Load:
        now = time.monotonic()
        while self.calls and next(iter(self.calls.values()))[0] <= now - WINDOW_SECONDS:
            self.tokens -= self.calls.popitem(last=False)[1][1]
        if now > self.swept + _RUNNING_WAIT_SECONDS / 10:
            self.running, self.swept = {each: until for each, until in self.running.items() if until > now}, now
        return Load(len(self.calls), self.tokens, len(self.running))

    def wait(self, limits: Limits, size: int) -> float:
        requests, tokens, running = self.load()
        wait: float = _RUNNING_WAIT_SECONDS if 0 < limits.parallel <= running else 0
        for began, its_size in self.calls.values():
            if not (0 < limits.rpm <= requests or (tokens and 0 < limits.tpm < tokens + size)):
                break
            requests, tokens = requests - 1, tokens - its_size
            wait = max(wait, began + WINDOW_SECONDS - time.monotonic())
        return wait

    def add(self, call_id: str, size: int, seconds: int = 0) -> None:
        self.finish(call_id, None)
        self.calls[call_id], self.tokens = (time.monotonic(), size), self.tokens + size
        if seconds:
            self.running[call_id] = time.monotonic() + seconds

    def finish(self, call_id: str, size: int | None, uncounted: bool = False) -> None:
        self.running.pop(call_id, None)
        if counted := self.calls.get(call_id):
            self.tokens += (size or 0) - counted[1]
            if size is None:
                del self.calls[call_id]
            else:
                self.calls[call_id] = (counted[0], size)
        elif uncounted and size is not None:
            self.add(call_id, size)


_windows: LRUCache[str, _Window] = LRUCache(100_000)
_lock = threading.Lock()


def _own(name: str) -> _Window:
    if (window := _windows.get(name)) is None:
        window = _windows[name] = _Window()
    return window
