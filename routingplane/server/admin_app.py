"""The admin as an ASGI application, in a thread pool of its own.

No thread waits for a client to send. Only a download waits for one to read, and downloads never get all the threads.
"""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import closing
from itertools import takewhile
from typing import Any

from a2wsgi import WSGIMiddleware
from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.backends.db import SessionStore
from django.core.handlers.wsgi import WSGIHandler
from django.http import FileResponse, parse_cookie

from routingplane.core import database, http, threads
from routingplane.core.errors import Forbidden, Refusal

THREADS = 4
DOWNLOADS = 2
ANONYMOUS_BODY_LIMIT = http.UNCOUNTED_BYTES
# Above the largest file that any page takes, so that the page itself can usually say that a file is too large.
BODY_LIMIT = 80 * http.MIB
_GONE = "routingplane.gone"
_django: Any = WSGIHandler()
_downloads = threading.BoundedSemaphore(DOWNLOADS)


def _wsgi(environ: Any, start_response: Any) -> Iterator[bytes]:
    database.drop_stale_connection()
    head: list[Any] = []
    with closing(_django(environ, lambda *parts: head.extend(parts))) as response:
        if not response.streaming or isinstance(response, FileResponse):
            start_response(*head)
            # One piece, which the event loop sends once this thread is free again.
            yield b"".join(response)
        elif _downloads.acquire(blocking=False):
            try:
                start_response(*head)
                yield from takewhile(lambda _: not environ["asgi.scope"][_GONE].is_set(), response)
            finally:
                _downloads.release()
        else:
            start_response("503 Service Unavailable", [("Content-Type", "text/plain"), ("Retry-After", "10")])
            yield f"{DOWNLOADS} downloads are running already. Try again when one has ended.".encode()


_pool: Any = WSGIMiddleware(_wsgi, workers=THREADS)


async def application(scope: http.Scope, receive: http.Receive, send: http.Send) -> None:
    try:
        body = await _read_body(scope, receive)
    except Refusal as refusal:
        headers = [(b"content-type", b"text/plain; charset=utf-8")]
        await send({"type": "http.response.start", "status": refusal.status, "headers": headers})
        await http.linger(receive, send, refusal.message.encode())
    except http.Gone:
        pass
    else:
        await _answer(scope, body, receive, send)


async def _read_body(scope: http.Scope, receive: http.Receive) -> bytes:
    """Only someone who is signed in may send a large body."""
    # Django reads no body whose length is not declared.
    if not (length := int(http.header(scope, b"content-length") or 0)):
        return b""
    if length > ANONYMOUS_BODY_LIMIT and not await threads.run(_is_signed_in, http.header(scope, b"cookie") or b""):
        raise Forbidden("You are not signed in. Sign in, then send the form again.")
    return await http.read_body(scope, receive, BODY_LIMIT)


def _is_signed_in(cookies: bytes) -> bool:
    with database.required():
        return SESSION_KEY in SessionStore(parse_cookie(cookies.decode("latin-1")).get(settings.SESSION_COOKIE_NAME))


async def _answer(scope: http.Scope, body: bytes, receive: http.Receive, send: http.Send) -> None:
    gone, watching = threading.Event(), []

    async def take() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    async def give(message: Any) -> None:
        # Granian silently drops what is sent to a reader who has left, so an export would run to its end.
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
