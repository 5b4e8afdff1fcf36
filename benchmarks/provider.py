"""A provider of chat and Messages that answers at once, so that what is measured is the gateway before it.

It never parses a request, and costs some microseconds for each. A request that says LONG_STREAM gets a long stream at
full speed, and one that says PACED_STREAM gets the same one chunk at a time.
`python -m benchmarks.provider PORT` runs it.
"""

import asyncio
import json
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import cast

import uvloop

from tests.support.client import answers
from tests.support.processes import Process, free_port

ANSWER = "The capital of Australia is Canberra."
USAGE = {"prompt_tokens": 20, "completion_tokens": 8, "total_tokens": 28}
LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")
STREAM = re.compile(rb'"stream": ?true')
LONG_STREAM, PACED_STREAM = "Write at length.", "Write at length, slowly."
LONG_CHUNKS, WORD = 500, "word "
SECONDS_A_CHUNK = 0.01
ENDS = 32 * 1024
_STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_NOT_FOUND = b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n"


def _completion(kind: str, choices: list[dict], **more: object) -> str:
    return json.dumps({"id": "chatcmpl-1", "object": kind, "created": 1, "model": "m", "choices": choices, **more})


def _message(content: list[dict], stop_reason: str | None) -> dict:
    usage = {"input_tokens": 20, "output_tokens": 8}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "stop_sequence": None}
    return head | {"content": content, "stop_reason": stop_reason, "usage": usage}


def _chat_events(words: list[str]) -> list[str]:
    chunk = partial(_completion, "chat.completion.chunk")
    events = [
        *(chunk([{"index": 0, "delta": {"content": word}}]) for word in words),
        chunk([{"index": 0, "delta": {}, "finish_reason": "stop"}]),
        chunk([], usage=USAGE),
        "[DONE]",
    ]
    return [f"data: {event}\n\n" for event in events]


def _messages_events(words: list[str]) -> list[str]:
    events: list[dict] = [
        {"type": "message_start", "message": _message([], None)},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}} for word in words),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 8}},
        {"type": "message_stop"},
    ]
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


class Answers:
    """One protocol's answers, as they go on the wire."""

    def __init__(self, whole: str, events: Callable[[list[str]], list[str]]) -> None:
        def pieces(words: list[str]) -> list[bytes]:
            return [_STREAM_HEAD, *(f"{len(each):x}\r\n{each}\r\n".encode() for each in (*events(words), ""))]

        head = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(whole)}\r\n\r\n"
        self.whole = (head + whole).encode()
        self.short = b"".join(pieces([f"{word} " for word in ANSWER.split()]))
        # LiteLLM ends a stream in which one chunk repeats a hundred times.
        self.long = pieces([f"{number % 10}{WORD}" for number in range(LONG_CHUNKS)])


_choice = {"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}
# Most of a long prompt was read from the cache.
_cached = {"prompt_tokens": 5000, "completion_tokens": 8, "prompt_tokens_details": {"cached_tokens": 4900}}
ANSWERS = {
    b"/v1/chat/completions": Answers(_completion("chat.completion", [_choice], usage=USAGE), _chat_events),
    b"/v1/messages": Answers(json.dumps(_message([{"type": "text", "text": ANSWER}], "end_turn")), _messages_events),
    b"/cached/v1/chat/completions": Answers(_completion("chat.completion", [_choice], usage=_cached), _chat_events),
}


class Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport, self.received, self.skipped = cast(asyncio.Transport, transport), bytearray(), 0

    def data_received(self, data: bytes) -> None:
        """Keeps only the ends of a long request. All of it would take longer or shorter by how its bytes arrive."""
        self.received += data[:ENDS]
        self.received += data[max(ENDS, len(data) - ENDS) :]
        self.skipped += max(0, len(data) - 2 * ENDS)
        if (extra := len(self.received) - 2 * ENDS) > 0:
            del self.received[ENDS:-ENDS]
            self.skipped += extra
        if (head := self.received.find(b"\r\n\r\n")) >= 0:
            length = LENGTH.search(self.received, 0, head)
            # No client here sends a request before the last one is answered.
            if len(self.received) + self.skipped >= head + 4 + (int(length[1]) if length else 0):
                self.answer(bytes(self.received))
                self.received, self.skipped = bytearray(), 0

    def answer(self, request: bytes) -> None:
        if request.startswith(b"GET"):
            self.transport.write(ANSWERS[b"/v1/chat/completions"].whole)
        elif not (answers := ANSWERS.get(request.split(b" ", 2)[1].partition(b"?")[0])):
            self.transport.write(_NOT_FOUND)
        elif not STREAM.search(request):
            self.transport.write(answers.whole)
        elif PACED_STREAM.encode() in request:
            self.pace(iter(answers.long))
        else:
            self.transport.write(b"".join(answers.long) if LONG_STREAM.encode() in request else answers.short)

    def pace(self, pieces: Iterator[bytes]) -> None:
        if (piece := next(pieces, None)) and not self.transport.is_closing():
            self.transport.write(piece)
            asyncio.get_running_loop().call_later(SECONDS_A_CHUNK, self.pace, pieces)


class Provider(Process):
    """The provider in a process of its own. `url` is its base address."""

    def __init__(self, directory: Path) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/v1"
        self.cached_url = f"http://127.0.0.1:{self.port}/cached/v1"
        command = [sys.executable, "-m", __name__, self.port]
        super().__init__(
            "provider", command, directory, ready=lambda: answers(self.port, "/"), cwd=Path(__file__).parents[1]
        )


async def serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
