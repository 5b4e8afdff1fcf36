"""Relays fast streams in turns while a process has many of them.

Waking for a chunk and sending it on costs several times as much as translating it. So the chunks of such streams gather
in their sockets until a common turn, and are then read and sent on together.
"""

import asyncio
import time
from typing import Self

import aiohttp
from django.conf import settings

# A stream is fast once it has run this long, for as long as it averages PIECES_A_TURN. A slower one would save nothing.
WARM_UP_SECONDS = 0.25
PIECES_A_TURN = 1.5
MANY_STREAMS = 8

_fast: set["Pace"] = set()
_paused: dict["Pace", asyncio.Transport] = {}


class Pace:
    """One stream's part in the turns, for `with`."""

    __slots__ = ("_began", "_response", "_turn_seconds")

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response, self._began, self._turn_seconds = response, 0.0, settings.GATEWAY_GATHER_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        _fast.discard(self)
        if transport := _paused.pop(self, None):
            _resume(transport)

    def relayed(self, pieces: int) -> None:
        """Call after sending content on. `pieces` is how many the stream has had."""
        now = time.monotonic()
        self._began = self._began or now
        if WARM_UP_SECONDS <= now - self._began <= pieces / PIECES_A_TURN * self._turn_seconds:
            _fast.add(self)
            if len(_fast) >= MANY_STREAMS:
                self._pause()
        else:
            _fast.discard(self)

    def _pause(self) -> None:
        connection = self._response.connection
        transport = connection.transport if connection else None
        # Otherwise the answer has ended, or so much of it waits that aiohttp has stopped reading.
        if transport and transport.is_reading():
            transport.pause_reading()
            if not _paused:
                asyncio.get_running_loop().call_later(self._turn_seconds, _take_turn)
            _paused[self] = transport


def _take_turn() -> None:
    while _paused:
        _resume(_paused.popitem()[1])


def _resume(transport: asyncio.Transport) -> None:
    if not transport.is_closing():
        transport.resume_reading()
