"""ASGI bodies in and out, for all three applications, within limits of size, time and memory."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from contextlib import suppress
from typing import Any

import msgspec
from django.conf import settings

from routingplane.core.deadlines import Deadline
from routingplane.core.errors import Refusal, TooLarge, Unavailable

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send = Callable[[MutableMapping[str, Any]], Awaitable[None]]
MIB = 2**20
LINGER_SECONDS = 10
SILENCE_SECONDS = 0.5
SLOWEST_BYTES_PER_SECOND = 16 * 1024
# A body this small takes no more memory than its connection does, and is never refused for want of it.
UNCOUNTED_BYTES = 16 * 1024
# Larger bodies may fill only three quarters of the memory, so that uploads cannot stop ordinary requests.
ORDINARY_BYTES = MIB // 2

_COUNTED = "routingplane.body_bytes"
_bytes_in_flight = 0


class Gone(Exception):
    """The client left before its request was whole."""


class TooSlow(Refusal):
    status, code = 408, "request_timeout"


async def read_body(scope: Scope, receive: Receive, limit: int) -> bytes:
    """Reads on the event loop, so that a slow client holds no thread. Raises `Gone`, or a `Refusal` to send back."""
    declared = int(header(scope, b"content-length") or 0)
    if declared > limit:
        raise _too_large(limit)
    parts, received, more = list[bytes](), 0, True
    started, patience = time.monotonic(), settings.CLIENT_SECONDS
    try:
        with Deadline(patience) as deadline:
            while more:
                message = await receive()
                if message["type"] != "http.request":
                    raise Gone
                parts.append(message.get("body", b""))
                received += len(parts[-1])
                # The server would take another turn of the loop to say that a body of the declared length has ended.
                more = message.get("more_body", False) and not 0 < declared == received
                if received > limit:
                    raise _too_large(limit)
                if received > UNCOUNTED_BYTES:
                    _count(scope, received, max(received, declared))
                if more:
                    behind = time.monotonic() - started - received / SLOWEST_BYTES_PER_SECOND
                    deadline.restart(patience - max(0, behind))
        return b"".join(parts)
    except TimeoutError:
        raise TooSlow(
            f"The body came too slowly. It may pause for {patience} s, "
            f"and must average {SLOWEST_BYTES_PER_SECOND // 1024} KiB a second after that."
        ) from None
    finally:
        # A refusal's traceback would keep the parts alive while the rest of the body is discarded.
        parts.clear()


def _too_large(limit: int) -> TooLarge:
    return TooLarge(f"The body is larger than the limit of {limit // MIB} MiB.")


def _count(scope: Scope, received: int, size: int) -> None:
    global _bytes_in_flight
    forget_body(scope)
    room = settings.BODY_MEMORY_MIB * MIB * (0.75 if size > ORDINARY_BYTES else 1)
    # One body alone is always taken, whatever the setting.
    if _bytes_in_flight and _bytes_in_flight + size > room:
        raise Unavailable("The server is holding too many large requests. Try again shortly.", retry_after=1)
    _bytes_in_flight += received
    scope[_COUNTED] = received


def forget_body(scope: Scope) -> None:
    """The body no longer counts against the memory for bodies. This happens by itself when the request ends."""
    global _bytes_in_flight
    _bytes_in_flight -= scope.pop(_COUNTED, 0)


def header(scope: Scope, name: bytes) -> bytes | None:
    """`name` is in lower case."""
    for each, value in scope["headers"]:
        if each == name:
            return value
    return None


async def respond(send: Send, status: int, headers: Iterable[tuple[bytes, bytes]], body: bytes) -> None:
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def refuse_unread(receive: Receive, send: Send, refusal: Refusal) -> None:
    headers = [(b"content-type", b"application/json")]
    if refusal.retry_after:
        headers.append((b"retry-after", b"%d" % refusal.retry_after))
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
