"""Queues through which requests that arrive together share one round trip, or one commit.

A round trip to Redis costs more than a decision does, and a commit more than a whole request. While one batch is
being handled, the next one gathers, so a request that arrives alone waits for nobody.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Generic, TypeVar

from cachetools import TTLCache
from psycopg import DatabaseError

from routingplane.core import database, threads
from routingplane.core.errors import Busy, Unavailable

A = TypeVar("A")
R = TypeVar("R")
BATCH_SIZE = 128
# How long a commit waits for a lock: one that projects share, one try of a project's own, and all its tries.
SHARED_LOCK_WAIT_MS = 20
OWN_LOCK_WAIT_MS = 200
PATIENCE_SECONDS = 5
APART_SECONDS = 30


class BatchQueue(Generic[A, R]):
    """`handle_all` answers a list of items in order. An exception among its answers is raised in that caller alone.

    It runs in a thread of `pool`, unless `on_loop` is given, which does the same without one. An item is handled even
    if its caller is cancelled.
    """

    def __init__(
        self,
        handle_all: Callable[[list[A]], Sequence[R | Exception]],
        pool: threads.Pool = threads.shared,
        on_loop: Callable[[list[A]], Awaitable[Sequence[R | Exception]]] | None = None,
    ) -> None:
        self._handle_all = handle_all
        self._handle_batch = on_loop or (lambda items: pool.run(handle_all, items))
        self._waiting: list[tuple[A, asyncio.Future[R]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def submit(self, item: A) -> R:
        if threads.is_inline():
            (outcome,) = self._handle_all([item])
            if isinstance(outcome, Exception):
                raise outcome
            return outcome
        loop = asyncio.get_running_loop()
        self._waiting.append((item, future := loop.create_future()))
        if self._worker is None or self._worker.done():
            self._worker = loop.create_task(self._work())
        return await future

    async def _work(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:BATCH_SIZE], self._waiting[BATCH_SIZE:]
            try:
                outcomes = await self._handle_batch([item for item, _ in batch])
            except Exception as error:
                outcomes = [error] * len(batch)
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                if future.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    future.set_exception(outcome)
                else:
                    future.set_result(outcome)


_shared_commits = threads.Pool("commit", 1)
_own_commits = threads.Pool("own-commit", 3)


class CommitQueue(Generic[A, R]):
    """Writes of all projects share a commit, until one project's lock is in the way.

    `commit_all(items, lock_wait_ms)` writes the items in one transaction, and raises `Busy` if a lock takes longer.
    Each project then tries again in a queue of its own. The one whose lock it was stays there for a while, so that
    it delays nobody else. `lock_wait_ms` is None for a caller that waits in its own thread. It is the caller that
    tries again, so the write of one that was cancelled may be left unmade.

    On PostgreSQL the shared commit is `on_loop`, if that is given, which does the same without a thread.
    """

    def __init__(
        self,
        commit_all: Callable[[list[A], int | None], Sequence[R | Exception]],
        on_loop: Callable[[list[A], int], Awaitable[Sequence[R | Exception]]] | None = None,
    ) -> None:
        self._commit_all, self._on_loop = commit_all, on_loop
        self._shared = BatchQueue(self._commit_in_thread, on_loop=self._commit_shared)
        self._inline = BatchQueue(partial(self._commit, None))
        self._own: dict[str, BatchQueue[A, R]] = {}
        self._users: dict[str, int] = defaultdict(int)
        self._apart: TTLCache[str, bool] = TTLCache(100_000, APART_SECONDS)
        # The projects of a shared commit that met a lock, until a write in their own queue has ended.
        self._suspects: set[str] = set()

    async def submit(self, project: str, item: A) -> R:
        if threads.is_inline():
            return await self._inline.submit(item)
        if project not in self._apart and project not in self._suspects:
            try:
                return await self._shared.submit((project, item))
            except Busy:
                pass
        return await self._submit_apart(project, item)

    async def _commit_shared(self, writes: list[tuple[str, A]]) -> Sequence[R | Exception]:
        """A suspect's writes that were already waiting are turned away, or the others would wait for its lock again."""
        suspects = self._suspects.intersection(project for project, _ in writes)
        clear = [each for each in writes if each[0] not in suspects]
        outcomes = await self._commit_clear(clear) if clear else []
        self._suspects.update(
            project for (project, _), each in zip(clear, outcomes, strict=True) if isinstance(each, Busy)
        )
        answers = iter(outcomes)
        return [Busy("A lock is in the way.") if project in suspects else next(answers) for project, _ in writes]

    async def _commit_clear(self, writes: list[tuple[str, A]]) -> Sequence[R | Exception]:
        if self._on_loop and database.is_postgres():
            try:
                return await self._on_loop([item for _, item in writes], SHARED_LOCK_WAIT_MS)
            except Busy as error:
                return [error] * len(writes)
            except DatabaseError:
                pass  # The thread finds the item at fault in a batch that is refused.
        return await _shared_commits.run(self._commit_in_thread, writes)

    def _commit_in_thread(self, writes: list[tuple[str, A]]) -> Sequence[R | Exception]:
        return self._commit(SHARED_LOCK_WAIT_MS, [item for _, item in writes])

    async def _submit_apart(self, project: str, item: A) -> R:
        if project not in self._own:
            self._own[project] = BatchQueue(partial(self._commit, OWN_LOCK_WAIT_MS), _own_commits)
        self._users[project] += 1
        gives_up = time.monotonic() + PATIENCE_SECONDS
        try:
            while True:
                try:
                    return await self._own[project].submit(item)
                except Busy:
                    self._apart[project] = True
                    if time.monotonic() > gives_up:
                        raise
        finally:
            self._suspects.discard(project)
            self._users[project] -= 1
            if not self._users[project]:
                del self._users[project], self._own[project]

    def _commit(self, lock_wait_ms: int | None, items: list[A]) -> Sequence[R | Exception]:
        """A batch that the database refuses is halved until the item at fault stands alone."""
        try:
            return self._commit_all(items, lock_wait_ms)
        except Exception as error:
            if len(items) == 1 or isinstance(error, Unavailable):
                return [error] * len(items)
        half = len(items) // 2
        return [*self._commit(lock_wait_ms, items[:half]), *self._commit(lock_wait_ms, items[half:])]
