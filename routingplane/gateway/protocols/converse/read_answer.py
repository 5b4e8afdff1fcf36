"""Read a Converse provider's answer."""

import msgspec
from msgspec import Raw, Struct

from routingplane.gateway.protocols.answers import AnswerReader, Sink, decode
from routingplane.gateway.protocols.claude import REDACTED, SIGNED
from routingplane.gateway.protocols.converse.frames import BROKEN, FAILURE
from routingplane.gateway.protocols.fields import NULL, Fields, is_object, text_of
from routingplane.gateway.protocols.neutral import BadAnswer, Stop, stopped_by

_STOPS: dict[str, Stop] = {
    "max_tokens": "limit",
    "model_context_window_exceeded": "limit",
    "content_filtered": "blocked",
    "guardrail_intervened": "blocked",
    "refusal": "blocked",
}


class _Use(Struct, rename="camel", gc=False):
    tool_use_id: str | None = None
    name: str | None = None
    type: str | None = None
    # An object in a whole answer, and a piece of its text in a stream.
    input: Raw = NULL


class _Reasoning(Struct, rename="camel", gc=False):
    text: str | None = None
    signature: str | None = None
    redacted_content: str | None = None
    reasoning_text: "_Reasoning | None" = None


class _Block(Struct, rename="camel", gc=False):
    text: str | None = None
    tool_use: _Use | None = None
    reasoning_content: _Reasoning | None = None
    citations_content: "_Content | None" = None


class _Content(Struct, gc=False):
    content: list[_Block] = []


class _Output(Struct, gc=False):
    message: _Content


class _Payload(Struct, rename="camel", gc=False):
    """A whole answer, or any event of a stream."""

    output: _Output | None = None
    content_block_index: int = 0
    start: _Block | None = None
    delta: _Block | None = None
    stop_reason: str | None = None
    usage: Fields | None = None
    message: str | None = None


_PAYLOAD, _TEXT = msgspec.json.Decoder(_Payload), msgspec.json.Decoder(str)


class ConverseReader(AnswerReader):
    def __init__(self, sink: Sink, choices: int = 1) -> None:
        super().__init__(sink)
        self._seals: dict[int, str] = {}
        self._calls: set[int] = set()

    def whole(self, data: bytes) -> None:
        answer = decode(data, _PAYLOAD)
        self.usage = answer.usage
        if not answer.output:
            raise BadAnswer(answer.message)
        self._stopped(answer.stop_reason)
        for index, block in enumerate(answer.output.message.content):
            self._block(index, block)
            self._close(index)
        self.end()

    def event(self, name: bytes, data: bytes) -> None:
        if name == BROKEN:
            raise BadAnswer
        if name.startswith(FAILURE):
            said = decode(data, _PAYLOAD).message if data else None
            raise BadAnswer({"type": name.removeprefix(FAILURE).decode(errors="replace"), "message": said})
        event = decode(data, _PAYLOAD)
        if block := event.delta or event.start:
            self._block(event.content_block_index, block)
        elif name == b"contentBlockStop":
            self._close(event.content_block_index)
        elif name == b"messageStop":
            self._stopped(event.stop_reason)
        elif name == b"metadata":
            self.usage = event.usage or self.usage
            self.done = self.stop is not None

    def _stopped(self, reason: str | None) -> None:
        if reason and reason.startswith("malformed"):
            raise stopped_by(reason)
        self.stop = _STOPS.get(reason or "", "done")

    def _block(self, index: int, block: _Block) -> None:
        if block.text:
            self.sink.text(block.text)
        elif use := block.tool_use:
            self._use(index, use)
        elif reasoning := block.reasoning_content:
            self._think(index, reasoning.reasoning_text or reasoning)
        elif block.citations_content:
            for each in block.citations_content.content:
                self._block(index, _Block(each.text or ""))
        elif block.text is None:
            self.sink.other()

    def _use(self, index: int, use: _Use) -> None:
        if use.name and use.type != "server_tool_use":
            self._calls.add(index)
            self.sink.call(index, use.tool_use_id, use.name)
        if index not in self._calls:
            self.sink.other()
        elif use.input != NULL:
            piece = text_of(use.input) if is_object(use.input) else decode(bytes(use.input), _TEXT)
            if piece:
                self.sink.arguments(index, piece)

    def _think(self, index: int, reasoning: _Reasoning) -> None:
        if reasoning.text:
            self.sink.thinking(reasoning.text)
        sealed = self._seals.setdefault(index, "")
        if reasoning.signature:
            self._seals[index] = (sealed or SIGNED) + reasoning.signature
        elif reasoning.redacted_content:
            self._seals[index] = (sealed or REDACTED) + reasoning.redacted_content

    def _close(self, index: int) -> None:
        if (sealed := self._seals.pop(index, None)) is not None:
            self.sink.seal(sealed)
