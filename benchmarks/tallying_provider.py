"""A provider of all five protocols that fails now and then, and keeps its own tally of the tokens that it served."""

import contextlib
import os
import random
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

import django

# Each call has one of these in its prompt.
CALL_NAME = re.compile(rb"call-[0-9a-f]{32}")
USD_PER_MILLION = {"input": 1, "output": 3}
MISHAPS = {None: 96, "error": 1, "rate limit": 1, "no answer": 1, "cut stream": 1}
_COUNTS = {
    "input": re.compile(rb'"(?:prompt_tokens|input_tokens|promptTokenCount|inputTokens)":(\d+)'),
    "output": re.compile(rb'"(?:completion_tokens|output_tokens|candidatesTokenCount|outputTokens)":(\d+)'),
}


def _speakers() -> dict[str, Callable[[bytes], bytes | list[bytes]]]:
    """The simulated provider's, by the end of the path. They cannot be imported before Django is set up."""
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tests.settings")
    django.setup()
    from routingplane.gateway.simulated import protocols

    return {
        **{name: partial(protocols.door, name) for name in ("responses", "messages")},
        "completions": partial(protocols.door, "chat"),
        "generateContent": partial(protocols.gemini, False),
        "streamGenerateContent": partial(protocols.gemini, True),
        "converse": partial(protocols.converse, False),
        "converse-stream": partial(protocols.converse, True),
        "embeddings": protocols.embeddings,
    }


class TallyingProvider(ThreadingHTTPServer):
    """Use it in a `with` block. `nanos` has what it would bill for each call, in billionths of a dollar."""

    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.nanos: Counter[str] = Counter()
        self.speakers, self._lock = _speakers(), threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()

    def bill(self, call: str, answer: bytes) -> None:
        tokens = {kind: max(map(int, pattern.findall(answer)), default=0) for kind, pattern in _COUNTS.items()}
        with self._lock:
            self.nanos[call] += sum(tokens[kind] * rate * 1000 for kind, rate in USD_PER_MILLION.items())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: TallyingProvider

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        operation = re.split("[/:]", self.path.partition("?")[0])[-1]
        (mishap,) = random.choices(list(MISHAPS), list(MISHAPS.values()))
        if mishap == "no answer":
            self.close_connection = True
        elif mishap in ("error", "rate limit"):
            self._whole(500 if mishap == "error" else 429, b'{"error": {"message": "Try again."}}')
        else:
            answer = self.server.speakers[operation](body)
            # The gateway's own health checks have no name, and are not in the ledger.
            if named := CALL_NAME.search(body):
                self.server.bill(named[0].decode(), answer if isinstance(answer, bytes) else b"".join(answer))
            if isinstance(answer, bytes):
                self._whole(200, answer)
            else:
                self._stream(operation, list(filter(None, answer)), cut=mishap == "cut stream")

    def _head(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _whole(self, status: int, body: bytes) -> None:
        self._head(status, {"Content-Type": "application/json", "Content-Length": str(len(body)), "Retry-After": "1"})
        self.wfile.write(body)

    def _stream(self, operation: str, pieces: list[bytes], cut: bool) -> None:
        kind = "application/vnd.amazon.eventstream" if operation == "converse-stream" else "text/event-stream"
        self._head(200, {"Content-Type": kind, "Transfer-Encoding": "chunked"})
        for piece in pieces[: len(pieces) // 2] if cut else [*pieces, b""]:
            time.sleep(0.01)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.close_connection = cut

    def log_message(self, *arguments: Any) -> None:
        pass
