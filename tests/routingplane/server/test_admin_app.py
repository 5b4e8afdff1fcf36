import asyncio
import itertools

from django.http import StreamingHttpResponse

from routingplane.server import admin_app

SCOPE = {"type": "http", "method": "GET", "path": "/admin/", "query_string": b"", "http_version": "1.1", "headers": []}


def test_a_download_stops_when_its_reader_leaves(monkeypatch):
    numbers, left = itertools.count(), asyncio.Event()

    def long_export(environ, start_response):
        start_response("200 OK", [])
        response = StreamingHttpResponse(b"row" for _ in itertools.islice(numbers, 5000))
        response.close = lambda: None
        return response

    async def receive():
        await left.wait()
        return {"type": "http.disconnect"}

    async def send(message):
        if message.get("body"):
            left.set()

    monkeypatch.setattr(admin_app, "_django", long_export)
    asyncio.run(admin_app.application(SCOPE, receive, send))
    assert 0 < next(numbers) < 100
