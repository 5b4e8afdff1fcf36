"""A local HTTP server that stands for a webhook's receiver, a chat service or a proxy."""

import threading
import time
from concurrent.futures import wait
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook

from billing.webhooks import retries


class Receiver(ThreadingHTTPServer):
    """Gives the `answers` (status, headers, and a body if any) in turn, then 204.

    At /slow it says nothing until it is closed.
    """

    request_queue_size = 100

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.got, self.targets, self.closing = [], [], [], threading.Event()

    def events(self, secret):
        return [Webhook(secret).verify(body, headers) for _, body, headers in self.got]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.targets.append(f"POST {self.path}")
        if self.path == "/slow":
            self.server.closing.wait()
        else:
            self.server.got.append((time.monotonic(), body, dict(self.headers)))
        status, headers, *content = self.server.answers.pop(0) if self.server.answers else (204, {})
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.writelines(content)

    def do_CONNECT(self):
        self.server.targets.append(f"CONNECT {self.path}")
        self.send_error(403)

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        wait(retries._under_way)
        retries._under_way.clear()
        server.shutdown()
