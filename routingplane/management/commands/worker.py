import os
import socket
from typing import Any

from celery.beat import EmbeddedService, Scheduler
from celery.signals import worker_shutting_down
from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import connections

from routingplane.celery import app
from routingplane.core.jobs import JOBS, defer
from routingplane.core.memory import collect_seldom
from routingplane.core.schedule import Schedule
from rules import snapshot

NICENESS = 10


class Command(BaseCommand):
    help = "Runs the Celery worker and its schedule. Any number may run at once."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--threads", type=int, default=8, help="Each may use a database connection.")

    def handle(self, *args: Any, threads: int, **options: Any) -> None:
        if not settings.REDIS_URL:
            raise CommandError("A worker needs REDIS_URL. Without Redis, `routingplane serve` runs the jobs itself.")
        if threads < 1:
            raise CommandError("--threads must be 1 or more.")
        # Where it shares cores with a web process, requests go first.
        os.nice(NICENESS)
        defer(snapshot.share)
        connections.close_all()
        # Half of the threads take Celery's messages. The rest run the frequent jobs, the quick apart from the slow.
        frequent = Schedule([job for job in JOBS.values() if job.frequent], max(1, threads // 4))
        worker_shutting_down.connect(lambda **_: frequent.stop(), weak=False)
        # Threads, not processes: the jobs wait on the database, and a forked child each would only cost memory.
        worker = app.Worker(
            hostname=f"worker-{os.getpid()}@{socket.gethostname()}",
            pool="threads",
            concurrency=max(1, threads // 2),
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        collect_seldom()
        frequent.start()
        EmbeddedService(app, thread=True, scheduler_cls=Scheduler).start()
        self.stdout.write("The worker is running.")
        self.stdout.flush()
        worker.start()
