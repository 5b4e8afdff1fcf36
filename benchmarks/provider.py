"""An OpenAI-style provider that answers at once, so that what is measured is the gateway before it.

It never parses a request, and costs some microseconds for each. `python -m benchmarks.provider PORT` runs it.
"""

import asyncio
import json
import re
import sys
from pathlib import Path
from typing import cast

import uvloop

from tests.support.client import answers
from tests.support.processes import Process, free_port

ANSWER = "The capital of Australia is Canberra."
USAGE = {"prompt_tokens": 20, "completion_tokens": 8, "total_tokens": 28}
LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")
STREAM = re.compile(rb'"stream": ?true')


def _completion(kind: str, choices: list[dict], **more: object) -> str:
    return json.dumps({"id": "chatcmpl-1", "object": kind, "created": 1, "model": "m", "choices": choices, **more})


def _response(content_type: str, body: str) -> bytes:
    return f"HTTP/1.1 200 OK\r\ncontent-type: {content_type}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()


_message = {"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
_events = [
    *(
        _completion("chat.completion.chunk", [{"index": 0, "delta": {"content": f"{word} "}}])
        for word in ANSWER.split()
    ),
    _completion("chat.completion.chunk", [{"index": 0, "delta": {}, "finish_reason": "stop"}]),
    _completion("chat.completion.chunk", [], usage=USAGE),
    "[DONE]",
]
WHOLE = _response("application/json", _completion("chat.completion", [_message], usage=USAGE))
STREAMED = _response("text/event-stream", "".join(f"data: {event}\n\n" for event in _events))


class Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport, self.received = cast(asyncio.Transport, transport), bytearray()

    def data_received(self, data: bytes) -> None:
        self.received += data
        while (head := self.received.find(b"\r\n\r\n")) >= 0:
            length = LENGTH.search(self.received, 0, head)
            end = head + 4 + (int(length[1]) if length else 0)
            if len(self.received) < end:
                return
            self.transport.write(STREAMED if STREAM.search(self.received, head, end) else WHOLE)
            del self.received[:end]


class Provider(Process):
    """The provider in a process of its own. `url` is its base address."""

    def __init__(self, directory: Path) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/v1"
        command = [sys.executable, "-m", __name__, self.port]
        super().__init__(
            "provider", command, directory, ready=lambda: answers(self.port, "/"), cwd=Path(__file__).parents[1]
        )


async def serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
