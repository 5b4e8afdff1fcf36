"""The fixed pool in which a web process does its blocking work: few threads, and so few database connections."""

import asyncio
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
THREADS = 4

_work: SimpleQueue[tuple[asyncio.Future[Any], Callable[..., Any], tuple[Any, ...]]] = SimpleQueue()
_threads: list[threading.Thread] = []


def run(function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
    """Like `run_in_executor`, at a third of its cost. The work is done even if its future is cancelled."""
    while len(_threads) < THREADS:
        _threads.append(threading.Thread(target=_serve, name="pool", daemon=True))
        _threads[-1].start()
    future = asyncio.get_running_loop().create_future()
    _work.put((future, function, arguments))
    return future


def _serve() -> None:
    while True:
        _do(*_work.get())


def _do(future: asyncio.Future[Any], function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    try:
        outcome = (future.set_result, function(*arguments))
    except Exception as error:
        outcome = (future.set_exception, error)  # type: ignore[assignment]
    if not (loop := future.get_loop()).is_closed():
        loop.call_soon_threadsafe(_finish, future, *outcome)


def _finish(future: asyncio.Future[Any], deliver: Callable[[Any], None], value: Any) -> None:
    if not future.cancelled():
        deliver(value)
