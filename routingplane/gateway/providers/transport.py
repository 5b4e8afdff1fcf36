"""HTTP to providers."""

import asyncio
from contextlib import suppress
from functools import cache

import aiohttp
from aiohttp.abc import AbstractStreamWriter

from routingplane.gateway.protocols import BadAnswer, Outgoing
from routingplane.gateway.providers.credentials import Signer
from routingplane.gateway.providers.endpoints import Endpoint
from routingplane.gateway.providers.failures import Failure, classify, judge

CONNECT_SECONDS = 5
MAX_ANSWER = 256 << 20
TROUBLE = (Failure, BadAnswer, aiohttp.ClientError, aiohttp.http.HttpProcessingError, TimeoutError)
_MAX_ERROR = 1 << 20
_LINGER_SECONDS = 0.05
_HEADERS = {"content-type": "application/json", "user-agent": "routingplane"}


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        # A cookie set for one project's request must not be sent with another's.
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
    )


@cache
def shared_session() -> aiohttp.ClientSession:
    """The connections of a web process's event loop."""
    return open_session()


async def close_shared_session() -> None:
    await shared_session().close()


class _Body(aiohttp.BytesPayload):
    """A request's body, which notes that it has begun to leave."""

    sent = False

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        self.sent = True
        await super().write_with_length(writer, content_length)


class Link:
    """Sends the requests of one try to one endpoint. `reached` means that the provider may have got one."""

    __slots__ = ("_endpoint", "_headers", "_session", "_signer", "reached")

    def __init__(
        self, session: aiohttp.ClientSession, endpoint: Endpoint, signer: Signer, headers: dict[str, str]
    ) -> None:
        self._session, self._endpoint, self._signer, self._headers = session, endpoint, signer, headers
        self.reached = False

    @property
    def secret(self) -> str:
        return self._signer.secret

    async def post(self, outgoing: Outgoing) -> aiohttp.ClientResponse:
        """The start of a successful answer, to be used in `async with`. Raises Failure for any other answer."""
        url, body = self._endpoint.url(outgoing.path), _Body(outgoing.body)
        headers = self._signer.sign(url, _HEADERS | self._headers | outgoing.headers, outgoing.body)
        try:
            # A redirect could carry the key and the prompt to a host that no operator chose.
            response = await self._session.post(
                url, data=body, headers=headers, proxy=self._endpoint.proxy, allow_redirects=False
            )
        finally:
            self.reached |= body.sent
        if response.status < 300:
            return response
        async with response:
            raise classify(response.status, await _read(response, _MAX_ERROR), response.headers, self.secret)


async def _read(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """Stops soon after `limit` bytes."""
    parts = []
    while limit >= 0 and (part := await response.content.readany()):
        parts.append(part)
        limit -= len(part)
    return b"".join(parts)


async def read_answer(response: aiohttp.ClientResponse) -> bytes:
    if len(data := await _read(response, MAX_ANSWER)) > MAX_ANSWER:
        raise Failure("broken", cause=f"the provider's answer is larger than the limit of {MAX_ANSWER >> 20} MiB")
    return data


async def finish_reading(response: aiohttp.ClientResponse) -> None:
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
