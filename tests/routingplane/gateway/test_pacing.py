import asyncio
import http.client
import json
import ssl
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from routingplane.gateway import pacing
from routingplane.gateway.pacing import MANY_STREAMS, Pace
from tests.routingplane.gateway.conftest import HI
from tests.routingplane.gateway.providers import HELLO, USAGE, chunk
from tests.support.certificates import certify
from tests.support.deployment import Deployment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="streams gather only on Linux")
STREAMS = 2 * MANY_STREAMS
WORDS = [f"{number} " for number in range(300)]


class Socket:
    """Stands in for a transport too."""

    reading = True

    def is_closing(self):
        return False

    def get_extra_info(self, name):
        return self

    def setsockopt(self, level, option, size):
        self.reading = size == 1


@pytest.fixture
def relay(monkeypatch):
    """Opens streams that have had so many pieces in so many seconds, and returns their sockets."""
    clock = SimpleNamespace(monotonic=None)
    monkeypatch.setattr(pacing, "time", clock)

    def relay(open_streams, count, pieces, seconds):
        sockets = [Socket() for _ in range(count)]
        responses = [SimpleNamespace(connection=SimpleNamespace(transport=each)) for each in sockets]
        paces = [open_streams.enter_context(Pace(each)) for each in responses]
        for now, so_far in ((1, 1), (1 + seconds, pieces), (1 + seconds, pieces)):
            clock.monotonic = lambda now=now: now
            for pace in paces:
                pace.relayed(so_far)
        return sockets

    return relay


@pytest.mark.parametrize(
    ("count", "pieces", "seconds", "gather", "paused"),
    [
        pytest.param(MANY_STREAMS, 100, 1, 0.04, MANY_STREAMS, id="many fast streams"),
        pytest.param(MANY_STREAMS - 1, 100, 1, 0.04, 0, id="few"),
        pytest.param(MANY_STREAMS, 30, 1, 0.04, 0, id="slow"),
        pytest.param(MANY_STREAMS, 100, 0.1, 0.04, 0, id="just begun"),
        pytest.param(MANY_STREAMS, 100, 1, 0, 0, id="turned off"),
    ],
)
def test_only_many_fast_streams_wait_and_only_for_one_turn(relay, settings, count, pieces, seconds, gather, paused):
    settings.GATEWAY_GATHER_SECONDS = gather

    async def scenario():
        with ExitStack() as open_streams:
            sockets = relay(open_streams, count, pieces, seconds)
            assert sum(not each.reading for each in sockets) == paused
            await asyncio.sleep(2 * gather)
            assert all(each.reading for each in sockets)

    asyncio.run(scenario())


def test_a_stream_that_ends_leaves_its_connection_readable_and_counts_no_more(relay):
    async def scenario():
        with ExitStack() as open_streams:
            ended = relay(open_streams, MANY_STREAMS, 100, 1)
        with ExitStack() as open_streams:
            assert all(each.reading for each in (*ended, *relay(open_streams, 1, 100, 1)))

    asyncio.run(scenario())


class Hasty(BaseHTTPRequestHandler):
    """Closes its connection right after the last chunk, without the farewell of TLS."""

    together = threading.Barrier(STREAMS, timeout=30)

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.together.wait()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for word in WORDS:
            self.wfile.write(chunk({"content": word}))
            time.sleep(0.005)
        self.wfile.write(b"".join(HELLO))


@pytest.fixture(params=["http", "https"])
def hasty(request, tmp_path):
    """The provider's address. Its certificate is in `tmp_path`."""
    certify(tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), Hasty) as server:
        server.socket.listen(STREAMS)
        if request.param == "https":
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        yield f"{request.param}://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def test_many_fast_streams_are_sent_in_groups_and_arrive_whole(hasty, tmp_path):
    def read(_):
        with closing(http.client.HTTPConnection("127.0.0.1", deployment.webs[0].port, timeout=60)) as link:
            body = json.dumps({"model": "only", "messages": HI, "stream": True})
            link.request("POST", "/v1/chat/completions", body, {"Authorization": f"Bearer {deployment.key}"})
            # Each read gives at most what the gateway sent at once.
            return list(iter(link.getresponse().read1, b""))

    env = {"SSL_CERT_FILE": str(tmp_path / "certificate.pem"), "ROUTINGPLANE_GATEWAY_GATHER_SECONDS": "0.2"}
    with Deployment(env=env, direct=True) as deployment, ThreadPoolExecutor(STREAMS) as pool:
        deployment.publish(
            {"providers": [{"id": "lab", "base_url": hasty}], "items": [{"id": "only", "provider": "lab"}]}
        )
        answers = list(pool.map(read, range(STREAMS)))
        booked = deployment.sql("SELECT DISTINCT estimated, outcome, output_tokens FROM audit_result")
    for sent in answers:
        *events, end, _ = b"".join(sent).split(b"\n\n")
        deltas = [json.loads(each.removeprefix(b"data:"))["choices"][0]["delta"] for each in events]
        assert ("".join(each.get("content", "") for each in deltas), end) == (
            f"{''.join(WORDS)}Hello there.",
            b"data: [DONE]",
        )
    assert booked == [(False, "ok", USAGE["completion_tokens"])]
    assert min(map(len, answers)) < len(WORDS) / 3
