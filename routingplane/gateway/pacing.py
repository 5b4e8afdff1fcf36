"""Relays fast streams in turns while a process has many of them.

Waking for a chunk and sending it on costs several times as much as translating it. So the chunks of such streams gather
in their sockets until a common turn, and are then read and sent on together.

The socket is told how many bytes are worth waking for, and still reports its end at once. Pausing the transport would
lose the last chunks of a TLS stream whose provider closes the connection meanwhile.
"""

import asyncio
import socket
import sys
import time
from contextlib import suppress
from typing import Self

from django.conf import settings

from routingplane.gateway.providers.connections import Response

# A stream is fast once it has run this long, for as long as it averages PIECES_A_TURN. A slower one would save nothing.
WARM_UP_SECONDS = 0.25
PIECES_A_TURN = 1.5
MANY_STREAMS = 8
ENOUGH_BYTES = 16 * 1024

_fast: set["Pace"] = set()
_gathering: dict["Pace", asyncio.Transport] = {}


class Pace:
    """One stream's part in the turns, for `with`."""

    __slots__ = ("_began", "_response", "_turn_seconds")

    def __init__(self, response: Response) -> None:
        self._response, self._began = response, 0.0
        # Other systems may not report the bytes that have gathered when the turn comes.
        self._turn_seconds = settings.GATEWAY_GATHER_SECONDS if sys.platform == "linux" else 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        _fast.discard(self)
        if transport := _gathering.pop(self, None):
            _wake_for(1, transport)

    def relayed(self, pieces: int) -> None:
        """Call after sending content on. `pieces` is how many the stream has had."""
        now = time.monotonic()
        self._began = self._began or now
        if WARM_UP_SECONDS <= now - self._began <= pieces / PIECES_A_TURN * self._turn_seconds:
            _fast.add(self)
            if len(_fast) >= MANY_STREAMS and self not in _gathering:
                self._gather()
        else:
            _fast.discard(self)

    def _gather(self) -> None:
        if transport := self._response.connection.transport:
            if not _gathering:
                asyncio.get_running_loop().call_later(self._turn_seconds, _take_turn)
            _gathering[self] = transport
            _wake_for(ENOUGH_BYTES, transport)


def _take_turn() -> None:
    while _gathering:
        _wake_for(1, _gathering.popitem()[1])


def _wake_for(size: int, transport: asyncio.Transport) -> None:
    if not transport.is_closing() and (link := transport.get_extra_info("socket")):
        with suppress(OSError):
            link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, size)
