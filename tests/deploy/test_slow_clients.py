"""A client that sends slowly, sends too much or sends nothing takes nothing from the others."""

import contextlib
import http.client
import json
import socket
import time

import pytest

from tests.support.deployment import Deployment
from tests.support.processes import eventually

MIB = 2**20
API, GATEWAY, ADMIN = "/v1/route", "/v1/chat/completions", "/admin/login/"


@pytest.fixture(scope="module")
def patient():
    """It waits for a client for longer than any test lasts, and has little memory for bodies."""
    with Deployment(env={"ROUTINGPLANE_CLIENT_SECONDS": "60", "ROUTINGPLANE_BODY_MEMORY_MIB": "8"}) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def impatient():
    with Deployment(env={"ROUTINGPLANE_CLIENT_SECONDS": "1"}) as deployment:
        yield deployment


@pytest.fixture
def connect():
    """Opens a connection and sends it some bytes. It is closed after the test."""
    with contextlib.ExitStack() as connections:

        def send(deployment, data=b""):
            connection = socket.create_connection(("127.0.0.1", deployment.webs[0].port), timeout=30)
            connections.enter_context(connection).sendall(data)
            return connection

        yield send


def head(path, length, key="none"):
    lines = [f"POST {path} HTTP/1.1", "Host: 127.0.0.1", f"Authorization: Bearer {key}", f"Content-Length: {length}"]
    return "\r\n".join([*lines, "Content-Type: application/json", "", ""]).encode()


def answer(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


def padded_route(size):
    return json.dumps({"dry_run": True}).encode().ljust(size)


def test_unfinished_requests_keep_nobody_else_waiting(patient, connect):
    for path in (ADMIN, API, GATEWAY):
        for _ in range(40):
            connect(patient, head(path, 1000, patient.key) + b"{")
    assert patient.client(timeout=20).get(ADMIN).status == 200
    assert patient.client(patient.key, timeout=20).get("/v1/models").status == 200


def test_downloads_that_nobody_reads_keep_nobody_else_waiting(patient, connect):
    request = (
        b"GET /static/drf_spectacular_sidecar/swagger-ui-dist/swagger-ui-bundle.js HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
    )
    unread = [connect(patient, request * 8) for _ in range(4)]
    assert {connection.recv(12) for connection in unread} == {b"HTTP/1.1 200"}
    time.sleep(1)  # for the sockets' buffers to fill
    assert patient.client(timeout=20).get(ADMIN).status == 200


@pytest.mark.parametrize(("path", "status"), [(API, 401), (GATEWAY, 401), (ADMIN, 403)])
def test_a_stranger_is_refused_before_a_large_body_is_read(patient, connect, path, status):
    assert answer(connect(patient, head(path, 4 * MIB, "rp-wrong"))).status == status


def test_large_bodies_share_an_allowance_that_leaves_room_for_ordinary_ones(patient, connect):
    upload = connect(patient, head(API, 5 * MIB + 1, patient.key) + padded_route(5 * MIB))

    def refused():
        reply = patient.api.post(API, padded_route(2 * MIB))
        return reply.status == 503 and reply

    assert eventually(refused).headers["Retry-After"] == "1"
    assert patient.api.post(GATEWAY, padded_route(2 * MIB)).status == 503
    assert patient.api.post(API, padded_route(MIB // 4))["id"]
    upload.close()
    eventually(lambda: not refused(), what="an abandoned upload gives its share back")


@pytest.mark.parametrize(
    "sent",
    [b"", b"GET /healthz HTTP/1.1\r\nHost: 127", b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"],
    ids=["nothing", "half a header", "one request"],
)
def test_a_silent_connection_is_closed(impatient, connect, sent):
    with connect(impatient, sent).makefile("rb") as received:
        assert received.read().count(b"200 OK") == sent.endswith(b"\r\n\r\n")


@pytest.mark.parametrize("path", [API, GATEWAY, ADMIN])
def test_a_body_that_stops_coming_is_refused(impatient, connect, path):
    response = answer(connect(impatient, head(path, 1000, impatient.key) + b"{"))
    assert response.status == 408
    assert b"too slowly" in response.read()


def test_a_body_that_only_trickles_is_refused(impatient, connect):
    connection = connect(impatient, head(API, 1000, impatient.key))
    connection.settimeout(0.2)

    def answered():
        connection.sendall(b" ")
        with contextlib.suppress(TimeoutError):
            return connection.recv(12)

    assert eventually(answered) == b"HTTP/1.1 408"
