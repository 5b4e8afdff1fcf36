import asyncio

import pytest

from routingplane.core import deadlines
from routingplane.core.deadlines import TICK_SECONDS, Deadline


async def wait_forever(deadline):
    with deadline:
        await asyncio.Event().wait()


def test_a_wait_ends_at_its_deadline_and_its_task_goes_on():
    async def scenario():
        with pytest.raises(TimeoutError):
            await wait_forever(Deadline(0))
        await asyncio.sleep(0)
        return asyncio.current_task().cancelling()

    assert asyncio.run(scenario()) == 0


def test_a_restart_and_no_limit_both_outlast_the_ticks():
    async def scenario():
        with Deadline(None), Deadline(0) as deadline:
            deadline.restart(60)
            return await asyncio.sleep(3 * TICK_SECONDS, "waited")

    assert asyncio.run(scenario()) == "waited"


@pytest.mark.parametrize(
    ("expired", "cancelled", "raised"),
    [(True, False, TimeoutError), (False, True, asyncio.CancelledError), (True, True, asyncio.CancelledError)],
)
def test_a_cancellation_is_never_taken_for_a_timeout(expired, cancelled, raised):
    async def scenario():
        task = asyncio.create_task(wait_forever(deadline := Deadline(None)))
        await asyncio.sleep(0)
        if expired:
            deadline.expire()
            deadline.expire()
        if cancelled:
            task.cancel()
        await task

    with pytest.raises(raised):
        asyncio.run(scenario())


def test_a_block_that_has_ended_is_left_alone_and_the_clock_stops():
    async def scenario():
        told = []
        with Deadline(0, lambda: told.append("short")) as deadline:
            pass
        deadline.expire()
        with Deadline(None, lambda: told.append("long")):
            await asyncio.sleep(3 * TICK_SECONDS)
        await asyncio.sleep(2 * TICK_SECONDS)
        return told, asyncio.get_running_loop() in deadlines._open

    assert asyncio.run(scenario()) == (["long"], False)
