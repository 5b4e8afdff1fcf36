"""One process serves it all: the API and the gateway on the event loop and a fixed pool, the admin in a pool apart."""

import asyncio
import os
import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import django
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "routingplane.settings")
django.setup(set_prefix=False)

from routingplane.api.application import application as api  # noqa: E402
from routingplane.core import (  # noqa: E402
    caches,
    http,
    jobs,
    memory,
)
from routingplane.gateway import app as gateway  # noqa: E402
from routingplane.gateway import simulated  # noqa: E402
from routingplane.server import admin_app  # noqa: E402 - these need Django set up

_PROBES = ("/healthz", "/readyz", "/metrics")


async def application(scope: http.Scope, receive: http.Receive, send: http.Send) -> None:
    if scope["type"] == "lifespan":
        await _lifespan(receive, send)
    elif (path := scope["path"]) in gateway.ROUTES:
        await gateway.application(scope, receive, send)
    elif path.startswith("/simulated/") and settings.DEMO:
        await simulated.application(scope, receive, send)
    elif path.startswith("/v1/") or path in _PROBES:
        await api(scope, receive, send)
    else:
        await admin_app.application(scope, receive, send)


async def _lifespan(receive: http.Receive, send: http.Send) -> None:
    await receive()
    stopping = _hear_stop_signals()
    await send({"type": "lifespan.startup.complete"})
    # Granian speaks again only once every connection has closed, and kills the process if one never does.
    closed = asyncio.ensure_future(receive())
    closed.add_done_callback(lambda _: stopping.set())
    await stopping.wait()
    await asyncio.wait([closed], timeout=settings.DRAIN_SECONDS)
    await gateway.shut_down()
    await closed
    await send({"type": "lifespan.shutdown.complete"})


def _hear_stop_signals() -> asyncio.Event:
    """Beside the server's own handlers, not in their place."""
    heard, loop = asyncio.Event(), asyncio.get_running_loop()

    def hear(servers: Callable[..., Any], *arguments: Any) -> None:
        loop.call_soon_threadsafe(heard.set)
        servers(*arguments)

    for number in (signal.SIGTERM, signal.SIGINT):
        if callable(servers := signal.getsignal(number)):
            signal.signal(number, partial(hear, servers))
            signal.siginterrupt(number, False)
    return heard


def _warm_up() -> None:
    from django.urls import get_resolver

    get_resolver("routingplane.api.urls").url_patterns  # noqa: B018 - imports the views, and what they watch
    caches.start_polling()
    jobs.start_schedule()
    memory.collect_seldom()


def _stop_with_parent(parent: int) -> None:
    """A worker whose `serve` was killed would otherwise keep the port, with nobody to stop it."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os.kill(os.getpid(), signal.SIGTERM)


# In a thread, since Django refuses to query where an event loop may be running.
(_warming := threading.Thread(target=_warm_up)).start()
_warming.join()
threading.Thread(target=_stop_with_parent, args=(os.getppid(),), name="orphan", daemon=True).start()
