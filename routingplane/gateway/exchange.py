"""One HTTP request and its answer, over bare ASGI."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any

from routingplane.core.errors import Unavailable
from routingplane.core.http import Gone, Receive, Scope, Send, linger, read_body

Header = tuple[bytes, bytes]

_JSON = (b"content-type", b"application/json")
_EVENTS = (
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    # nginx would otherwise hold chunks back.
    (b"x-accel-buffering", b"no"),
)


class Exchange:
    __slots__ = (
        "_cut_off",
        "_deadline",
        "_read",
        "_receive",
        "_scope",
        "_send",
        "_watcher",
        "gone",
        "headers",
        "reply_headers",
        "started",
    )

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.reply_headers: dict[bytes, bytes] = {}
        self.started = self.gone = self._read = self._cut_off = False
        self._scope, self._receive, self._send = scope, receive, send
        self._watcher: asyncio.Task[None] | None = None
        self._deadline: asyncio.Timeout | None = None

    async def read(self, limit: int) -> bytes:
        body = await read_body(self._scope, self._receive, limit)
        self._read = True
        return body

    @asynccontextmanager
    async def patience(self, seconds: float) -> AsyncIterator[None]:
        """Raises TimeoutError after `seconds`, Gone as soon as the client leaves, and Unavailable on `cut_off`.

        Those interrupt nothing outside such a block, so they never cut into a hold or a settlement.
        """
        self.check_wanted()
        self._watcher = self._watcher or asyncio.create_task(self._watch())
        try:
            async with asyncio.timeout(seconds) as self._deadline:
                yield
        except TimeoutError:
            self.check_wanted()
            raise
        finally:
            self._deadline = None

    def check_wanted(self) -> None:
        if self.gone:
            raise Gone
        if self._cut_off:
            raise Unavailable("The server is stopping, and could not wait for this call. Try again.", retry_after=1)

    def cut_off(self) -> None:
        self.extend(0)
        self._cut_off = True

    def extend(self, seconds: float) -> None:
        """Start the clock of the enclosing `patience` afresh."""
        if self._deadline and not (self.gone or self._cut_off or self._deadline.expired()):
            self._deadline.reschedule(asyncio.get_running_loop().time() + seconds)

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.extend(0)
        self.gone = True

    def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()

    async def answer(self, status: int, body: bytes) -> None:
        if not self._read:
            await self._start(status, (_JSON,))
            await linger(self._receive, self._send, body)
            return
        await self._start(status, (_JSON, (b"content-length", b"%d" % len(body))))
        await self._emit({"type": "http.response.body", "body": body})

    async def stream(self, events: bytes, *, last: bool = False) -> None:
        if not self.started:
            await self._start(200, _EVENTS)
        await self._emit({"type": "http.response.body", "body": events, "more_body": not last})

    async def _start(self, status: int, headers: Iterable[Header]) -> None:
        self.started = True
        await self._emit(
            {"type": "http.response.start", "status": status, "headers": [*headers, *self.reply_headers.items()]}
        )

    async def _emit(self, message: dict[str, Any]) -> None:
        try:
            await self._send(message)
        except OSError:
            self.gone = True
            raise Gone from None
