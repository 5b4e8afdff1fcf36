import asyncio
import itertools

import pytest
from django.http import HttpResponse, StreamingHttpResponse

from routingplane.server import admin_app


@pytest.fixture
def rows(monkeypatch):
    """/export is a long download, of these rows. Any other path is a page."""
    numbers = itertools.count()

    def site(environ, start_response):
        start_response("200 OK", [])
        export = StreamingHttpResponse(b"row" for _ in itertools.islice(numbers, 5000))
        response = export if environ["PATH_INFO"] == "/export" else HttpResponse(b"page")
        response.close = lambda: None
        return response

    monkeypatch.setattr(admin_app, "_django", site)
    return numbers


class Reader:
    """Takes the start of an answer. If it is `stalled`, it takes no more until it leaves."""

    def __init__(self, path, stalled=False):
        scope = {"type": "http", "method": "GET", "path": path, "query_string": b"", "http_version": "1.1"}
        self.stalled, self.left, self.status = stalled, asyncio.Event(), asyncio.Future()
        self.done = asyncio.create_task(admin_app.application({**scope, "headers": []}, self.receive, self.send))

    async def receive(self):
        await self.left.wait()
        return {"type": "http.disconnect"}

    async def send(self, message):
        if "status" in message:
            self.status.set_result(message["status"])
        elif self.stalled:
            await self.left.wait()

    async def leave(self):
        self.left.set()
        await self.done


def test_a_download_stops_when_its_reader_leaves(rows):
    async def scenario():
        reader = Reader("/export", stalled=True)
        await reader.status
        await reader.leave()

    asyncio.run(scenario())
    assert next(rows) < 100


def test_stalled_downloads_leave_threads_for_pages(rows):
    async def scenario():
        stalled = [Reader("/export", stalled=True) for _ in range(admin_app.THREADS + 1)]
        try:
            statuses = await asyncio.wait_for(asyncio.gather(*(reader.status for reader in stalled)), 30)
            assert sorted(statuses) == [200, 200, 503, 503, 503]
            assert await Reader("/").status == 200
        finally:
            await asyncio.gather(*(reader.leave() for reader in stalled))
        again = Reader("/export")
        assert await again.status == 200
        await again.leave()

    asyncio.run(scenario())
