"""Redis, through django-redis's connections, with no waiting on a server that is known to be away."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha1
from typing import Any

from django.conf import settings
from django_redis import get_redis_connection
from redis import Redis, RedisError, ResponseError
from redis.exceptions import NoScriptError

from routingplane.core.queues import BatchQueue
from routingplane.core.threads import Pool

log = logging.getLogger(__name__)
Argument = str | bytes | int | float
Command = tuple[Argument, ...]

_probing = threading.Lock()


class Away(Exception):
    """Redis is not configured, cannot be reached, or refuses the command."""


def available() -> bool:
    return bool(settings.REDIS_URL) and not _probing.locked()


def call(*command: Argument) -> Any:
    """For code that runs in a thread. The answer has the form that redis-py gives to that command."""
    with _guarded(command):
        return _client().execute_command(*command)


async def send(*command: Argument) -> Any:
    """Like `call`, for a request. Commands that are sent together share one round trip."""
    with _guarded(command):
        return await _commands.submit(command)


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


@contextmanager
def _guarded(command: Command) -> Iterator[None]:
    if not available():
        raise Away
    try:
        yield
    except NoScriptError:
        raise
    except ResponseError as error:
        log.warning("Redis refused %s: %s", command[0], error)
        raise Away from error
    except (RedisError, OSError) as error:
        if _probing.acquire(blocking=False):
            log.warning("Redis cannot be reached: %s", type(error).__name__)
            threading.Thread(target=_probe, name="redis-probe", daemon=True).start()
        raise Away from error


def _send_all(commands: list[Command]) -> list[Any]:
    pipeline = _client().pipeline(transaction=False)
    for command in commands:
        pipeline.execute_command(*command)
    return pipeline.execute(raise_on_error=False)


_commands = BatchQueue(_send_all, Pool("redis", 1))


def _probe() -> None:
    try:
        while settings.REDIS_URL:
            try:
                # Idle connections date from before the outage.
                _client().connection_pool.disconnect(inuse_connections=False)
                _client().ping()
                log.warning("Redis is back")
                return
            except (RedisError, OSError):
                time.sleep(0.25)
    finally:
        _probing.release()
