import asyncio
import threading
from contextvars import ContextVar

import pytest

from routingplane.core import queues, threads
from routingplane.core.errors import Busy
from routingplane.core.queues import BatchQueue, CommitQueue


def run(coroutine):
    """In a thread of its own, since a browser test may have left an event loop in this one."""
    outcome = []
    thread = threading.Thread(target=lambda: outcome.append(asyncio.run(coroutine)))
    thread.start()
    thread.join(30)
    return outcome[0]


def together(*coroutines):
    async def gather():
        return await asyncio.gather(*coroutines, return_exceptions=True)

    return run(gather())


def test_items_that_arrive_together_share_one_trip_and_keep_their_own_errors():
    batches = []

    def halve(numbers):
        batches.append(numbers)
        return [ValueError(each) if each % 2 else each // 2 for each in numbers]

    queue = BatchQueue(halve)
    first, odd, last = together(*map(queue.submit, (2, 3, 8)))
    assert (first, odd.args, last, batches) == (1, (3,), 4, [[2, 3, 8]])


def test_an_item_is_handled_though_its_caller_is_cancelled():
    handled = []
    queue = BatchQueue(lambda items: handled.extend(items) or items)

    async def cancel_one():
        gone = asyncio.ensure_future(queue.submit("gone"))
        await asyncio.sleep(0)
        gone.cancel()
        return await queue.submit("stays")

    assert (run(cancel_one()), handled) == ("stays", ["gone", "stays"])


def test_one_projects_bad_write_fails_no_other():
    def commit(items, _):
        if "bad" in items:
            raise ArithmeticError("out of range")
        return items

    queue = CommitQueue(commit)
    outcomes = together(*(queue.submit(item, item) for item in ("a", "b", "bad", "c", "d")))
    assert [type(each) if each != str(each) else each for each in outcomes] == ["a", "b", ArithmeticError, "c", "d"]


def test_a_locked_project_is_refused_and_stays_out_of_the_shared_commits(monkeypatch):
    monkeypatch.setattr(queues, "PATIENCE_SECONDS", 0)
    shared = []

    def commit(items, lock_wait_ms):
        if lock_wait_ms == queues.SHARED_LOCK_WAIT_MS:
            shared.append(items)
        if "locked" in items:
            raise Busy("locked")
        return items

    queue = CommitQueue(commit)
    for _ in range(2):
        one, locked, other = together(*(queue.submit(item, item) for item in ("a", "locked", "b")))
        assert (one, type(locked), other) == ("a", Busy, "b")
    assert shared == [["a", "locked", "b"], ["a", "b"]]


@pytest.mark.parametrize("on_loop", [False, True])
def test_a_new_lock_holds_up_one_shared_commit(monkeypatch, on_loop):
    monkeypatch.setattr(queues.database, "is_postgres", lambda: on_loop)
    shared, free = [], threading.Event()
    sharing, give_up, alone = threading.Event(), threading.Event(), threading.Event()

    def commit(items, lock_wait_ms):
        locked = any(item.startswith("locked") for item in items)
        if lock_wait_ms == queues.SHARED_LOCK_WAIT_MS:
            shared.append(items)
            if locked:
                sharing.set()
                give_up.wait(10)
                raise Busy("locked")
        elif locked:
            alone.set()
            free.wait(10)
        return items

    queue = CommitQueue(commit, lambda items, lock_wait_ms: asyncio.to_thread(commit, items, lock_wait_ms))

    def send(item):
        return asyncio.ensure_future(queue.submit(item.split()[0], item))

    async def lock_appears():
        waiting, bystander = [send("locked 1")], send("a 1")
        await asyncio.to_thread(sharing.wait, 10)
        waiting.append(send("locked 2"))
        behind = send("b 1")
        await asyncio.sleep(0)
        give_up.set()
        await asyncio.gather(bystander, behind, asyncio.to_thread(alone.wait, 10))
        waiting.append(send("locked 3"))
        await send("a 2")
        free.set()
        return await asyncio.gather(*waiting)

    assert run(lock_appears()) == ["locked 1", "locked 2", "locked 3"]
    assert shared == [["locked 1", "a 1"], ["b 1"], ["a 2"]]


def test_a_write_goes_through_once_its_lock_is_free():
    tries = iter([True, True, True, False])

    def commit(items, _):
        if next(tries):
            raise Busy("locked")
        return items

    assert together(CommitQueue(commit).submit("project", "item")) == ["item"]


def test_one_project_cannot_take_every_thread():
    release = threading.Event()

    async def crowd():
        stuck = [asyncio.ensure_future(threads.run_for("locked", release.wait, 20)) for _ in range(20)]
        await asyncio.sleep(0)
        await threads.run_for("other", release.set)
        return all(await asyncio.gather(*stuck))

    assert run(crowd())


def test_a_pool_passes_context_variables_on():
    variable = ContextVar("variable")

    async def read():
        variable.set("seen")
        return await threads.run(variable.get)

    assert run(read()) == "seen"


def test_inline_work_stays_in_the_callers_thread():
    queue = BatchQueue(lambda items: [threading.current_thread()])
    assert threads.run_inline(queue.submit(None)) is threading.current_thread()
    with pytest.raises(RuntimeError, match="cannot run inline"):
        threads.run_inline(asyncio.sleep(0))


async def overlapped(*steps):
    await threads.together(steps)


@pytest.mark.parametrize("runner", [asyncio.run, threads.run_inline])
def test_all_steps_end_before_the_first_error_is_raised(runner):
    queue, ended = BatchQueue(lambda names: [ValueError(name) for name in names]), []

    async def step(name):
        try:
            await queue.submit(name)
        finally:
            ended.append(name)

    with pytest.raises(ValueError, match="first"):
        runner(overlapped(step("first"), step("second")))
    assert ended == ["first", "second"]


def test_steps_that_run_together_share_their_round_trips():
    batches, heard = [], []
    queue = BatchQueue(lambda items: batches.append(items) or items)

    async def step(*items):
        heard.extend([await queue.submit(item) for item in items])

    asyncio.run(overlapped(step(1, 3), step(2, 4), step()))
    assert (batches, heard) == ([[1, 2], [3, 4]], [1, 3, 2, 4])


def test_a_timeout_reaches_steps_that_run_together():
    async def impatient():
        async with asyncio.timeout(0.01):
            await overlapped(asyncio.Event().wait(), asyncio.sleep(0.02))

    with pytest.raises(TimeoutError):
        asyncio.run(impatient())
