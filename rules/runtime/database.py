"""Locks, and what this process knows of the database's state, so that an outage is refused at once."""

import fcntl
import logging
import os
import socket
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from typing import Any

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection
from django.db.backends.signals import connection_created

from rules.errors import Unavailable

log = logging.getLogger(__name__)
OUTAGE = (OperationalError, InterfaceError)

_down = False
_recoveries = 0
_thread = threading.local()
_sockets: "weakref.WeakSet[Any]" = weakref.WeakSet()


def is_postgres() -> bool:
    return settings.DATABASES["default"]["ENGINE"].endswith("postgresql")


def is_down() -> bool:
    return _down


def mark(*, down: bool) -> None:
    global _down, _recoveries
    if down != _down:
        log.warning("The database cannot be reached" if down else "The database is back")
        _recoveries += not down
        _down = down


def unavailable() -> Unavailable:
    return Unavailable("The database cannot be reached. Try again shortly.", retry_after=1)


def drop_stale_connection() -> None:
    """A connection from before an outage is dead, though it does not know that until it is used."""
    if getattr(_thread, "recoveries", 0) != _recoveries:
        _thread.recoveries = _recoveries
        if not connection.in_atomic_block:
            connection.close()


@contextmanager
def required() -> Iterator[None]:
    """Work that cannot do without the database: an outage becomes a 503, with no waiting once it is known."""
    if _down:
        raise unavailable()
    drop_stale_connection()
    try:
        yield
    except OUTAGE as error:
        log.warning("A query failed: %s", type(error).__name__)
        if not connection.in_atomic_block:
            connection.close()
        raise unavailable() from error


def hang_up() -> None:
    """Wake every thread that is waiting on a frozen server, which no timeout of the server's own would do."""
    for each in list(_sockets):
        with suppress(Exception), socket.socket(fileno=os.dup(each.fileno())) as twin:
            twin.shutdown(socket.SHUT_RDWR)


def _remember(connection: Any, **_: Any) -> None:
    if connection.vendor == "postgresql":
        _sockets.add(connection.connection)


connection_created.connect(_remember)


def lock_key(*name: object) -> int:
    return int.from_bytes(blake2b(repr(name).encode(), digest_size=8).digest(), signed=True)


def lock(*name: object) -> None:
    """Hold `name` until the transaction ends. SQLite's immediate transactions already exclude each other."""
    if is_postgres():
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [lock_key(*name)])


@contextmanager
def alone(name: str, *, wait: bool = False) -> Iterator[bool]:
    """Whether this is the only holder of `name` in any process. It spans transactions, and dies with its holder."""
    if is_postgres():
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT pg_{'' if wait else 'try_'}advisory_lock(%s)", [lock_key(name)])
            held = cursor.fetchone()[0] is not False
        try:
            yield held
        finally:
            if held and connection.connection:
                with suppress(*OUTAGE), connection.cursor() as cursor:
                    cursor.execute("SELECT pg_advisory_unlock(%s)", [lock_key(name)])
        return
    (folder := settings.HOME / "locks").mkdir(exist_ok=True)
    with open(folder / name, "w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            held = False
        else:
            held = True
        yield held
