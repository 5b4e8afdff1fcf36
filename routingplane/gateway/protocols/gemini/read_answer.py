"""Read a Gemini provider's answer. Each event of a stream has the shape of a whole answer, and none marks the end."""

from itertools import count
from typing import Any

import msgspec
from msgspec import Raw, Struct

from routingplane.gateway.protocols.answers import AnswerReader, Sink, decode
from routingplane.gateway.protocols.fields import NULL, Fields, is_object, text_of
from routingplane.gateway.protocols.neutral import BadAnswer, stopped_by

_LIMITS = ("MAX_TOKENS", "CONTINUATION")
_BLOCKS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "LANGUAGE")
_FAILURES = ("MALFORMED_", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "MISSING_THOUGHT_SIGNATURE", "OTHER")


class _Call(Struct, gc=False):
    name: str
    id: str | None = None
    args: Raw = NULL


class _Part(Struct, rename="camel", gc=False):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: _Call | None = None


class _Content(Struct, gc=False):
    parts: list[_Part] | None = None


class _Candidate(Struct, rename="camel", gc=False):
    content: _Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None


class _Feedback(Struct, rename="camel", gc=False):
    block_reason: str | None = None


class _Chunk(Struct, rename="camel", gc=False):
    candidates: list[_Candidate] | None = None
    prompt_feedback: _Feedback | None = None
    usage_metadata: Fields | None = None
    model_version: str | None = None
    error: Any = None


# Without `alt=sse`, which a proxy may lose, a stream comes as one list. So do some errors.
_CHUNKS = msgspec.json.Decoder(_Chunk | list[_Chunk])


class GeminiReader(AnswerReader):
    def __init__(self, sink: Sink, choices: int = 1) -> None:
        super().__init__(sink)
        self._keys = count()

    def whole(self, data: bytes) -> None:
        self.event(b"", data)
        if not (self.stop or self.sink.begun):
            raise BadAnswer
        self.end()

    def event(self, name: bytes, data: bytes) -> None:
        if data == b"[DONE]":
            return
        found = decode(data, _CHUNKS)
        for chunk in found if isinstance(found, list) else (found,):
            if chunk.usage_metadata and "promptTokenCount" in chunk.usage_metadata:
                self.usage = chunk.usage_metadata
            if chunk.error:
                raise BadAnswer(chunk.error)
            self.model = chunk.model_version or self.model
            if chunk.candidates:
                self._candidate(chunk.candidates[0])
            elif chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
                self.stop = "blocked"

    def _candidate(self, candidate: _Candidate) -> None:
        reason = candidate.finish_reason
        if reason and reason.startswith(_FAILURES):
            raise stopped_by(reason, candidate.finish_message)
        for part in (candidate.content.parts or ()) if candidate.content else ():
            self._part(part)
        if reason:
            blocked = reason.removeprefix("IMAGE_") in _BLOCKS
            self.stop = "limit" if reason in _LIMITS else "blocked" if blocked else "done"

    def _part(self, part: _Part) -> None:
        if call := part.function_call:
            self.sink.call(key := next(self._keys), call.id, call.name, part.thought_signature)
            self.sink.arguments(key, text_of(call.args) if is_object(call.args) else "{}")
        elif part.thought:
            if part.text:
                self.sink.thinking(part.text)
            if part.thought_signature:
                self.sink.seal(part.thought_signature)
        # A signature on plain text is not required back, and a caller has no field for one that follows the text.
        elif part.text:
            self.sink.text(part.text)
        elif part.text is None and not part.thought_signature:
            self.sink.other()
