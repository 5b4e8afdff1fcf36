"""Write a neutral answer for a Messages caller."""

from secrets import token_hex

from routingplane.gateway.protocols.answers import StreamWriter, Summary
from routingplane.gateway.protocols.fields import Fields, join
from routingplane.gateway.protocols.messages.errors import error_event
from routingplane.gateway.protocols.neutral import Answer, AnswerPart, Stop, Thinking, ToolCall
from routingplane.gateway.protocols.signatures import tag_call, tag_thinking
from routingplane.gateway.protocols.sse import typed_event
from routingplane.gateway.protocols.tools import as_input

_STOPS: dict[Stop, str] = {
    "done": "end_turn",
    "tool": "tool_use",
    "limit": "max_tokens",
    "blocked": "refusal",
    "paused": "pause_turn",
}
_DELTA = b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,"delta":{"type":"%b_delta","%b":'


def _usage(summary: Summary) -> Fields:
    tokens = summary.tokens
    return {
        "input_tokens": tokens.input - tokens.cache_read - tokens.cache_write,
        "cache_creation_input_tokens": tokens.cache_write,
        "cache_read_input_tokens": tokens.cache_read,
        "output_tokens": tokens.output,
    }


def _stop(answer: Answer) -> Fields:
    reason = "refusal" if answer.refusal else "stop_sequence" if answer.stop_sequence else _STOPS[answer.stop]
    return {"stop_reason": reason, "stop_sequence": answer.stop_sequence}


def _message(summary: Summary, content: list[Fields], stop: Fields) -> Fields:
    head = {"id": f"msg_{token_hex(12)}", "type": "message", "role": "assistant", "model": summary.model}
    return head | {"content": content, **stop, "usage": _usage(summary)}


def _block(part: AnswerPart) -> Fields:
    if isinstance(part, ToolCall):
        return {"type": "tool_use", "id": tag_call(part), "name": part.name, "input": as_input(part.arguments)}
    if isinstance(part, Thinking):
        return {"type": "thinking", "thinking": part.text, "signature": tag_thinking(part.seal) if part.seal else ""}
    return {"type": "text", "text": part.text}


def write_answer(answer: Answer, summary: Summary) -> bytes:
    return join(_message(summary, [_block(part) for part in answer.parts], _stop(answer)))


class MessagesWriter(StreamWriter):
    def start(self) -> None:
        self._index = 0
        message = _message(self.summary(), [], {"stop_reason": None, "stop_sequence": None})
        message["usage"]["output_tokens"] = 0
        self.out.append(typed_event({"type": "message_start", "message": message}))

    def open(self, part: AnswerPart) -> None:
        block = _block(part)
        if isinstance(part, Thinking):
            block["signature"] = ""
        self.out.append(typed_event({"type": "content_block_start", "index": self._index, "content_block": block}))
        kind = block["type"].encode()
        self._opening = _DELTA % (
            self._index,
            *((b"input_json", b"partial_json") if kind == b"tool_use" else (kind, kind)),
        )

    def add(self, piece: str) -> None:
        self.out += (self._opening, join(piece), b"}}\n\n")

    def close(self, part: AnswerPart) -> None:
        if isinstance(part, Thinking) and part.seal:
            self._opening = _DELTA % (self._index, b"signature", b"signature")
            self.add(tag_thinking(part.seal))
        self.out.append(typed_event({"type": "content_block_stop", "index": self._index}))
        self._index += 1

    def end(self, answer: Answer) -> None:
        self.out.append(typed_event({"type": "message_delta", "delta": _stop(answer), "usage": _usage(self.summary())}))
        self.out.append(typed_event({"type": "message_stop"}))

    def fail(self, status: int, code: str, message: str) -> None:
        self.out.append(error_event(status, code, message, None))
