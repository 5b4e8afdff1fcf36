"""The event loop's own connection to PostgreSQL, for shared commits.

Django has no asynchronous connections, so this is psycopg's, to the same address. It saves each commit two hand-overs
between threads, which is 5 to 10% of a gateway call.
"""

import logging
from typing import Any

import psycopg
from django.db import connection

from routingplane.core import database

log = logging.getLogger(__name__)


class _Link:
    connection: psycopg.AsyncConnection[Any] | None = None
    made_for: tuple[int, int] | None = None


_link = _Link()
database.links.add(_link)


async def call(function: str, argument: bytes, lock_wait_ms: int) -> str:
    """Like `database.call` inside `database.required`. A refusal of the statement itself is psycopg's own error."""
    if database.is_down():
        raise database.unavailable()
    try:
        link = await _connected(lock_wait_ms)
        cursor = await link.execute(f"SELECT {function}(%s)::text", [argument.decode()])
        return (await cursor.fetchall())[0][0]
    except database.CONTENTION as error:
        raise database.busy() from error
    except (psycopg.OperationalError, psycopg.InterfaceError, psycopg.InternalError) as error:
        log.warning("A query failed: %s", type(error).__name__)
        await close()
        raise database.unavailable() from error


async def _connected(lock_wait_ms: int) -> psycopg.AsyncConnection[Any]:
    wanted = database.recoveries(), lock_wait_ms
    if not _link.connection or _link.made_for != wanted:
        await close()
        options: dict[str, Any] = connection.get_connection_params()
        options |= {"cursor_factory": psycopg.AsyncCursor, "prepare_threshold": 0}
        _link.connection = await psycopg.AsyncConnection.connect(autocommit=True, **options)
        await _link.connection.execute(f"{database.SESSION}; SET lock_timeout = {lock_wait_ms}", prepare=False)
        if role := connection.settings_dict["OPTIONS"].get("assume_role"):
            await _link.connection.execute("SELECT set_config('role', %s, false)", [role])
        _link.made_for = wanted
    return _link.connection


async def close() -> None:
    stale, _link.connection, _link.made_for = _link.connection, None, None
    if stale:
        await stale.close()
