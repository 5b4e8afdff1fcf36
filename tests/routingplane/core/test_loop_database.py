import asyncio

import psycopg
import pytest
from django.db import connection, transaction

from routingplane.core import database, loop_database
from routingplane.core.errors import Busy, Unavailable

pytestmark = [
    pytest.mark.skipif(not database.is_postgres(), reason="needs PostgreSQL"),
    pytest.mark.django_db(transaction=True),
]


def call(function, argument):
    return asyncio.run(loop_database.call(function, argument, 20))


def test_text_passes_whole():
    assert call("reverse", "é'\\%s漢".encode()) == "漢s%\\'é"


def test_a_refused_statement_leaves_the_connection_usable():
    with pytest.raises(psycopg.DataError, match="json"):
        call("jsonb_typeof", b"{")
    assert call("jsonb_typeof", b"{}") == "object"


def test_a_lock_that_lasts_is_busy_and_no_outage():
    with transaction.atomic():
        database.call("pg_advisory_xact_lock", b"7")
        with pytest.raises(Busy):
            call("pg_advisory_xact_lock", b"7")
    assert call("pg_advisory_xact_lock", b"7") == ""


def test_it_takes_the_role_that_djangos_connections_do(monkeypatch):
    asyncio.run(loop_database.close())
    monkeypatch.setitem(connection.settings_dict["OPTIONS"], "assume_role", "pg_monitor")
    assert call("current_setting", b"role") == "pg_monitor"
    asyncio.run(loop_database.close())


def end_other_connections():
    with connection.cursor() as cursor:
        others = "FROM pg_stat_activity WHERE datname = current_database() AND query ~ '^SELECT (reverse|pg_sl)'"
        cursor.execute(f"SELECT pg_terminate_backend(pid, 5000) {others}")


def test_a_lost_connection_is_an_outage_once():
    call("reverse", b"ab")
    end_other_connections()
    with pytest.raises(Unavailable, match="cannot be reached"):
        call("reverse", b"ab")
    assert call("reverse", b"ab") == "ba"


def test_a_connection_from_before_an_outage_is_not_used():
    call("reverse", b"ab")
    end_other_connections()
    database.mark(down=True)
    database.mark(down=False)
    assert call("reverse", b"ab") == "ba"


def test_hanging_up_wakes_a_call_that_waits():
    async def stalled():
        await loop_database.call("reverse", b"ab", 20)
        asyncio.get_running_loop().call_later(0.05, database.hang_up)
        await loop_database.call("pg_sleep", b"20", 20)

    with pytest.raises(Unavailable):
        asyncio.run(stalled())
    connection.close()
    end_other_connections()
