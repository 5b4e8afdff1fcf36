"""Where blocking work runs.

Requests are coroutines on the event loop, and hand each blocking step to a thread pool. The admin, commands and jobs
have no event loop. They call the same coroutines through `run_inline`, which does each step in the caller's own
thread, and so inside the caller's transaction.
"""

import asyncio
import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, ParamSpec, TypeVar
from weakref import WeakValueDictionary

P = ParamSpec("P")
T = TypeVar("T")
THREADS_FOR_ONE_PROJECT = 2

_inline = ContextVar("inline", default=False)
_turns: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()


class Pool:
    """Each thread keeps one database connection, so pools are small and fixed."""

    def __init__(self, name: str, size: int) -> None:
        self._executor = ThreadPoolExecutor(size, name)

    async def run(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        if _inline.get():
            return function(*args, **kwargs)
        work = partial(copy_context().run, function, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(self._executor, work)


shared = Pool("request", 6)
run = shared.run


async def run_for(project: str, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """For work that may wait on a project's locks. One project can take only a few of the shared threads."""
    if _inline.get():
        return function(*args, **kwargs)
    async with _turns.setdefault(project, asyncio.Semaphore(THREADS_FOR_ONE_PROJECT)):
        return await run(function, *args, **kwargs)


@types.coroutine
def together(steps: Sequence[Coroutine[Any, Any, None]]) -> Generator[Any, None, None]:
    """Runs steps that do not depend on each other, so that they share their round trips. Await it like `gather`.

    It takes turns among them in the caller's own task, since a task for each would cost more than a trip saves.
    So a step may set no timeout of its own, nor wait for the same future as another. All have ended when the first
    error is raised.
    """
    turns: deque[tuple[Coroutine[Any, Any, None], asyncio.Future[Any] | None]] = deque((step, None) for step in steps)
    errors: list[BaseException] = []
    while turns:
        (step, awaited), thrown = turns.popleft(), None
        if awaited and not awaited.done():
            try:
                yield awaited
            except (Exception, asyncio.CancelledError) as error:
                thrown = error
        try:
            turns.append((step, step.throw(thrown) if thrown else step.send(None)))
        except StopIteration:
            pass
        except (Exception, asyncio.CancelledError) as error:
            errors.append(error)
    if errors:
        raise next((each for each in errors if isinstance(each, asyncio.CancelledError)), errors[0])


def is_inline() -> bool:
    return _inline.get()


def may_block() -> bool:
    """False on the event loop, where the database may not be used."""
    if _inline.get():
        return True
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return True
    return False


def run_inline(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end in this thread. It may await only pools, queues and other such coroutines."""
    token = _inline.set(True)
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value
    finally:
        _inline.reset(token)
        coroutine.close()
    raise RuntimeError(f"{coroutine!r} waited for an event loop, so it cannot run inline.")
