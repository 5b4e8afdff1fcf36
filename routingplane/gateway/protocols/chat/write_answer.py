"""Write a neutral answer for a chat caller.

Of an answer, chat clients reliably send back only the text and the calls. So signed thinking rides in the id of the
call that follows it.
"""

import time
from secrets import token_hex

from routingplane.gateway.protocols.answers import StreamWriter, Summary
from routingplane.gateway.protocols.chat.errors import error_event
from routingplane.gateway.protocols.chat.read_answer import DONE
from routingplane.gateway.protocols.fields import Fields, join
from routingplane.gateway.protocols.neutral import Answer, AnswerPart, Refusal, Stop, Text, Thinking, ToolCall
from routingplane.gateway.protocols.signatures import tag_call
from routingplane.gateway.protocols.sse import event

_FINISH: dict[Stop, str] = {
    "done": "stop",
    "tool": "tool_calls",
    "limit": "length",
    "blocked": "content_filter",
    "paused": "length",
}
_FIELDS = {Text: b"content", Refusal: b"refusal", Thinking: b"reasoning_content"}


def _head(kind: str, model: str) -> Fields:
    return {"id": f"chatcmpl-{token_hex(12)}", "object": kind, "created": int(time.time()), "model": model}


def _usage(summary: Summary) -> Fields:
    tokens = summary.tokens
    return {
        "prompt_tokens": tokens.input,
        "completion_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
        "prompt_tokens_details": {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write},
        "completion_tokens_details": {"reasoning_tokens": summary.reasoning_tokens},
    }


def _kind(call: ToolCall) -> tuple[str, str]:
    return ("custom", "input") if call.kind == "freeform" else ("function", "arguments")


def _call(call: ToolCall, before: list[Thinking]) -> Fields:
    kind, field = _kind(call)
    spelt = {"id": tag_call(call, before), "type": kind, kind: {"name": call.name, field: call.arguments}}
    before.clear()
    return spelt


def write_answer(answer: Answer, summary: Summary) -> bytes:
    calls, thinking, before = [], [], []
    for part in answer.parts:
        if isinstance(part, Thinking):
            thinking.append(part.text)
            before.append(part)
        elif isinstance(part, ToolCall):
            calls.append(_call(part, before))
    content = answer.text or (None if calls or answer.refusal else "")
    message: Fields = {"role": "assistant", "content": content, "refusal": answer.refusal or None}
    if any(thinking):
        message["reasoning_content"] = "".join(thinking)
    if calls:
        message["tool_calls"] = calls
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _FINISH[answer.stop]}
    return join(_head("chat.completion", summary.model) | {"choices": [choice], "usage": _usage(summary)})


class ChatWriter(StreamWriter):
    def start(self) -> None:
        self._head = b"data: " + join(_head("chat.completion.chunk", self.summary().model))[:-1]
        self._before: list[Thinking] = []
        self._calls = 0
        self._chunk({"role": "assistant", "content": ""})

    def _chunk(self, delta: Fields, finish: str | None = None) -> None:
        choice = join({"index": 0, "delta": delta, "finish_reason": finish})
        self.out.append(b'%b,"choices":[%b]}\n\n' % (self._head, choice))

    def open(self, part: AnswerPart) -> None:
        if isinstance(part, ToolCall):
            self._chunk({"tool_calls": [{"index": self._calls} | _call(part, self._before)]})
            kind, field = _kind(part)
            opening, closing = (
                b'"tool_calls":[{"index":%d,"%b":{"%b":' % (self._calls, kind.encode(), field.encode()),
                b"}}]",
            )
            self._calls += 1
        else:
            opening, closing = b'"%b":' % _FIELDS[type(part)], b""
        self._opening = b'%b,"choices":[{"index":0,"delta":{%b' % (self._head, opening)
        self._closing = closing + b'},"finish_reason":null}]}\n\n'

    def add(self, piece: str) -> None:
        self.out += (self._opening, join(piece), self._closing)

    def close(self, part: AnswerPart) -> None:
        if isinstance(part, Thinking):
            self._before.append(part)

    def end(self, answer: Answer) -> None:
        self._chunk({}, _FINISH[answer.stop])
        if self.wants_usage:
            self.out.append(b'%b,"choices":[],"usage":%b}\n\n' % (self._head, join(_usage(self.summary()))))
        self.out.append(event(DONE))

    def fail(self, status: int, code: str, message: str) -> None:
        self.out.append(error_event(status, code, message, None))
