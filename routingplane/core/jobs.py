"""Background jobs. Each one is a Celery task, and is safe to run twice.

With no Redis, or while it is away, the web process runs them instead: see `defer` and `schedule.py`.
"""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from celery import Task, current_app, shared_task
from django.conf import settings
from django.db import connection, transaction
from kombu.exceptions import OperationalError as BrokerError

from routingplane.core import database, redis
from routingplane.core.errors import Unavailable

log = logging.getLogger(__name__)
F = TypeVar("F", bound=Callable[..., Any])
# A job with a shorter period is started by a loop in the worker, not by a message from Celery beat.
FREQUENT_BELOW_SECONDS = 10
RETRIES = 5
OUTAGES = (Unavailable, redis.Away)


@dataclass(frozen=True)
class Job:
    name: str
    function: Callable[..., Any]
    every: float | None
    slow: bool
    when: Callable[[], bool] | None

    @property
    def frequent(self) -> bool:
        return self.every is not None and self.every < FREQUENT_BELOW_SECONDS

    def run(self, *arguments: Any) -> None:
        """Raises whatever the job raises. A periodic job is skipped if it is already running in some process."""
        with database.required():
            if self.every is None:
                self.function(*arguments)
                return
            with database.alone(self.name) as held:
                if held:
                    self.function()

    def run_here(self, *arguments: Any) -> bool:
        """Runs the job without Celery, logs a failure, and says whether there was none. An outage is no failure."""
        try:
            self.run(*arguments)
        except OUTAGES:
            log.info("%s waits for a service that is away", self.name)
        except Exception:
            log.exception("%s failed", self.name)
            return False
        return True


class JobTask(Task):
    """A failed task is tried again after about 2, 4, 8, 16 and 32 seconds. After that, Celery logs it as failed."""

    autoretry_for = (Exception,)
    retry_backoff = 2

    def on_retry(self, exc: Exception, task_id: str, args: Any, kwargs: Any, einfo: Any) -> None:
        log.warning("%s failed and will be tried again", self.name, exc_info=not isinstance(exc, OUTAGES) and exc)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().__call__(*args, **kwargs)
        finally:
            # Messages are rare, so the worker's threads keep no connection between them.
            if not self.request.called_directly:
                connection.close()


JOBS: dict[Callable[..., Any], Job] = {}
_background = ThreadPoolExecutor(2, "deferred")


def job(
    every: float | None = None, *, slow: bool = False, name: str = "", when: Callable[[], bool] | None = None
) -> Callable[[F], F]:
    """Makes a Celery task of a function that an app's `tasks` module defines or imports.

    `every` is its period in seconds. A `slow` job may take more than a moment, and is kept from delaying the others.
    `name` keeps a released task name after the function has moved. A frequent job rests while nobody writes to the
    database, so one whose work arrives elsewhere needs `when`: a cheap check that says that work is waiting.
    """

    def register(function: F) -> F:
        found = JOBS[function] = Job(name or f"{function.__module__}.{function.__name__}", function, every, slow, when)

        # A frequent job's next turn is its retry.
        @shared_task(name=found.name, base=JobTask, max_retries=0 if found.frequent else RETRIES)
        def task(*arguments: Any) -> None:
            found.run(*arguments)

        return function

    return register


def defer(function: Callable[..., Any], *arguments: Any) -> None:
    """Runs a job off the request path once the transaction commits. The arguments must be JSON values."""
    found = JOBS[function]
    if settings.JOBS_RUN_INLINE:
        function(*arguments)
    else:
        transaction.on_commit(lambda: _background.submit(_send, found, arguments))


def _send(found: Job, arguments: tuple[Any, ...]) -> None:
    if redis.available():
        try:
            current_app.tasks[found.name].apply_async(arguments, retry=False)
            return
        except BrokerError:
            log.warning("Redis did not take the task %s, so it runs in this process", found.name)
    found.run_here(*arguments)
    connection.close()
