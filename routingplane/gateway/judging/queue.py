"""Which answers are sampled, and where they wait. No call waits for the judge: with no room, a sample is skipped."""

import asyncio
import logging
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from routingplane.core.errors import Unavailable
from routingplane.core.http import MIB
from routingplane.gateway.crashes import log_crash
from routingplane.gateway.judging import calls, results, steps
from routingplane.gateway.judging.calls import Served, Skip
from routingplane.gateway.serving import Admitted
from rules.engine.vocabulary import EMBEDDINGS
from trials.judge.counts import DONE, EXAMPLE, SCORE
from trials.judge.judges import Settings, judges

log = logging.getLogger(__name__)
T = TypeVar("T")
# For each process. A project has a share of its own, so that one slow judge does not stop the others.
MAX_SAMPLES, MAX_BYTES = 1024, 64 * MIB
PROJECT_SAMPLES, PROJECT_BYTES, PROJECT_CALLS = 256, 32 * MIB, 32
# After this many failures in a row a step rests, so that a full cap or a broken model is not asked at every sample.
FAILURES, REST_SECONDS = 10, 10
_FAILING = ("cap", "no_model", "failed", "unreadable")


class Streak:
    """The latest failures of one step."""

    def __init__(self) -> None:
        self.length, self.reason, self.rests_until = 0, "", 0.0

    def check(self) -> None:
        if time.monotonic() < self.rests_until:
            raise Skip(self.reason)

    def note(self, outcome: str) -> None:
        if outcome == DONE:
            self.length, self.rests_until = 0, 0.0
        elif outcome in _FAILING and (now := time.monotonic()) >= self.rests_until:
            self.length, self.reason = self.length + 1, outcome
            if self.length >= FAILURES:
                self.rests_until = now + REST_SECONDS


class Lane:
    """One project's samples."""

    def __init__(self) -> None:
        self.samples = self.bytes = 0
        self.turns = asyncio.Semaphore(PROJECT_CALLS)
        self.judge: Settings | None = None
        self.streaks = defaultdict[str, Streak](Streak)


_lanes = defaultdict[str, Lane](Lane)
# Each sample's task, with the sample's size.
_tasks: dict[asyncio.Task[None], int] = {}
_stopping = False


def draw(admitted: Admitted) -> Settings | None:
    """The project's judge, if this call is in its sample. This is all that a call outside the sample pays."""
    try:
        judge = judges.get().get(admitted.routed.payer.id)
    except Unavailable:
        return None
    return judge if judge and random.random() * 100 < judge.percent and admitted.incoming.door != EMBEDDINGS else None


def submit(judge: Settings, served: Served) -> None:
    """Call once the answer has gone."""
    lane, size = _lanes[judge.project], served.size
    if (
        lane.samples >= PROJECT_SAMPLES
        or lane.bytes + size > PROJECT_BYTES
        or len(_tasks) >= MAX_SAMPLES
        or sum(_tasks.values()) + size > MAX_BYTES
    ):
        results.note_outcome(judge.project, SCORE, "overloaded")
        return
    if lane.judge != judge:
        lane.judge = judge
        lane.streaks.clear()
    lane.samples, lane.bytes = lane.samples + 1, lane.bytes + size
    task = asyncio.create_task(_work(lane, judge, served))
    _tasks[task] = size
    task.add_done_callback(partial(_leave, lane))


async def shut_down(seconds: float) -> None:
    """Samples that wait are dropped. Calls that are running get `seconds` to end, and are settled either way."""
    global _stopping
    _stopping = True
    for _ in range(2):
        if _tasks:
            await asyncio.wait(list(_tasks), timeout=seconds)
        calls.cut_off()
    await results.close(seconds + results.WRITE_SECONDS)


def _leave(lane: Lane, task: asyncio.Task[None]) -> None:
    lane.samples, lane.bytes = lane.samples - 1, lane.bytes - _tasks.pop(task)


async def _work(lane: Lane, judge: Settings, served: Served) -> None:
    async with lane.turns:
        value = await _counted(lane, judge, SCORE, partial(steps.score, judge, served))
        if value is not None and judge.weak:
            await _counted(lane, judge, EXAMPLE, partial(steps.compare, judge, served, value))


async def _counted(lane: Lane, judge: Settings, step: str, work: Callable[[], Awaitable[T]]) -> T | None:
    streak, result, outcome = lane.streaks[step], None, DONE
    try:
        if _stopping:
            raise Skip("overloaded")
        streak.check()
        result = await work()
    except Skip as skip:
        outcome = skip.reason
    except Exception as error:
        log_crash(log, "The judge", error)
        outcome = "failed"
    streak.note(outcome)
    results.note_outcome(judge.project, step, outcome)
    return result
