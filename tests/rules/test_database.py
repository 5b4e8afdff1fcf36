"""Calls of a PostgreSQL function, which go around Django's cursor."""

import socket

import pytest
from django.db import DataError, OperationalError, connection, transaction

from rules.runtime import database

pytestmark = [
    pytest.mark.skipif(not database.is_postgres(), reason="needs PostgreSQL"),
    pytest.mark.django_db(transaction=True),
]


def test_text_passes_whole():
    assert database.call("reverse", "é'\\%s漢".encode()).decode() == "漢s%\\'é"


def test_a_refusal_is_djangos_error_and_the_connection_goes_on():
    with pytest.raises(DataError, match="json"):
        database.call("jsonb_typeof", b"{")
    assert database.call("jsonb_typeof", b"{}") == b"object"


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
    assert database.call("reverse", b"ab") == b"ba"
