"""The admin as an ASGI app, in a pool of its own. A download that its reader has left gives its thread back."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from a2wsgi import WSGIMiddleware
from django.core.handlers.wsgi import WSGIHandler

from routingplane.core import database, http

THREADS = 3
_GONE = "routingplane.gone"
_django = WSGIHandler()


def _wsgi(environ: Any, start_response: Any) -> Iterator[bytes]:
    database.drop_stale_connection()
    with closing(_django(environ, start_response)) as response:
        for chunk in response:
            if environ["asgi.scope"][_GONE].is_set():
                return
            yield chunk


_pool: Any = WSGIMiddleware(_wsgi, workers=THREADS)


async def application(scope: http.Scope, receive: http.Receive, send: http.Send) -> None:
    gone, watching = threading.Event(), []

    # a2wsgi needs coroutines here, and Granian gives bare awaitables.
    async def take() -> Any:
        return await receive()

    async def give(message: Any) -> None:
        # Granian drops what is sent to a reader who has left without a word, so an export would run to its end.
        if message["type"] == "http.response.start" and b"content-length" not in dict(message["headers"]):
            watching.append(asyncio.create_task(watch()))
        await send(message)

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        gone.set()

    try:
        await _pool({**scope, _GONE: gone}, take, give)
    finally:
        for task in watching:
            task.cancel()
