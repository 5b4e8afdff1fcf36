"""Locks, and what this process knows of the database's state, so that an outage is refused at once."""

import fcntl
import logging
import os
import socket
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from typing import Any

from django.conf import settings
from django.db import InterfaceError, InternalError, OperationalError, connection, connections, transaction
from django.db.backends.signals import connection_created
from psycopg import errors

from routingplane.core.errors import Busy, Unavailable
from routingplane.core.language import Phrase

log = logging.getLogger(__name__)
# InternalError is how PostgreSQL says that it is read-only, or that it has ended a silent transaction.
OUTAGE = (OperationalError, InterfaceError, InternalError)
CONTENTION = (errors.LockNotAvailable, errors.DeadlockDetected, errors.SerializationFailure)
# A process that freezes, or whose host vanishes, must not keep its locks, nor the others wait for them without end.
SESSION = """
    SET lock_timeout = '5s'; SET idle_in_transaction_session_timeout = '60s';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3
"""

_down = False
_recoveries = 0
_thread = threading.local()
# Owners of connections, not psycopg's own objects: Django queries on a new connection before it tells anyone of it.
links: "weakref.WeakSet[Any]" = weakref.WeakSet()


def is_postgres() -> bool:
    return settings.DATABASES["default"]["ENGINE"].endswith("postgresql")


def is_down() -> bool:
    return _down


def recoveries() -> int:
    """How often the database has come back. A connection from before that is dead."""
    return _recoveries


def mark(*, down: bool) -> None:
    global _down, _recoveries
    if down != _down:
        log.warning("The database cannot be reached, or is read-only" if down else "The database is back")
        _recoveries += not down
        _down = down


def unavailable() -> Unavailable:
    return Unavailable(Phrase("The database cannot be reached. Try again shortly."), retry_after=1)


def busy() -> Busy:
    return Busy(Phrase("Other work is holding a lock that this request needs. Try again shortly."), retry_after=1)


def check_writable() -> None:
    """A demoted primary, or a hosted server whose disk is full, still answers reads."""
    if is_postgres():
        with connection.cursor() as cursor:
            cursor.execute("SHOW transaction_read_only")
            if cursor.fetchone()[0] == "on":
                raise OperationalError("The database is read-only.")


def drop_stale_connection() -> None:
    """A connection from before an outage is dead, though it does not know that until it is used."""
    if not hasattr(_thread, "recoveries"):
        _thread.recoveries = 0
        links.add(connections["default"])
    if _thread.recoveries != _recoveries:
        _thread.recoveries = _recoveries
        if not connection.in_atomic_block:
            connection.close()


def refusal_for(error: Exception) -> Unavailable:
    """What to tell a caller about one of the `OUTAGE` errors. Call it in the thread that met the error."""
    cause = error.__cause__
    locked = getattr(cause, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
    if locked or isinstance(cause, CONTENTION):
        return busy()
    log.warning("A query failed: %s", type(error).__name__)
    if not connection.in_atomic_block:
        connection.close()
    return unavailable()


@contextmanager
def required() -> Iterator[None]:
    """Work that cannot do without the database: an outage becomes a 503, with no waiting once it is known."""
    if _down:
        raise unavailable()
    drop_stale_connection()
    try:
        yield
    except OUTAGE as error:
        raise refusal_for(error) from error


def call(function: str, argument: bytes, lock_wait_ms: int | None = None) -> str:
    """The answer of a PostgreSQL function to some JSON, as text, in one round trip."""
    statement, values = f"SELECT {function}(%s)::text", [argument.decode()]
    if lock_wait_ms is not None:
        statement += " FROM set_config('lock_timeout', %s, true)"
        values.append(str(lock_wait_ms))
    with connection.cursor() as cursor:
        cursor.execute(statement, values)
        return cursor.fetchone()[0]


def hang_up() -> None:
    """Wake every thread that is waiting on a frozen server, which no timeout of the server's own would do."""
    for each in list(links):
        with suppress(Exception), socket.socket(fileno=os.dup(each.connection.fileno())) as twin:
            twin.shutdown(socket.SHUT_RDWR)


def _set_up(connection: Any, **_: Any) -> None:
    if connection.vendor == "postgresql":
        links.add(connection)
        with connection.wrap_database_errors:
            connection.connection.execute(SESSION)


connection_created.connect(_set_up)


@contextmanager
def brief() -> Iterator[None]:
    """A transaction that requests queue behind. PostgreSQL ends it if this process falls silent for two seconds."""
    outermost = not connection.in_atomic_block
    with transaction.atomic():
        if outermost and is_postgres():
            with connection.cursor() as cursor:
                cursor.execute("SET LOCAL idle_in_transaction_session_timeout = '2s'")
        yield


def lock_key(*name: object) -> int:
    return int.from_bytes(blake2b(repr(name).encode(), digest_size=8).digest(), signed=True)


def lock(*name: object, shared: bool = False) -> None:
    """Hold `name` until the transaction ends. SQLite's immediate transactions already exclude each other."""
    if is_postgres():
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT pg_advisory_xact_lock{'_shared' if shared else ''}(%s)", [lock_key(*name)])


@contextmanager
def snapshot() -> Iterator[None]:
    """Every read inside sees the same moment, and no writer has to wait for it."""
    if connection.in_atomic_block:
        yield
        return
    with connection.cursor() as cursor:
        # Not `atomic`, which on SQLite takes the one write lock.
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if is_postgres() else "BEGIN DEFERRED")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


@contextmanager
def alone(name: str, *, wait: bool = False) -> Iterator[bool]:
    """Whether this is the only holder of `name` in any process. It spans transactions, and dies with its holder."""
    if is_postgres():
        with connection.cursor() as cursor:
            take = "SET LOCAL lock_timeout = 0; SELECT pg_advisory_lock" if wait else "SELECT pg_try_advisory_lock"
            cursor.execute(f"{take}(%s)", [lock_key(name)])
            held = wait or cursor.fetchone()[0]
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
