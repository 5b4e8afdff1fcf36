"""Calls of a PostgreSQL function, and what counts as an outage."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import DataError, OperationalError, connection, connections, transaction

from routingplane.core import database, polling
from routingplane.core.errors import Unavailable
from routingplane.core.models import Stamp
from tests.support.processes import eventually

pytestmark = [
    pytest.mark.skipif(not database.is_postgres(), reason="needs PostgreSQL"),
    pytest.mark.django_db(transaction=True),
]


def test_text_passes_whole():
    assert database.call("reverse", "é'\\%s漢".encode()) == "漢s%\\'é"


def test_a_refusal_is_djangos_error_and_the_connection_goes_on():
    with pytest.raises(DataError, match="json"):
        database.call("jsonb_typeof", b"{")
    assert database.call("jsonb_typeof", b"{}") == "object"


def test_a_call_that_opens_a_transaction_is_inside_it():
    with transaction.atomic():
        database.call("pg_advisory_xact_lock", b"7")
        with connection.cursor() as cursor:
            cursor.execute("SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()")
            assert cursor.fetchall() == [(7,)]


def test_a_lost_connection_is_an_outage():
    connection.ensure_connection()
    with socket.fromfd(connection.connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as twin:
        twin.shutdown(socket.SHUT_RDWR)
    for _ in range(2):
        with pytest.raises(OperationalError):
            database.call("reverse", b"ab")
    connection.close()
    assert database.call("reverse", b"ab") == "ba"


def run(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)


@pytest.fixture
def poller(monkeypatch):
    monkeypatch.setattr(database, "_down", False)
    yield polling.Poller()
    connection.close()


def test_a_write_to_a_read_only_database_is_an_outage_and_the_connection_is_not_kept():
    run("SET default_transaction_read_only = on")
    with pytest.raises(Unavailable), database.required():
        Stamp.objects.create(topic="weather", token=1)
    Stamp.objects.create(topic="weather", token=1)


def test_a_transaction_that_the_server_ended_for_its_silence_is_an_outage():
    @transaction.atomic
    def dawdle():
        run("SET LOCAL idle_in_transaction_session_timeout = 1")
        time.sleep(0.2)
        run("SELECT 1")

    with pytest.raises(Unavailable), database.required():
        dawdle()


def test_a_read_only_database_is_down_until_it_takes_writes_again(poller):
    run("SET default_transaction_read_only = on")
    poller.poll()
    assert database.is_down()
    poller.poll()
    assert not database.is_down()


def test_connections_are_hung_up_once_in_an_outage_even_if_the_poll_never_waits(poller, monkeypatch):
    hung_up = []
    monkeypatch.setattr(database, "hang_up", lambda: hung_up.append(poller.ticks_down))
    database.mark(down=True)
    for _ in range(40):
        poller.tick()
    assert hung_up == [12]


def test_hanging_up_wakes_a_thread_whose_first_connection_is_still_being_set_up(monkeypatch):
    def stall(link):
        link.connection.execute("SELECT pg_sleep(20)")

    @database.required()
    def first_query():
        with connection.wrap_database_errors:
            run("SELECT 1")

    connection.ensure_connection()
    monkeypatch.setattr(type(connections["default"]), "init_connection_state", stall)
    with ThreadPoolExecutor(1) as pool, connection.cursor() as cursor:
        waiting = pool.submit(first_query)
        sleeping = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        (pid,) = eventually(lambda: cursor.execute(sleeping).fetchone())
        database.hang_up()
        assert isinstance(waiting.exception(10), Unavailable)
    monkeypatch.undo()
    connection.close()
    run(f"SELECT pg_terminate_backend({pid})")
