"""Runs periodic jobs from a loop, with no messages.

The worker runs the frequent jobs this way. They must go on when Redis is full, since writing the audit is what empties
it. A web process runs all periodic jobs this way while there is no Redis.
"""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from django.db import connection

from routingplane.core import database
from routingplane.core.jobs import OUTAGES, Job

TICK_SECONDS = 0.25
# While nothing is written, only the passing of time can give a job work. It then runs no more often than this.
RESTING_SECONDS = 2
FIRST_TURN_WITHIN_SECONDS = 30
LONGEST_BACKOFF_SECONDS = 30


@dataclass
class Timer:
    """Knows when one job is due."""

    job: Job
    started: float
    period: float
    writes_seen: object = None
    failures: int = 0
    running: Future[bool] | None = None

    def is_due(self, now: float, writes: object) -> bool:
        if self.running:
            if not self.running.done():
                return False
            self.failures = 0 if self.running.result() else self.failures + 1
            self.running = None
        waited = now - self.started
        if waited < self.period or (self.failures and waited < min(2**self.failures, LONGEST_BACKOFF_SECONDS)):
            return False
        if writes != self.writes_seen or waited >= RESTING_SECONDS:
            return True
        with suppress(*OUTAGES):
            return bool(self.job.when and self.job.when())
        return False

    def start(self, pool: ThreadPoolExecutor, now: float, writes: object) -> None:
        self.started, self.period, self.writes_seen = now, self.job.every or 0, writes
        self.running = pool.submit(self.job.run_here)


class Schedule(threading.Thread):
    """Runs the jobs while `on_duty()` is true. The quick ones get `threads` threads, and the slow as many more."""

    def __init__(self, jobs: Iterable[Job], threads: int, on_duty: Callable[[], bool] = lambda: True) -> None:
        super().__init__(name="schedule", daemon=True)
        self.threads, self.on_duty, self.stopping = threads, on_duty, threading.Event()
        now = time.monotonic()
        self.timers = [Timer(job, now, min(job.every, FIRST_TURN_WITHIN_SECONDS)) for job in jobs if job.every]

    def stop(self) -> None:
        """Starts no more jobs. Those that are running go on to their end."""
        self.stopping.set()

    def run(self) -> None:
        while not self.stopping.wait(TICK_SECONDS):
            if self.on_duty():
                self._run_while_on_duty()
                connection.close()

    def _run_while_on_duty(self) -> None:
        quick, slow = ThreadPoolExecutor(self.threads, "job"), ThreadPoolExecutor(self.threads, "slow-job")
        while self.on_duty() and not self.stopping.is_set():
            try:
                writes, now = _write_counter(), time.monotonic()
            except OUTAGES:
                self.stopping.wait(1)
                continue
            for timer in self.timers:
                if timer.is_due(now, writes) and not self.stopping.is_set():
                    timer.start(slow if timer.job.slow else quick, now, writes)
            self.stopping.wait(TICK_SECONDS)
        # The pools' threads end, and their database connections with them.
        for pool in (quick, slow):
            pool.shutdown(wait=False)


def _write_counter() -> object:
    """A value that changes whenever another connection commits a write. Reading it touches no table."""
    with database.required(), connection.cursor() as cursor:
        cursor.execute("SELECT txid_current_snapshot()::text" if database.is_postgres() else "PRAGMA data_version")
        return cursor.fetchone()[0]
