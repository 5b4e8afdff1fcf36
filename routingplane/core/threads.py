"""The fixed pool in which a web process does its blocking work: few threads, and so few database connections."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from routingplane.core import batching

T = TypeVar("T")
THREADS = 4
# Two batches keep a core busy while one of them waits, and leave threads free for work that runs alone.
BATCHES = 2
BATCH_SIZE = 64

Work = Callable[[], None]
# The inboxes of idle threads. The last to finish is the next to work, since it and its connections are warm.
_idle: list[SimpleQueue[Work]] = []
_backlog: deque[Work] = deque()
_handing_out = threading.Lock()
_threads: list[threading.Thread] = []
_gathering: list[tuple[asyncio.Future[Any], batching.Call]] = []
_batches_running = 0


def run(function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
    """Like `run_in_executor`, at a third of its cost. The work is done even if its future is cancelled."""
    loop = asyncio.get_running_loop()
    future = loop.create_future()
    _submit(lambda: _tell(loop, _finish, [future], [(0, batching.attempt((function, arguments)))]))
    return future


def run_batched(function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
    """For short work on the hot path. It shares a thread, and its round trips, with what arrives beside it."""
    loop = asyncio.get_running_loop()
    future = loop.create_future()
    _gathering.append((future, (function, arguments)))
    if len(_gathering) == 1:
        loop.call_soon(_start_batches, loop)
    return future


def _start_batches(loop: asyncio.AbstractEventLoop, ended: int = 0) -> None:
    global _batches_running
    _batches_running -= ended
    while _gathering and _batches_running < BATCHES:
        futures, calls = zip(*_gathering[:BATCH_SIZE], strict=True)
        del _gathering[:BATCH_SIZE]
        _batches_running += 1
        _submit(partial(_run_batch, loop, futures, calls))


def _run_batch(loop: asyncio.AbstractEventLoop, futures: Any, calls: Any) -> None:
    try:
        batching.run_together(calls, partial(_tell, loop, _finish, futures))
    finally:
        _tell(loop, _start_batches, loop, 1)


def _submit(work: Work) -> None:
    with _handing_out:
        while len(_threads) < THREADS:
            _idle.append(SimpleQueue())
            _threads.append(threading.Thread(target=_serve, args=(_idle[-1],), name="pool", daemon=True))
            _threads[-1].start()
        if _idle:
            _idle.pop().put(work)
        else:
            _backlog.append(work)


def _serve(inbox: SimpleQueue[Work]) -> None:
    while True:
        inbox.get()()
        with _handing_out:
            if _backlog:
                inbox.put(_backlog.popleft())
            else:
                _idle.append(inbox)


def _tell(loop: asyncio.AbstractEventLoop, function: Callable[..., None], *arguments: Any) -> None:
    if not loop.is_closed():
        loop.call_soon_threadsafe(function, *arguments)


def _finish(futures: list[asyncio.Future[Any]], outcomes: list[tuple[int, Any]]) -> None:
    for position, outcome in outcomes:
        if not (future := futures[position]).cancelled():
            future.set_exception(outcome) if isinstance(outcome, Exception) else future.set_result(outcome)
