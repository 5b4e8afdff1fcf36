"""The faults, and what callers are promised while each one lasts."""

import contextlib
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

HOLDS_A_BUDGET = """
    SELECT 1 FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE relation = 'billing_balance'::regclass AND mode = 'RowExclusiveLock' AND state = 'idle in transaction'
      AND state_change < now() - interval '50 ms'
"""
DROP_CONNECTIONS = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'routingplane'"


@dataclass
class Fault:
    """If it is an `outage`, the failure table's row for `part` applies between `begin` and `end`."""

    name: str
    part: str
    begin: Callable
    end: Callable = lambda part: None
    outage: bool = True
    loses_redis_data: bool = False
    crashes_web: bool = False
    locks_tight_budget: bool = False
    short: bool = False

    def target(self, deployment):
        return deployment.webs[0] if self.part == "web" else getattr(deployment, self.part)


def _kill(part, deployment):
    part.kill()


def _stop(part, deployment):
    part.stop()


def _freeze(part, deployment):
    part.freeze()


def _freeze_at_the_worst_moment(part, deployment):
    """Inside a transaction that has locked a budget, for which every other process then waits."""
    deadline = time.monotonic() + 15
    while True:
        part.freeze()
        time.sleep(0.06)
        if deployment.sql(HOLDS_A_BUDGET):
            return "frozen with a budget locked"
        if time.monotonic() > deadline:
            return "never caught with a budget locked"
        part.thaw()
        time.sleep(0.03)


def _kill_and_lose_the_disk(part, deployment):
    part.kill()
    shutil.rmtree(deployment.directory / "appendonlydir")


def _kill_then_crash_a_web_process(part, deployment):
    """The process has by then answered gateway calls that it could not book. Its replacement finds no database."""
    part.kill()
    time.sleep(2)
    deployment.webs[0].crash()


_locks = contextlib.ExitStack()


def _lock_a_balance(part, deployment):
    _locks.enter_context(part.balances_locked("tight"))


def _unlock(part):
    _locks.close()


def _start(part):
    part.start()


def _thaw(part):
    part.thaw()


def _drop_connections(part, deployment):
    part.sql(DROP_CONNECTIONS)


def _set_read_only(part, value):
    part.sql(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
    part.sql("SELECT pg_reload_conf()")


FAULTS = [
    Fault("kill-web", "web", _kill, _start, short=True),
    Fault("freeze-web", "web", _freeze_at_the_worst_moment, _thaw),
    Fault("restart-web", "web", _stop, _start),
    Fault("kill-worker", "worker", _kill, _start, short=True),
    Fault("freeze-worker", "worker", _freeze_at_the_worst_moment, _thaw),
    Fault("restart-worker", "worker", _stop, _start),
    Fault("kill-redis", "redis", _kill, _start),
    Fault("freeze-redis", "redis", _freeze, _thaw, short=True),
    Fault("restart-redis", "redis", _stop, _start),
    Fault("empty-redis", "redis", lambda part, _: part.empty(), outage=False, loses_redis_data=True, short=True),
    Fault("lose-redis", "redis", _kill_and_lose_the_disk, _start, loses_redis_data=True),
    Fault("fill-redis", "redis", lambda part, _: part.fill(), lambda part: part.make_room(), short=True),
    Fault("kill-postgres", "postgres", _kill, _start),
    Fault("crash-in-outage", "postgres", _kill_then_crash_a_web_process, _start, crashes_web=True, short=True),
    Fault("freeze-postgres", "postgres", _freeze, _thaw),
    Fault("restart-postgres", "postgres", _stop, _start),
    Fault("read-only", "postgres", lambda part, _: _set_read_only(part, "on"), partial(_set_read_only, value="off")),
    Fault("drop-connections", "postgres", _drop_connections, outage=False),
    Fault("lock-balance", "postgres", _lock_a_balance, _unlock, outage=False, locks_tight_budget=True, short=True),
]
