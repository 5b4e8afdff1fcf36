"""Background jobs. Celery runs them; with Redis absent or down, the web process does. All are safe to run twice."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from celery import current_app
from django.conf import settings
from django.db import connection, transaction
from kombu.exceptions import OperationalError as BrokerError

from routingplane.core import database, redis
from routingplane.core.errors import Unavailable

log = logging.getLogger(__name__)
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Job:
    name: str
    function: Callable[..., Any]
    every: float | None = None
    slow: bool = False

    def run(self, *arguments: Any) -> None:
        try:
            with database.required():
                if self.every is None:
                    self.function(*arguments)
                    return
                with database.alone(self.name) as held:
                    if held:
                        self.function()
        except (Unavailable, redis.Away):
            log.info("%s waits for a service that is away", self.name)
        except Exception:
            log.exception("%s failed", self.name)


JOBS: dict[str, Job] = {}
_background = ThreadPoolExecutor(2, "job")


def _name(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__name__}"


def job(every: float | None = None, *, slow: bool = False) -> Callable[[F], F]:
    """Register a function in an app's `tasks` module. A periodic one never overlaps itself.

    A `slow` one may take more than a moment, and is kept from delaying the others.
    """

    def register(function: F) -> F:
        JOBS[_name(function)] = Job(_name(function), function, every, slow)
        return function

    return register


def defer(function: Callable[..., Any], *arguments: Any) -> None:
    """Run a job off the request path once the transaction commits. The arguments are JSON."""
    found = JOBS[_name(function)]
    if settings.JOBS_RUN_INLINE:
        function(*arguments)
    else:
        transaction.on_commit(lambda: _background.submit(_send, found, arguments))


def _send(found: Job, arguments: tuple[Any, ...]) -> None:
    try:
        redis.call("PING")
        current_app.send_task(found.name, arguments, retry=False)
    except (redis.Away, BrokerError):
        found.run(*arguments)
        connection.close()


def start_schedule() -> None:
    for slow in (False, True):
        jobs = [each for each in JOBS.values() if each.every and each.slow == slow]
        threading.Thread(target=_stand_in_for_celery, args=(jobs,), name="schedule", daemon=True).start()


def _stand_in_for_celery(jobs: list[Job]) -> None:
    due = {each.name: time.monotonic() + min(each.every or 0, 30) for each in jobs}
    while True:
        time.sleep(0.1)
        if redis.available():
            connection.close()
            continue
        for each in jobs:
            if time.monotonic() >= due[each.name]:
                each.run()
                due[each.name] = time.monotonic() + (each.every or 0)
