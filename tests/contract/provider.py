"""A provider on loopback that gives the replies it was told to, and notes each request."""

import contextlib
import json
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import msgspec

USUAL_ANSWER = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "model": "upstream",
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hello"}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12},
}
ENDLESS_SECONDS = 20


class Reply(msgspec.Struct, forbid_unknown_fields=True):
    """`json` is a whole answer. `events` is a stream: a text goes as it is, and a map as one event named by its `type`.

    `forever` is an event that follows them again and again. `wait` is the seconds before the reply, and `drop` hangs up
    in its place. A request whose body holds the text `if_contains` gets the reply `then` instead.
    """

    json: Any = None
    events: list[Any] | None = None
    forever: Any = None
    status: int = 200
    headers: dict[str, Any] = {}
    wait: float = 0
    drop: bool = False
    if_contains: str | None = None
    then: "Reply | None" = None

    def chunks(self):
        if self.json is not None:
            yield json.dumps(self.json).encode()
        yield from map(_event, self.events or ())
        ends = time.monotonic() + ENDLESS_SECONDS
        while self.forever and time.monotonic() < ends:
            yield _event(self.forever)
            time.sleep(0.002)


def _event(event):
    if isinstance(event, dict):
        lines = [f"event: {event['type']}"] if "type" in event else []
        event = "\n".join([*lines, f"data: {json.dumps(event)}"])
    return f"{event}\n\n".encode()


class Provider(ThreadingHTTPServer):
    """Use it in a `with` block. A request under `url/NAME/` gets NAME's next reply, and the last reply repeats.

    Under `url/usual/` every request gets `USUAL_ANSWER`.
    """

    request_queue_size = 256

    def __init__(self, replies=()):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._replies = {"usual": [Reply(USUAL_ANSWER)], **dict(replies)}
        self._turns, self._requests, self._lock = Counter(), [], threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def reply_to(self, name, request):
        with self._lock:
            self._requests.append((name, request))
            replies, turn = self._replies[name], self._turns[name]
            self._turns[name] += 1
        return replies[min(turn, len(replies) - 1)]

    def take_requests(self):
        """The requests under each name since this was last called, each as {path, headers, body}."""
        with self._lock:
            requests, self._requests = self._requests, []
        return {name: [request for under, request in requests if under == name] for name in self._replies}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        name, _, path = self.path[1:].partition("/")
        headers = {header.lower(): value for header, value in self.headers.items()}
        reply = self.server.reply_to(name, {"path": f"/{path}", "headers": headers, "body": json.loads(body)})
        if reply.if_contains and reply.if_contains.encode() in body:
            reply = reply.then
        time.sleep(reply.wait)
        if reply.drop:
            return
        with contextlib.suppress(ConnectionError):
            self.send_response(reply.status)
            content_type = "application/json" if reply.events is None else "text/event-stream"
            for header, value in ({"Content-Type": content_type} | reply.headers).items():
                self.send_header(header, str(value))
            self.end_headers()
            for chunk in reply.chunks():
                self.wfile.write(chunk)

    def log_message(self, *arguments):
        pass
