"""ASGI bodies in and out, for the API and the gateway alike."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from contextlib import suppress
from typing import Any

import msgspec

from routingplane.core.errors import Refusal, TooLarge

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send = Callable[[MutableMapping[str, Any]], Awaitable[None]]
MIB = 2**20
LINGER_SECONDS = 10
SILENCE_SECONDS = 0.5


class Gone(Exception):
    """The client left before its request was whole."""


async def read_body(scope: Scope, receive: Receive, limit: int) -> bytes:
    """Read on the event loop, so that a slow client holds no thread. A chunked body is counted as it comes."""
    declared = next((value for name, value in scope["headers"] if name == b"content-length"), b"0")
    parts, size = [], int(declared)
    more, received = True, 0
    while more and max(size, received) <= limit:
        message = await receive()
        if message["type"] != "http.request":
            raise Gone
        parts.append(message.get("body", b""))
        more, received = message.get("more_body", False), received + len(parts[-1])
    if max(size, received) > limit:
        parts.clear()
        raise TooLarge(f"The body is larger than the limit of {limit // MIB} MiB.")
    return b"".join(parts)


async def respond(send: Send, status: int, headers: Iterable[tuple[bytes, bytes]], body: bytes) -> None:
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def refuse_unread(receive: Receive, send: Send, refusal: Refusal) -> None:
    headers = [(b"content-type", b"application/json")]
    await send({"type": "http.response.start", "status": refusal.status, "headers": headers})
    await linger(receive, send, msgspec.json.encode(refusal.body()))


async def linger(receive: Receive, send: Send, body: bytes) -> None:
    """Send an answer's body, and discard the rest of the request before ending it. It must have no declared length.

    The server hangs up as the answer ends, and a client that is still sending would see only a broken pipe.
    """
    with suppress(OSError):
        await send({"type": "http.response.body", "body": body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(LINGER_SECONDS):
                while (await asyncio.wait_for(receive(), SILENCE_SECONDS)).get("more_body"):
                    pass
        await send({"type": "http.response.body", "body": b""})
