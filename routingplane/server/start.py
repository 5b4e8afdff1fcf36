"""Starts the production server."""

import os
import shutil
import socket
import sys
from pathlib import Path
from typing import NoReturn

from django.conf import settings
from django.core.management import CommandError
from django.db import connections

from routingplane.server import saved_caches
from routingplane.server.sockets import allow_many_sockets
from rules import publish, snapshot

# For the gateway to end and book the calls that outlast the drain.
_GRACE_SECONDS = 12
# Granian waits half an hour at most.
MAX_DRAIN_SECONDS = 1500
# The longest that Granian can wait for headers.
MAX_CLIENT_SECONDS = 60
# Left to itself, glibc may return the memory of each long prompt to the system, and fault it in again for the next.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(1 << 20), "MALLOC_TRIM_THRESHOLD_": str(4 << 20)}


def check_port(host: str, port: int) -> None:
    """The server shares its port between workers, so it would share it with another `serve` without a word."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {host}:{port}: {error}") from None


def prepare_environment(home: Path, host: str, port: int) -> dict[str, str]:
    """Makes the folder in which the web processes keep their saved caches, and their counts for any to sum."""
    folder = home / "metrics" / f"{socket.gethostname()}-{host}-{port}"
    shutil.rmtree(folder, ignore_errors=True)
    try:
        folder.mkdir(mode=0o700, parents=True)
    except OSError as error:
        raise CommandError(f"ROUTINGPLANE_HOME must be writable, for the metrics: {error}") from None
    return {"PROMETHEUS_MULTIPROC_DIR": str(folder), saved_caches.VARIABLE: str(folder / "caches")}


def serve(host: str, port: int, workers: int) -> NoReturn:
    """Becomes Granian, so that the supervising process does not keep a copy of Django in memory."""
    if not 0 <= settings.DRAIN_SECONDS <= MAX_DRAIN_SECONDS:
        raise CommandError(f"ROUTINGPLANE_DRAIN_SECONDS must be between 0 and {MAX_DRAIN_SECONDS:,}.")
    if not 1 <= settings.CLIENT_SECONDS <= MAX_CLIENT_SECONDS:
        raise CommandError(f"ROUTINGPLANE_CLIENT_SECONDS must be between 1 and {MAX_CLIENT_SECONDS}.")
    host = "127.0.0.1" if host == "localhost" else host
    check_port(host, port)
    shared = prepare_environment(settings.HOME, host, port)
    for warning in (*publish.adopt_environment(), *snapshot.live.fresh().warnings):
        print(f"Warning: {warning}", file=sys.stderr)
    connections.close_all()
    print(f"Serving on http://{host}:{port}/ (admin at /admin/, API reference at /v1/docs)", flush=True)
    os.execve(sys.executable, granian_command(host, port, workers), _ALLOCATOR | os.environ | shared)


def granian_command(host: str, port: int, workers: int) -> list[str]:
    """Raises this process's limit on open files too, which the server inherits."""
    sockets = allow_many_sockets()
    options = {
        "interface": "asgi",
        "host": host,
        "port": port,
        "workers": workers,
        "backlog": 4096,
        # The most connections that one process keeps. The other sockets are for calls to providers.
        "backpressure": sockets // 2,
        # Telling HTTP/2 from HTTP/1 means waiting for a connection's first bytes, and that wait has no time limit.
        "http": 1,
        "http1-header-read-timeout": settings.CLIENT_SECONDS * 1000,
        "log-level": "warning",
        "workers-kill-timeout": settings.DRAIN_SECONDS + _GRACE_SECONDS,
    }
    arguments = [f"--{name}={value}" for name, value in options.items()]
    flags = ["--no-ws", "--respawn-failed-workers"]
    return [sys.executable, "-P", "-m", "granian", *arguments, *flags, "routingplane.asgi:application"]
