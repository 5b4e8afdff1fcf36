"""One HTTP request and its answer, over bare ASGI."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self

from routingplane.core.deadlines import Deadline
from routingplane.core.errors import Unavailable
from routingplane.core.http import MIB, Gone, Receive, Scope, Send, linger, read_body

Header = tuple[bytes, bytes]
MAX_BODY = 32 * MIB

_JSON = (b"content-type", b"application/json")
_UNBUFFERED = (
    (b"cache-control", b"no-cache"),
    # nginx would otherwise hold chunks back.
    (b"x-accel-buffering", b"no"),
)


class Exchange:
    """`door` is the protocol that the caller speaks.

    `fail` is set once a provider's stream has reached its first content, and writes the events that end that stream
    with an error.
    """

    stream_type = b"text/event-stream; charset=utf-8"

    def __init__(self, scope: Scope, receive: Receive, send: Send, door: str = "chat") -> None:
        self.door = door
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.reply_headers: dict[bytes, bytes] = {}
        self.fail: Callable[[int, str, str], bytes] | None = None
        self.started = self.gone = self._read = self._cut_off = False
        self._scope, self._receive, self._send = scope, receive, send
        self._watcher: asyncio.Future[Any] | None = None
        self._deadline: Deadline | None = None
        self._idle = True
        self._sending = False
        self._timer: asyncio.TimerHandle | None = None
        self._ping: asyncio.Task[None] | None = None

    def header(self, name: bytes) -> str | None:
        return None if (value := self.headers.get(name)) is None else value.decode("latin-1")

    def list_dropped(self, names: tuple[str, ...]) -> None:
        if names:
            self.reply_headers[b"x-routing-dropped"] = ", ".join(names).encode()
        else:
            self.reply_headers.pop(b"x-routing-dropped", None)

    async def read(self) -> bytes:
        body = await read_body(self._scope, self._receive, MAX_BODY)
        self._read = True
        return body

    def patience(self, seconds: float | None) -> Self:
        """For `with`. Raises TimeoutError after `seconds`, Gone when the client leaves, and Unavailable on `cut_off`.

        Those interrupt nothing outside such a block, so they never cut into a hold or a settlement.
        """
        self.check_wanted()
        # Listening for the client takes two trips to the server's threads, which the provider need not wait for.
        self._deadline = Deadline(seconds, on_first_tick=None if self._watcher else self._watch)
        return self

    def __enter__(self) -> None:
        assert self._deadline
        self._deadline.__enter__()

    def __exit__(self, *raised: Any) -> None:
        assert self._deadline
        deadline, self._deadline = self._deadline, None
        try:
            deadline.__exit__(*raised)
        except TimeoutError:
            self.check_wanted()
            raise

    def check_wanted(self) -> None:
        if self.gone:
            raise Gone
        if self._cut_off:
            raise Unavailable("The server is stopping, and could not wait for this call. Try again.", retry_after=1)

    def cut_off(self) -> None:
        self._cut_off = True
        self._interrupt()

    def extend(self, seconds: float) -> None:
        """Start the clock of the enclosing `patience` afresh."""
        if self._deadline:
            self._deadline.restart(seconds)

    def _interrupt(self) -> None:
        if self._deadline:
            self._deadline.expire()

    def _watch(self) -> None:
        self._watcher = asyncio.ensure_future(self._receive())
        self._watcher.add_done_callback(self._hear)

    def _hear(self, received: asyncio.Future[Any]) -> None:
        if not self._watcher or received.cancelled():
            return
        if received.result()["type"] == "http.disconnect":
            self.gone = True
            self._interrupt()
        else:
            self._watch()

    def keep_alive(self, event: bytes, seconds: float) -> None:
        """Send `event` after every interval of `seconds` in which nothing else was sent. The first opens the stream."""
        self._idle = True
        self._timer = asyncio.get_running_loop().call_later(seconds, self._tick, event, seconds)

    def _tick(self, event: bytes, seconds: float) -> None:
        if self._idle and not self._sending:
            self._sending = True
            opening, self.started = not self.started, True
            self._ping = asyncio.create_task(self._send_keep_alive(event, opening))
        self.keep_alive(event, seconds)

    async def _send_keep_alive(self, event: bytes, opening: bool) -> None:
        with suppress(Gone):
            if opening:
                # A failover may still change the item.
                self.reply_headers.pop(b"x-routing-item", None)
                await self._start_stream()
            await self._emit({"type": "http.response.body", "body": event, "more_body": True})
        self._sending, self._ping = False, None

    def close(self) -> None:
        for pending in (self._watcher, self._timer, self._ping):
            if pending:
                pending.cancel()
        self._watcher = self._timer = self._ping = None

    async def answer(self, status: int, body: bytes) -> None:
        self._sending = True
        if not self._read:
            await self._start(status, (_JSON,))
            await linger(self._receive, self._send, body)
            return
        await self._start(status, (_JSON, (b"content-length", b"%d" % len(body))))
        await self._emit({"type": "http.response.body", "body": body})

    async def stream(self, events: bytes, *, last: bool = False) -> None:
        if self._ping:
            await asyncio.shield(self._ping)
        self._sending, self._idle = True, False
        if not self.started:
            await self._start_stream()
        await self._emit({"type": "http.response.body", "body": events, "more_body": not last})
        self._sending = last

    async def _start_stream(self) -> None:
        await self._start(200, ((b"content-type", self.stream_type), *_UNBUFFERED))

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
