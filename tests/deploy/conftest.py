import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class HalfwayProvider(ThreadingHTTPServer):
    """Streams the start of an answer, and the rest only once `go_on` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.go_on = threading.Event()
        self.policy = {
            "providers": [{"id": "slow", "base_url": f"http://127.0.0.1:{self.server_port}/v1"}],
            "items": [{"id": "talker", "provider": "slow", "price": {"input": 1, "output": 1}}],
        }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self._event(choices=[{"index": 0, "delta": {"content": "first"}}])
        self.server.go_on.wait(60)
        self._event(choices=[{"index": 0, "delta": {"content": "last"}, "finish_reason": "stop"}])
        self._event(choices=[], usage={"prompt_tokens": 30, "completion_tokens": 12, "total_tokens": 42})
        self.wfile.write(b"data: [DONE]\n\n")

    def _event(self, **fields):
        self.wfile.write(f"data: {json.dumps({'id': 'c', 'object': 'chat.completion.chunk', **fields})}\n\n".encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def halfway():
    with HalfwayProvider() as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        yield provider
        provider.go_on.set()
        provider.shutdown()
