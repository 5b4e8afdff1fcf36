"""The Celery app. Its tasks are the jobs in each app's `tasks` module."""

from typing import Any

from celery import Celery
from django.conf import settings
from django.utils.module_loading import autodiscover_modules

from routingplane.core.jobs import JOBS, Job

autodiscover_modules("tasks")

app = Celery("routingplane", broker=settings.REDIS_URL or "memory://", fixups=[])
app.set_default()
app.conf.update(
    task_ignore_result=True,
    task_default_queue="routingplane",
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    # With threads, a worker whose prefetch is used up waits a second or two before it looks again.
    worker_prefetch_multiplier=1000,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_transport_options={"socket_timeout": 5, "socket_connect_timeout": 2},
    # Each turn does all that is due, so one that has waited long is dropped.
    beat_schedule={
        job.name: {"task": job.name, "schedule": job.every, "options": {"expires": max(job.every, 2)}}
        for job in JOBS.values()
        if job.every
    },
)


def _register(job: Job) -> None:
    @app.task(name=job.name)
    def run(*arguments: Any) -> None:
        job.run(*arguments)


for each in JOBS.values():
    _register(each)
