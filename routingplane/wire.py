"""ASGI bodies in and out, for the API and the gateway alike."""

from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any

import msgspec

from rules.errors import Refusal, TooLarge

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send = Callable[[MutableMapping[str, Any]], Awaitable[None]]
MIB = 2**20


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


async def refuse(send: Send, refusal: Refusal) -> None:
    await respond(send, refusal.status, [(b"content-type", b"application/json")], msgspec.json.encode(refusal.body()))
