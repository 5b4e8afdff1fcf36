import os
import socket
from typing import Any

from celery.beat import EmbeddedService, Scheduler
from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import connections

from routingplane.celery import app
from routingplane.core.jobs import defer
from routingplane.core.memory import collect_seldom
from rules import snapshot


class _Schedule(Scheduler):
    """Kept in memory. Celery's own wakes 10 ms early and spins until the job is due, which took a tenth of a core."""

    def adjust(self, n: float, drift: float = 0) -> float:
        return n


class Command(BaseCommand):
    help = "Runs the Celery worker and its schedule. Any number may run at once."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--threads", type=int, default=8, help="Each may keep a database connection.")

    def handle(self, *args: Any, threads: int, **options: Any) -> None:
        if not settings.REDIS_URL:
            raise CommandError("A worker needs REDIS_URL. Without Redis, `routingplane serve` runs the jobs itself.")
        defer(snapshot.share)
        connections.close_all()
        EmbeddedService(app, thread=True, max_interval=1, scheduler_cls=_Schedule).start()
        self.stdout.write("The worker is running.")
        self.stdout.flush()
        # Threads, not processes: the jobs wait on the database, and a forked child each would only cost memory.
        worker = app.Worker(
            hostname=f"worker-{os.getpid()}@{socket.gethostname()}",
            pool="threads",
            concurrency=threads,
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        collect_seldom()
        worker.start()
