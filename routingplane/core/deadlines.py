"""Time limits for requests' waits on the event loop, all kept by one clock.

`asyncio.timeout` sets and cancels a timer for each wait, and a stream would move that timer for each chunk.
"""

import asyncio
import math
from collections.abc import Callable
from contextvars import Context
from time import monotonic
from types import TracebackType
from typing import Self

TICK_SECONDS = 0.05

# A loop is listed for as long as its clock ticks.
_open: dict[asyncio.AbstractEventLoop, set["Deadline"]] = {}


class Deadline:
    """Its `with` block raises TimeoutError after `seconds`, up to one tick late. None means no limit.

    `on_first_tick` is called if the block is still open at the clock's next tick.
    """

    __slots__ = ("_cancelling", "_ends", "_expired", "_on_first_tick", "_task", "_together")

    def __init__(self, seconds: float | None, on_first_tick: Callable[[], None] | None = None) -> None:
        self._ends = math.inf if seconds is None else monotonic() + seconds
        self._on_first_tick, self._expired = on_first_tick, False

    def __enter__(self) -> Self:
        task = asyncio.current_task()
        assert task
        if (loop := task.get_loop()) not in _open:
            _open[loop] = set()
            _tick_later(loop)
        self._task, self._cancelling, self._together = task, task.cancelling(), _open[loop]
        self._together.add(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        self._together.discard(self)
        # A task that someone else has cancelled too stays cancelled.
        if self._expired and self._task.uncancel() <= self._cancelling and kind is asyncio.CancelledError:
            raise TimeoutError

    def restart(self, seconds: float) -> None:
        self._ends = monotonic() + seconds

    def expire(self) -> None:
        """End the block now. Call it from outside the block's own task."""
        if self in self._together and not self._expired:
            self._expired = True
            self._task.cancel()

    def _tick(self, now: float) -> None:
        if now >= self._ends:
            self.expire()
        elif notify := self._on_first_tick:
            self._on_first_tick = None
            notify()


def _tick_later(loop: asyncio.AbstractEventLoop) -> None:
    loop.call_later(TICK_SECONDS, _tick, loop, context=Context())


def _tick(loop: asyncio.AbstractEventLoop) -> None:
    if not _open[loop]:
        del _open[loop]
        return
    _tick_later(loop)
    now = monotonic()
    for deadline in list(_open[loop]):
        deadline._tick(now)
