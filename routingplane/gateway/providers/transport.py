"""HTTP to providers."""

import asyncio
from contextlib import suppress
from functools import cache

import aiohttp

from routingplane.gateway.protocols import BadAnswer, Outgoing
from routingplane.gateway.providers.connections import Post, Response
from routingplane.gateway.providers.credentials import Signer
from routingplane.gateway.providers.endpoints import Endpoint
from routingplane.gateway.providers.failures import Failure, classify, judge

MAX_ANSWER = 256 << 20
TROUBLE = (Failure, BadAnswer, aiohttp.ClientError, aiohttp.http.HttpProcessingError, TimeoutError)
_MAX_ERROR = 1 << 20
_LINGER_SECONDS = 0.05
_HEADERS = {"content-type": "application/json", "user-agent": "routingplane"}


def open_pool() -> aiohttp.BaseConnector:
    return aiohttp.TCPConnector(limit=0)


@cache
def shared_pool() -> aiohttp.BaseConnector:
    """The connections of a web process's event loop."""
    return open_pool()


async def close_shared_pool() -> None:
    await shared_pool().close()


class Link:
    """Sends the requests of one try to one endpoint. `reached` means that the provider may have got one."""

    __slots__ = ("_endpoint", "_headers", "_post", "_signer")

    def __init__(
        self, pool: aiohttp.BaseConnector, endpoint: Endpoint, signer: Signer, headers: dict[str, str]
    ) -> None:
        self._post, self._endpoint, self._signer, self._headers = Post(pool), endpoint, signer, headers

    @property
    def reached(self) -> bool:
        return self._post.sent

    @property
    def secret(self) -> str:
        return self._signer.secret

    async def post(self, outgoing: Outgoing) -> Response:
        """The start of a successful answer, to be used in `with`. Raises Failure for any other answer."""
        url = self._endpoint.url(outgoing.path)
        headers = self._signer.sign(url, _HEADERS | self._headers | outgoing.headers, outgoing.body)
        response = await self._post.send(url, self._endpoint.proxy, headers, outgoing.body)
        if response.status < 300:
            return response
        with response:
            raise classify(response.status, await _read(response, _MAX_ERROR), response.headers, self.secret)


async def _read(response: Response, limit: int) -> bytes:
    """Stops soon after `limit` bytes."""
    parts = []
    while limit >= 0 and (part := await response.content.readany()):
        parts.append(part)
        limit -= len(part)
    return b"".join(parts)


async def read_answer(response: Response) -> bytes:
    if len(data := await _read(response, MAX_ANSWER)) > MAX_ANSWER:
        raise Failure("broken", cause=f"the provider's answer is larger than the limit of {MAX_ANSWER >> 20} MiB")
    return data


async def finish_reading(response: Response) -> None:
    """A connection is used again only if it was read to its end, which closely follows a stream's last event."""
    if not response.content.is_eof():
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(_LINGER_SECONDS):
                await response.content.wait_eof()


def failure_of(error: Exception, secret: str) -> Failure:
    """`error` is one of TROUBLE."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, BadAnswer):
        return Failure("broken") if error.error is None else judge(200, error.error, {}, secret)
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError | aiohttp.ClientHttpProxyError):
        return Failure("unreachable", passing=isinstance(error.__cause__, ConnectionResetError))
    if isinstance(error, TimeoutError):
        return Failure("timeout")
    return Failure("broken", passing=isinstance(error, aiohttp.ClientConnectionError | aiohttp.ClientPayloadError))
