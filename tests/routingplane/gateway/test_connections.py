"""Requests against servers that write their answers byte for byte."""

import asyncio
import base64
import gzip
import re
import ssl
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import aiohttp
import psutil
import pytest
import uvloop
from yarl import URL

from routingplane.gateway.providers.connections import Post
from routingplane.gateway.providers.transport import TROUBLE, failure_of
from tests.support.certificates import certify
from tests.support.processes import free_port

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"content-length: 5\r\n\r\nhello"
TIMED_OUT = b"HTTP/1.1 408 Timeout\r\ncontent-length: 0\r\n\r\n"
PACKED = gzip.compress(b"hello")


@pytest.fixture(params=[asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def run(request):
    """A web process has uvloop. "Test connection" runs in a thread, on the standard loop."""
    return lambda scenario: request.param(asyncio.wait_for(scenario, 30))


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    certify(directory := tmp_path_factory.mktemp("tls"))
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(directory / "certificate.pem", directory / "key.pem")
    return SimpleNamespace(server=server, client=ssl.create_default_context(cafile=directory / "certificate.pem"))


@asynccontextmanager
async def listening(handle, context=None):
    writers = []

    async def connected(reader, writer):
        writers.append(writer)
        with suppress(asyncio.IncompleteReadError, OSError, asyncio.CancelledError):
            await handle(reader, writer)
        writer.close()

    async with await asyncio.start_server(connected, "127.0.0.1", 0, ssl=context) as server:
        port = server.sockets[0].getsockname()[1]
        try:
            yield URL(f"{'https' if context else 'http'}://127.0.0.1:{port}/v1/a%2Fb?q=1"), writers
        finally:
            for writer in writers:
                writer.transport.abort()


@asynccontextmanager
async def provider(*answers, context=None, trust=True, hangs_up=False):
    """Gives the answers in turn. `heads` and `bodies` are those of the requests."""
    waiting, heads, bodies = list(answers), [], []

    async def handle(reader, writer):
        while True:
            heads.append(head := await reader.readuntil(b"\r\n\r\n"))
            bodies.append(await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1])))
            writer.write(waiting.pop(0))
            if hangs_up:
                return

    async with listening(handle, context) as (url, connections), aiohttp.TCPConnector(ssl=trust) as pool:

        async def post(headers=None, body=b"{}", proxy=None):
            with await Post(pool).send(url, proxy, headers or {}, body) as response:
                return response.status, await response.content.read()

        yield SimpleNamespace(url=url, pool=pool, post=post, heads=heads, bodies=bodies, connections=connections)


def test_a_request_arrives_whole_and_its_connection_is_used_again(run):
    async def scenario():
        async with provider(OK + b"set-cookie: who=ann\r\ncontent-length: 2\r\n\r\nhi", HELLO) as server:
            assert await server.post({"Content-Type": "application/json", "x-title": "Café"}) == (200, b"hi")
            assert await server.post(body=(body := bytes(range(256)) * 40_000)) == (200, b"hello")
        assert (len(server.connections), server.bodies) == (1, [b"{}", body])
        start, *lines = server.heads[0].decode().strip().split("\r\n")
        assert start == "POST /v1/a%2Fb?q=1 HTTP/1.1"
        assert {f"host: 127.0.0.1:{server.url.port}", "x-title: Café", "content-length: 2"} <= set(lines)
        assert [line for line in lines if line.lower().startswith("content-type")] == ["content-type: application/json"]
        assert b"cookie" not in server.heads[1].lower()

    run(scenario())


@pytest.mark.parametrize(
    "answer",
    [
        OK + b"transfer-encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n",
        OK + b"content-encoding: gzip\r\ncontent-length: %d\r\n\r\n%s" % (len(PACKED), PACKED),
        OK + b"connection: close\r\n\r\nhello",
        b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n" + HELLO,
    ],
    ids=["chunked", "gzip", "until closed", "after interim answers"],
)
def test_every_way_to_frame_an_answer(run, answer):
    async def scenario():
        async with provider(answer, hangs_up=True) as server:
            return await server.post()

    assert run(scenario()) == (200, b"hello")


def test_a_redirect_is_not_followed(run):
    async def scenario():
        async with provider(b"HTTP/1.1 307 Moved\r\nlocation: /v2\r\ncontent-length: 0\r\n\r\n", HELLO) as server:
            return await server.post(), len(server.heads)

    assert run(scenario()) == ((307, b""), 1)


@pytest.mark.parametrize(
    ("answer", "passing"),
    [(b"", True), (OK + b"content-length: 9\r\n\r\nhel", True), (b"SSH-2.0\r\n\r\n", False)],
    ids=["silence", "cut short", "not HTTP"],
)
def test_an_answer_that_breaks_is_the_providers_failure(run, answer, passing):
    async def scenario():
        async with provider(answer, hangs_up=True) as server:
            with pytest.raises(TROUBLE) as raised:
                await server.post()
        return failure_of(raised.value, "")

    failure = run(scenario())
    assert (failure.kind, failure.passing) == ("broken", passing)


@pytest.mark.parametrize("first", [b"", OK + b"content-length: 9\r\n\r\nhel"], ids=["no answer", "half an answer"])
def test_the_rest_of_an_abandoned_answer_reaches_no_other_request(run, first):
    async def scenario():
        async with provider(first, HELLO) as server:
            abandoned = asyncio.create_task(server.post())
            while not server.bodies:
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.02)
            abandoned.cancel()
            await asyncio.wait([abandoned])
            return await server.post(), len(server.connections)

    assert run(scenario()) == ((200, b"hello"), 2)


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "TLS"])
@pytest.mark.parametrize(
    "said", [b"HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n", b""], ids=["refused", "silent"]
)
def test_a_request_that_is_never_read_frees_its_socket(run, tls, secure, said):
    async def scenario():
        begun = asyncio.Event()

        async def ignore(reader, writer):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(said)
            begun.set()
            await asyncio.Event().wait()

        async def post():
            with await Post(pool).send(url, None, {}, bytes(30 << 20)) as response:
                return response.status

        async with (
            listening(ignore, tls.server if secure else None) as (url, writers),
            aiohttp.TCPConnector(ssl=tls.client) as pool,
        ):
            posting = asyncio.create_task(post())
            await begun.wait()
            own_end = writers[0].get_extra_info("peername")
            if said:
                assert await posting == 413
            else:
                posting.cancel()
            async with asyncio.timeout(10):
                while any(each.laddr == own_end for each in psutil.Process().net_connections("tcp")):
                    await asyncio.sleep(0.01)

    run(scenario())


@pytest.mark.parametrize(
    "stray", [TIMED_OUT, OK + b"content-length: 3\r\n\r\nold", OK + b"content-length: 9\r\n\r\nol"]
)
def test_what_is_written_to_an_idle_connection_answers_no_request(run, stray):
    async def scenario():
        async with provider(HELLO, HELLO, HELLO) as server:
            await server.post()
            server.connections[0].write(stray)
            await asyncio.sleep(0.1)
            return [await server.post() for _ in range(2)], len(server.bodies), len(server.connections)

    assert run(scenario()) == ([(200, b"hello")] * 2, 3, 2)


def test_an_answer_that_follows_an_error_reaches_no_other_request(run):
    """The server gave up on the idle connection just as the request came, and then served it after all."""

    async def scenario():
        async with provider(TIMED_OUT, HELLO) as server:
            assert await server.post() == (408, b"")
            server.connections[0].write(OK + b"content-length: 4\r\n\r\nlate")
            return await server.post()

    assert run(scenario()) == (200, b"hello")


def test_a_malformed_chunk_ends_the_answer_at_once(run):
    async def scenario():
        async with provider(OK + b"transfer-encoding: chunked\r\n\r\n2\r\nhe\r\n") as server:
            with await Post(server.pool).send(server.url, None, {}, b"{}") as response:
                assert await response.content.readexactly(2) == b"he"
                server.connections[0].write(b"ZZZ\r\n")
                with pytest.raises(TROUBLE) as raised:
                    await response.content.read()
        return failure_of(raised.value, "").kind

    assert run(scenario()) == "broken"


def test_a_switch_of_protocols_is_not_waited_out(run):
    async def scenario():
        async with provider(b"HTTP/1.1 101 Switching\r\nconnection: upgrade\r\nupgrade: h2c\r\n\r\n") as server:
            return await server.post()

    assert run(scenario()) == (101, b"")


def test_a_request_that_could_not_leave_is_not_taken_for_sent(run, tls):
    async def scenario():
        async with provider(HELLO, context=tls.server) as untrusted:
            for url in (untrusted.url, URL(f"http://127.0.0.1:{free_port()}/")):
                request = Post(untrusted.pool)
                with pytest.raises(TROUBLE) as raised:
                    await request.send(url, None, {}, b"{}")
                assert (request.sent, failure_of(raised.value, "").kind) == (False, "unreachable")
        assert not untrusted.heads

    run(scenario())


@pytest.mark.parametrize("value", ["a\r\nx-more: 1", "a\nb", "a\0"])
def test_a_header_cannot_hold_another(run, value):
    async def scenario():
        async with provider(HELLO) as server:
            with pytest.raises(ValueError, match="control character"):
                await server.post({"x-title": value})
        assert not server.connections

    run(scenario())


def test_tls_through_a_proxy_that_sees_only_its_own_password(run, tls):
    asked = []

    async def pipe(reader, writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        asked.append(head := await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(re.search(rb":(\d+) ", head)[1]))
        writer.write(OK + b"\r\n")
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async def scenario():
        secure = provider(HELLO, HELLO, context=tls.server, trust=tls.client)
        async with listening(tunnel) as (url, _), secure as server:
            proxy = URL(f"http://ann:secret@127.0.0.1:{url.port}")
            for _ in range(2):
                assert await server.post({"authorization": "Bearer sk-1"}, proxy=proxy) == (200, b"hello")
        return server.heads

    heads, password = run(scenario()), base64.b64encode(b"ann:secret")
    (opening,) = asked
    assert (password in opening, b"sk-1" in opening) == (True, False)
    assert [(password in head, b"sk-1" in head) for head in heads] == [(False, True)] * 2
