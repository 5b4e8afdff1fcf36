"""What a web process does before its first request and after its last."""

import asyncio
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

from django.conf import settings
from django.urls import get_resolver

from routingplane.access import last_use
from routingplane.audit import tracing
from routingplane.core import http, loop_database, memory, polling, redis
from routingplane.core.jobs import JOBS
from routingplane.core.schedule import Schedule
from routingplane.gateway import app as gateway
from routingplane.server import saved_caches

# Read on import, since a parent that dies during the start-up must be noticed too.
_PARENT = os.getppid()


async def run(receive: http.Receive, send: http.Send) -> None:
    await receive()
    threading.Thread(target=_stop_with_parent, name="orphan", daemon=True).start()
    try:
        await asyncio.to_thread(_warm_up)
    except Exception:
        await send({"type": "lifespan.startup.failed", "message": traceback.format_exc()})
        return
    # With no Redis, or while it is away, no worker gets any task.
    schedule = Schedule(JOBS.values(), threads=1, on_duty=lambda: not redis.available())
    schedule.start()
    stopping = _listen_for_stop_signals()
    await send({"type": "lifespan.startup.complete"})

    # Granian sends the shutdown message only once every connection has closed, and kills the process if one never does.
    closed = asyncio.ensure_future(receive())
    closed.add_done_callback(lambda _: stopping.set())
    await stopping.wait()
    await asyncio.wait([closed], timeout=settings.DRAIN_SECONDS)
    await gateway.shut_down()
    await closed
    schedule.stop()
    await loop_database.close()
    await asyncio.to_thread(tracing.shut_down)
    await send({"type": "lifespan.shutdown.complete"})


def _warm_up() -> None:
    get_resolver("routingplane.api.urls").url_patterns  # noqa: B018 - imports the views, and so declares their caches
    saved_caches.start(polling.start())
    last_use.start_writing()
    memory.collect_seldom()


def _listen_for_stop_signals() -> asyncio.Event:
    """Granian's own handlers still run."""
    heard, loop = asyncio.Event(), asyncio.get_running_loop()

    def hear(original: Callable[..., Any], *arguments: Any) -> None:
        loop.call_soon_threadsafe(heard.set)
        original(*arguments)

    for number in (signal.SIGTERM, signal.SIGINT):
        if callable(original := signal.getsignal(number)):
            signal.signal(number, partial(hear, original))
            signal.siginterrupt(number, False)
    return heard


def _stop_with_parent() -> None:
    """A web process whose `serve` was killed would otherwise keep the port, with nobody to stop it."""
    while os.getppid() == _PARENT:
        time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)
