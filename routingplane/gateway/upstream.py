"""One try at one provider."""

import asyncio
from contextlib import suppress

import aiohttp

from routingplane.gateway.dialects import Endpoint
from routingplane.gateway.exchange import Exchange
from routingplane.gateway.failures import Failure, classify
from routingplane.gateway.replies import Reply

CONNECT_SECONDS = 5
MAX_ANSWER = 64 << 20
TROUBLE = (Failure, aiohttp.ClientError, aiohttp.http.HttpProcessingError, TimeoutError)
_MAX_ERROR = 1 << 20
_LINGER_SECONDS = 0.05


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        # A cookie set for one project's request must not be sent with another's.
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
    )


def post(
    session: aiohttp.ClientSession, endpoint: Endpoint, secret: str, body: bytes
) -> "aiohttp.client._RequestContextManager":
    # A redirect could carry the key and the prompt to a host that no operator chose.
    return session.post(
        endpoint.url, data=body, headers=endpoint.headers(secret), proxy=endpoint.proxy, allow_redirects=False
    )


async def read_answer(response: aiohttp.ClientResponse, secret: str) -> bytes:
    """The body of a success; raises Failure for any other."""
    failed = response.status >= 300
    parts, room = [], _MAX_ERROR if failed else MAX_ANSWER
    while room >= 0 and (part := await response.content.readany()):
        parts.append(part)
        room -= len(part)
    if failed:
        raise classify(response.status, b"".join(parts), response.headers, secret)
    if room < 0:
        raise Failure("broken")
    return b"".join(parts)


def failure_of(error: Exception) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return Failure("unreachable")
    return Failure("timeout" if isinstance(error, TimeoutError) else "broken")


async def relay(
    response: aiohttp.ClientResponse, reply: Reply, exchange: Exchange, choices: int, silence: float
) -> None:
    """Send each event on as it comes, up to but not including `[DONE]`."""
    while not reply.done:
        received = await response.content.readany()
        events: list[bytes] = []
        try:
            reply.relay(received, events)
        except Failure:
            # If nothing has been sent yet, sending nothing keeps failover possible.
            if events and exchange.started:
                await exchange.stream(b"".join(events))
            raise
        if events:
            exchange.extend(silence)
            await exchange.stream(b"".join(events))
        if not received:
            break
    if not reply.begun or not (reply.done or reply.finished(choices)):
        raise Failure("broken")
    # A connection is used again only if it was read to its end, which follows `[DONE]` closely.
    if not response.content.is_eof():
        with suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(_LINGER_SECONDS):
                await response.content.wait_eof()
