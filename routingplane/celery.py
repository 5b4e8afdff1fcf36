"""The Celery app. Its tasks are the jobs in each app's `tasks` module."""

import ssl

from celery import Celery
from django.conf import settings
from django.utils.module_loading import autodiscover_modules

from routingplane.core.jobs import JOBS

# Celery's Django fixup would run the system checks, which load the whole admin into the worker.
app = Celery("routingplane", broker=settings.REDIS_URL or "memory://", fixups=[])
app.set_default()
autodiscover_modules("tasks")

app.conf.update(
    task_ignore_result=True,
    task_default_queue="routingplane",
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_cancel_long_running_tasks_on_connection_loss=False,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    # A Redis that is full or read-only refuses commands, which Celery would otherwise take as a reason to exit.
    broker_channel_error_retry=True,
    broker_transport_options={"socket_timeout": 5, "socket_connect_timeout": 2},
    # Each turn does all that is due, so a message is dropped once the next one has been sent.
    beat_schedule={
        job.name: {"task": job.name, "schedule": job.every, "options": {"expires": job.every}}
        for job in JOBS.values()
        if job.every and not job.frequent
    },
)
if settings.REDIS_URL.startswith("rediss://"):
    # Celery's default is to accept any certificate. `ssl_` options in the URL replace this.
    app.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
