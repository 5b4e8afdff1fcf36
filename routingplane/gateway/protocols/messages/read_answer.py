"""Read a Messages provider's answer."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from routingplane.gateway.protocols.answers import AnswerReader, Sink, decode, decode_event
from routingplane.gateway.protocols.claude import REDACTED, SIGNED
from routingplane.gateway.protocols.fields import NULL, Fields, is_object, text_of
from routingplane.gateway.protocols.neutral import BadAnswer, Stop, stopped_by

STOPS: dict[str, Stop] = {
    "max_tokens": "limit",
    "model_context_window_exceeded": "limit",
    "refusal": "blocked",
    "pause_turn": "paused",
}
_FAILURES = ("schema_enforcement_failed", "error")
_KNOWN = ("message_", "content_block_", "error")


class _Block(Struct, gc=False):
    """A block, or a delta of one or of the message."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    partial_json: str | None = None
    data: Any = None
    id: str | None = None
    name: str | None = None
    input: Raw = NULL
    stop_reason: str | None = None
    stop_sequence: str | None = None


class _Message(Struct, gc=False):
    model: str | None = None
    content: list[_Block] | None = None
    stop_reason: str | None = None
    stop_sequence: str | None = None
    usage: Fields | None = None
    error: Any = None


class _Event(Struct, gc=False):
    type: str = ""
    index: int | None = None
    message: _Message | str | None = None
    content_block: _Block | None = None
    delta: _Block | None = None
    usage: Fields | None = None
    error: Any = None


_MESSAGE, _EVENT = msgspec.json.Decoder(_Message), msgspec.json.Decoder(_Event)


class MessagesReader(AnswerReader):
    def __init__(self, sink: Sink, choices: int = 1) -> None:
        super().__init__(sink)
        # The type of the last event.
        self.kind = ""
        self._signature: dict[int | None, str] = {}
        self._calls: set[int | None] = set()

    def whole(self, data: bytes) -> None:
        message = decode(data, _MESSAGE)
        self._count(message.usage)
        if message.error or message.content is None:
            raise BadAnswer(message.error)
        self._stopped(message.stop_reason or "end_turn", message.stop_sequence)
        self._message(message)
        self.end()

    def event(self, name: bytes, data: bytes) -> None:
        self.kind, event = decode_event(name, data, _EVENT, _KNOWN)
        if event is None:
            return
        if self.kind == "content_block_delta" and (delta := event.delta):
            self._delta(event.index, delta)
        elif self.kind == "error" or event.error:
            raise BadAnswer(event.error or (event.message if isinstance(event.message, str) else None))
        elif self.kind == "content_block_start" and event.content_block:
            self._start(event.index, event.content_block)
        elif self.kind == "content_block_stop":
            self._stop(event.index)
        elif self.kind == "message_start" and isinstance(event.message, _Message):
            self._count(event.message.usage)
            self._message(event.message)
        elif self.kind == "message_delta":
            self._count(event.usage)
            if event.delta and event.delta.stop_reason:
                self._stopped(event.delta.stop_reason, event.delta.stop_sequence)
        elif self.kind == "message_stop":
            if not (self.stop or self.sink.begun):
                raise BadAnswer
            self.done = True

    def _count(self, usage: Fields | None) -> None:
        """Counts are running totals: each replaces the one before, unless it is null."""
        if usage:
            self.usage = (self.usage or {}) | {name: count for name, count in usage.items() if count is not None}

    def _stopped(self, reason: str, sequence: str | None) -> None:
        if reason in _FAILURES:
            raise stopped_by(reason)
        self.stop, self.stop_sequence = STOPS.get(reason, "done"), sequence

    def _message(self, message: _Message) -> None:
        self.model = message.model
        for position, block in enumerate(message.content or ()):
            self._start(position, block)
            self._stop(position)

    def _start(self, index: int | None, block: _Block) -> None:
        if block.type == "tool_use":
            self._calls.add(index)
            self.sink.call(index, block.id, block.name or "")
            if is_object(block.input) and (arguments := text_of(block.input)).strip("{} \t\r\n"):
                self.sink.arguments(index, arguments)
        elif block.type == "redacted_thinking" and isinstance(block.data, str):
            self.signatures.append(block.data)
            self.sink.seal(REDACTED + block.data)
        elif block.type in ("text", "thinking"):
            if block.type == "thinking":
                self._signature[index] = ""
            self._delta(index, block)
        else:
            self.sink.other()

    def _delta(self, index: int | None, delta: _Block) -> None:
        if delta.text:
            self.sink.text(delta.text)
        elif delta.partial_json:
            if index in self._calls:
                self.sink.arguments(index, delta.partial_json)
            else:
                self.sink.other()
        elif delta.thinking:
            self.sink.thinking(delta.thinking)
        if delta.signature:
            self._signature[index] = self._signature.get(index, "") + delta.signature

    def _stop(self, index: int | None) -> None:
        if (signature := self._signature.pop(index, None)) is not None:
            self.signatures.append(signature)
            self.sink.seal(signature and SIGNED + signature)
