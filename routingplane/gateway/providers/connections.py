"""POST requests over aiohttp's connections, without its ClientSession.

A session's cookies, redirects, tracing and upload task are of no use here, and slow every call.
aiohttp still finds hosts, speaks TLS, tunnels through proxies, keeps the pool and parses the answers. This is the only
module that uses parts of it which its manual does not describe, so pyproject.toml holds it to one minor version.

No cookie is kept, so none passes from one project's request to another's. No redirect is followed, since that could
carry the key and the prompt to a host that no operator chose.
"""

import asyncio
import re
from functools import lru_cache
from http import HTTPStatus
from typing import Self
from weakref import WeakSet

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, RawResponseMessage
from yarl import URL

CONNECT_SECONDS = 5
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_used: WeakSet[ResponseHandler] = WeakSet()


class Response:
    """The start of an answer, for `with`.

    Its connection is used again only after a whole and successful answer. An error may have been sent before the
    request was read, or for no request at all, and the next caller would then get this one's answer.
    """

    __slots__ = ("_reader", "connection", "content", "headers", "status")

    def __init__(
        self, connection: Connection, reader: ResponseHandler, start: RawResponseMessage, content: aiohttp.StreamReader
    ) -> None:
        self.connection, self._reader, self.content = connection, reader, content
        self.status, self.headers = start.code, start.headers

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    def __enter__(self) -> Self:
        if not self.content.is_eof() and (closed := self._reader.closed):
            closed.add_done_callback(self._pass_on_error)
        return self

    def __exit__(self, *raised: object) -> None:
        if closed := self._reader.closed:
            closed.remove_done_callback(self._pass_on_error)
        unsent = (transport := self.connection.transport) and transport.get_write_buffer_size()
        if 200 <= self.status < 300 and self.content.is_eof() and not unsent:
            self.connection.release()
        else:
            _drop(self.connection)

    def _pass_on_error(self, _: object) -> None:
        """aiohttp hangs up on a malformed chunk, but leaves whoever reads the body waiting."""
        if isinstance(error := self._reader.exception(), HttpProcessingError) and not self.content.is_eof():
            self.content.set_exception(error)


class Post:
    """Sends requests. `sent` means that a server may have got one of them."""

    __slots__ = ("_pool", "sent")

    def __init__(self, pool: aiohttp.BaseConnector) -> None:
        self._pool, self.sent = pool, False

    async def send(self, url: URL, proxy: URL | None, headers: dict[str, str], body: bytes) -> Response:
        target, start, usual_headers = _target(url, proxy)
        head = _head(start, usual_headers, headers, len(body))
        while True:
            try:
                connection = await self._pool.connect(target, [], _TIMEOUT)
            except TimeoutError as error:
                raise aiohttp.ConnectionTimeoutError from error
            try:
                if response := await self._send_over(connection, head, body):
                    return response
            except BaseException:
                _drop(connection)
                raise
            _drop(connection)

    async def _send_over(self, connection: Connection, head: bytes, body: bytes) -> Response | None:
        """None if the server has closed the connection, or written to it, while it was idle."""
        # The requests of one turn of the loop leave together, which wakes the other end less often.
        await asyncio.sleep(0)
        reader, transport = connection.protocol, connection.transport
        assert reader is not None
        if transport is None or transport.is_closing() or reader.should_close:
            if reader in _used:
                return None
            raise aiohttp.ServerDisconnectedError
        if reader not in _used and (closed := reader.closed):
            _used.add(reader)
            # asyncio would log a reset that nobody has asked about.
            closed.add_done_callback(lambda done: done.cancelled() or done.exception())
        reader.set_response_params(read_until_eof=True)
        self.sent = True
        transport.writelines((head, body))
        while True:
            start, content = await reader.read()
            if start.code >= 200 or start.code == HTTPStatus.SWITCHING_PROTOCOLS:
                return Response(connection, reader, start, content)


def _drop(connection: Connection) -> None:
    """Closing alone would wait for the rest of the request to leave, and the server may never read it."""
    if transport := connection.transport:
        transport.abort()
    connection.close()


@lru_cache(maxsize=4096)
def _target(url: URL, proxy: URL | None) -> tuple[aiohttp.ClientRequest, str, dict[str, str]]:
    """What the pool needs to find a connection, the request's first line, and the headers that aiohttp would add."""
    request = aiohttp.ClientRequest("POST", url, proxy=proxy)
    headers = {name.lower(): value for name, value in request.headers.items()}
    return request, f"POST {url.raw_path_qs} HTTP/1.1", headers


def _head(start: str, usual: dict[str, str], given: dict[str, str], length: int) -> bytes:
    headers = usual | {name.lower(): value for name, value in given.items()}
    headers["content-length"] = str(length)
    lines = [start, *map(": ".join, headers.items()), "", ""]
    if _CONTROL.search("".join(lines)):
        raise ValueError("A request's address or headers hold a control character.")
    return "\r\n".join(lines).encode()
