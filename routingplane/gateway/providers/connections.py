"""POST requests over aiohttp's connections, without its ClientSession.

A session's cookies, redirects, tracing and upload task are of no use here, and took an eighth of a web process's time.
aiohttp still finds hosts, speaks TLS, tunnels through proxies, keeps the pool and parses the answers. This is the only
module that uses parts of it which its manual does not describe, so pyproject.toml holds it to one minor version.

No cookie is kept, so none passes from one project's request to another's. No redirect is followed, since that could
carry the key and the prompt to a host that no operator chose.
"""

import asyncio
import re
from functools import lru_cache
from typing import Self

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import RawResponseMessage
from yarl import URL

CONNECT_SECONDS = 5
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class Response:
    """The start of an answer, for `with`. Its connection is used again only if the answer has arrived whole by then."""

    __slots__ = ("connection", "content", "headers", "status")

    def __init__(self, connection: Connection, start: RawResponseMessage, content: aiohttp.StreamReader) -> None:
        self.connection, self.status, self.headers, self.content = connection, start.code, start.headers, content

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        _stop_writing(self.connection)
        self.connection.release()


class Post:
    """One request. `sent` means that the server may have got it."""

    __slots__ = ("_pool", "sent")

    def __init__(self, pool: aiohttp.BaseConnector) -> None:
        self._pool, self.sent = pool, False

    async def send(self, url: URL, proxy: str | None, headers: dict[str, str], body: bytes) -> Response:
        target, start, usual_headers = _target(url, proxy)
        head = _head(start, usual_headers, headers, len(body))
        try:
            connection = await self._pool.connect(target, [], _TIMEOUT)
        except TimeoutError as error:
            raise aiohttp.ConnectionTimeoutError from error
        try:
            # The requests of one turn of the loop leave together, which wakes the other end less often.
            await asyncio.sleep(0)
            reader, transport = connection.protocol, connection.transport
            if reader is None or transport is None or transport.is_closing():
                raise aiohttp.ServerDisconnectedError
            reader.set_response_params(read_until_eof=True)
            self.sent = True
            transport.writelines((head, body))
            while True:
                message, content = await reader.read()
                if message.code >= 200:
                    return Response(connection, message, content)
        except BaseException:
            _stop_writing(connection)
            connection.close()
            raise


def _stop_writing(connection: Connection) -> None:
    """Closing would wait for the rest of the request to leave, and the server may never read it."""
    if (transport := connection.transport) and transport.get_write_buffer_size():
        transport.abort()


@lru_cache(maxsize=4096)
def _target(url: URL, proxy: str | None) -> tuple[aiohttp.ClientRequest, str, dict[str, str]]:
    """What the pool needs to find a connection, the request's first line, and the headers that aiohttp would add."""
    request = aiohttp.ClientRequest("POST", url, proxy=URL(proxy) if proxy else None)
    headers = {name.lower(): value for name, value in request.headers.items()}
    return request, f"POST {url.raw_path_qs} HTTP/1.1", headers


def _head(start: str, usual: dict[str, str], given: dict[str, str], length: int) -> bytes:
    headers = usual | {name.lower(): value for name, value in given.items()}
    headers["content-length"] = str(length)
    lines = [start, *map(": ".join, headers.items()), "", ""]
    if _CONTROL.search("".join(lines)):
        raise ValueError("A request's address or headers hold a control character.")
    return "\r\n".join(lines).encode()
