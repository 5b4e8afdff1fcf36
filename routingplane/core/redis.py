"""Redis, with no waiting on a server that is known to be away.

Threads use django-redis's connections. It has none for an event loop, so requests use redis-py's asyncio connection
to the same address, which saves each trip two hand-overs between threads.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from functools import lru_cache
from hashlib import sha1
from typing import Any

import hiredis
from django.conf import settings
from django_redis import get_redis_connection
from redis import Redis, RedisError, ResponseError
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import NoScriptError

from routingplane.core.deadlines import Deadline
from routingplane.core.queues import BatchQueue

log = logging.getLogger(__name__)
Argument = str | bytes | int | float
Command = tuple[Argument, ...]
# Longer than the threads wait, since a busy event loop counts towards it.
TIMEOUT_SECONDS = 2

_TROUBLE = (RedisError, OSError)
_probing = threading.Lock()
# The library's own annotation allows only one argument.
_pack: Callable[[Any], bytes] = hiredis.pack_command


class Away(Exception):
    """Redis is not configured, cannot be reached, or refuses the command."""


def available() -> bool:
    return bool(settings.REDIS_URL) and not _probing.locked()


def call(*command: Argument) -> Any:
    """For code that runs in a thread. The answer has the form that redis-py gives to that command."""
    if not available():
        raise Away
    try:
        return _client().execute_command(*command)
    except _TROUBLE as error:
        raise _away(command, error) from error


async def send(*command: Argument) -> Any:
    """Like `call`, for a request, but only for commands whose answers redis-py leaves as they come.

    Commands that are sent together share one round trip.
    """
    if not available():
        raise Away
    try:
        return await _commands.submit(command)
    except _TROUBLE as error:
        raise _away(command, error) from error


class Script:
    """A Lua script. Its first `keys` arguments are keys."""

    def __init__(self, source: str, keys: int) -> None:
        self.source, self.keys = source, keys
        self.sha = sha1(source.encode(), usedforsecurity=False).hexdigest()

    async def run(self, *arguments: Argument) -> Any:
        try:
            return await send("EVALSHA", self.sha, self.keys, *arguments)
        except NoScriptError:
            return await send("EVAL", self.source, self.keys, *arguments)


def _client() -> Redis:
    return get_redis_connection("shared")


def _away(command: Command, error: Exception) -> Exception:
    """What to raise for one of `_TROUBLE`."""
    if isinstance(error, NoScriptError):
        return NoScriptError()
    if isinstance(error, ResponseError):
        log.warning("Redis refused %s: %s", command[0], error)
    elif _probing.acquire(blocking=False):
        log.warning("Redis cannot be reached: %s", type(error).__name__)
        threading.Thread(target=_probe, name="redis-probe", daemon=True).start()
    return Away()


def _send_all(commands: list[Command]) -> list[Any]:
    pipeline = _client().pipeline(transaction=False)
    for command in commands:
        pipeline.execute_command(*command)
    return pipeline.execute(raise_on_error=False)


@lru_cache(1)
def _link(url: str, loop: asyncio.AbstractEventLoop) -> tuple[ConnectionPool, AbstractConnection]:
    """One batch is sent at a time, so one connection is enough. It works only on the loop that made it."""
    pool = ConnectionPool.from_url(url, protocol=2, socket_timeout=None)
    return pool, pool.make_connection()


async def _send_all_on_loop(commands: list[Command]) -> list[Any]:
    (pool, connection), replies = _link(settings.REDIS_URL, asyncio.get_running_loop()), list[Any]()
    with Deadline(TIMEOUT_SECONDS):
        await pool.ensure_connection(connection)
        await connection.send_packed_command(b"".join(map(_pack, commands)))
        for _ in commands:
            try:
                replies.append(await connection.read_response())
            except ResponseError as refusal:
                replies.append(refusal)
    return replies


_commands = BatchQueue(_send_all, on_loop=_send_all_on_loop)


def _probe() -> None:
    try:
        while settings.REDIS_URL:
            try:
                # Idle connections date from before the outage.
                _client().connection_pool.disconnect(inuse_connections=False)
                _client().ping()
                log.warning("Redis is back")
                return
            except _TROUBLE:
                time.sleep(0.25)
    finally:
        _probing.release()
