"""Redis on the request path: one connection a thread, and no waiting on a server that is known to be away."""

import logging
import threading
import time
from collections.abc import Callable
from functools import cache
from hashlib import sha1
from typing import Any

import hiredis
from django.conf import settings
from redis import ConnectionPool, RedisError, ResponseError
from redis.exceptions import NoScriptError

from routingplane.core.batching import Batched

log = logging.getLogger(__name__)
TIMEOUT = 1.0
Argument = str | bytes | int

_pack: Callable[[Any], bytes] = hiredis.pack_command
_thread = threading.local()
_probing = threading.Lock()


class Away(Exception):
    """Redis is not configured, cannot be reached, or refuses the command."""


def available() -> bool:
    return bool(settings.REDIS_URL) and not _probing.locked()


def call(*command: Argument) -> Any:
    if not available():
        raise Away
    try:
        return _send(command)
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


class Script:
    def __init__(self, source: str, keys: int) -> None:
        self.source, self.keys = source, keys
        self.sha = sha1(source.encode(), usedforsecurity=False).hexdigest()

    def __call__(self, *arguments: Argument) -> Any:
        try:
            return call("EVALSHA", self.sha, self.keys, *arguments)
        except NoScriptError:
            return call("EVAL", self.source, self.keys, *arguments)


_generation = 0


@cache
def _pool(url: str) -> ConnectionPool:
    return ConnectionPool.from_url(url, socket_timeout=TIMEOUT, socket_connect_timeout=TIMEOUT, protocol=2)


def _send_all(commands: list[tuple[Argument, ...]]) -> list[Any]:
    # The client's pool, retries and hooks cost more than the round trip itself.
    if getattr(_thread, "opened", None) != (_generation, settings.REDIS_URL):
        pool = _pool(settings.REDIS_URL)
        _thread.connection = pool.connection_class(**pool.connection_kwargs)
        _thread.opened = (_generation, settings.REDIS_URL)
    link, answers = _thread.connection, []
    try:
        link.send_packed_command((b"".join(map(_pack, commands)),), check_health=False)
        for _ in commands:
            try:
                answers.append(link.read_response())
            except ResponseError as refusal:
                answers.append(refusal)
    except BaseException:
        # Answers left unread would be taken for those of the next commands.
        link.disconnect()
        raise
    return answers


_send = Batched(_send_all, cost=1)


def _probe() -> None:
    global _generation
    while settings.REDIS_URL:
        try:
            _send(("PING",))
            break
        except (RedisError, OSError):
            time.sleep(0.25)
    # The other threads' connections date from before the outage.
    _generation += 1
    log.warning("Redis is back")
    _probing.release()
