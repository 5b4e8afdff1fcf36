"""Read a chat provider's answer, with the variations of the many servers that speak it."""

from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct

from routingplane.gateway.protocols.answers import AnswerReader, Sink, decode
from routingplane.gateway.protocols.chat.shapes import Extra
from routingplane.gateway.protocols.fields import Fields, join
from routingplane.gateway.protocols.neutral import BadAnswer, Stop, stopped_by

DONE = b"[DONE]"
_STOPS: dict[str, Stop] = {"length": "limit", "model_length": "limit", "content_filter": "blocked"}
_FAILURES = ("error", "insufficient_system_resource", "network_error")
_ANY = msgspec.json.Decoder()


class Thought(Struct, omit_defaults=True):
    """What a seal holds: the field in which the thinking came, and OpenRouter's details of it."""

    field: Literal["reasoning", "reasoning_content"] | None = None
    details: list[Fields] = []


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: Any = None
    input: Any = None


class _Call(Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    custom: _Function | None = None
    extra_content: Extra | None = None


class _Message(Struct, gc=False):
    content: Any = None
    refusal: Any = None
    reasoning: Any = None
    reasoning_content: Any = None
    reasoning_details: Any = None
    audio: Any = None
    images: Any = None
    function_call: _Function | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct, gc=False):
    index: int | None = 0
    message: _Message | None = None
    delta: _Message | None = None
    finish_reason: Any = None
    error: Any = None
    usage: Any = None


class Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    model: Any = None
    usage: Any = UNSET
    error: Any = None
    message: Any = None
    x_groq: Any = None


_CHUNK = msgspec.json.Decoder(Chunk)


def _texts(parts: Any, kind: str) -> list[Any]:
    listed = parts if isinstance(parts, list) else []
    return [part[kind] for part in listed if isinstance(part, dict) and part.get("type") == kind and part.get(kind)]


class ChatReader(AnswerReader):
    def __init__(self, sink: Sink, choices: int = 1) -> None:
        super().__init__(sink, choices)
        self.chunk = Chunk()
        self._finished: set[int | None] = set()
        self._thought: Thought | None = None
        self._said = False
        # For each index in a stream: the call's key and its id.
        self._calls: dict[tuple[int | None, int], tuple[int, str | None]] = {}
        self._count = 0

    def whole(self, data: bytes) -> None:
        choices = self._read(data)
        if not choices or not any(choice.message or choice.finish_reason for choice in choices):
            raise BadAnswer
        for choice in choices:
            self._check(choice)
        self.done = True
        for choice in choices:
            if choice.message:
                self._message(choice.message, choice.index, whole=True)
            self.stop = _STOPS.get(str(choice.finish_reason), "done")
            self.end()

    def event(self, name: bytes, data: bytes) -> None:
        if data == DONE:
            if not (self._said or self._finished):
                raise BadAnswer
            self.done = True
            return
        if name == b"error" and b'"error":' not in data:
            raise BadAnswer(decode(data, _ANY) if data.startswith(b"{") else data.decode(errors="replace"))
        for choice in self._read(data):
            if choice.finish_reason or choice.error or choice.usage:
                self._check(choice)
            if message := choice.delta or choice.message:
                self._message(message, choice.index, whole=False)
            if choice.finish_reason:
                self._finished.add(choice.index)
                self.stop = _STOPS.get(str(choice.finish_reason), "done")

    def complete(self) -> bool:
        """Some servers send no `[DONE]`. Their answer is whole if every choice gave its reason to finish."""
        return self.done or len(self._finished) >= self.choices

    def end(self) -> None:
        # Details that come after the text of a final answer are not needed again.
        if self._thought and (self._thought.field or self._count):
            self._seal()
        super().end()

    def _read(self, data: bytes) -> list[_Choice]:
        chunk = self.chunk = decode(data, _CHUNK)
        if chunk.usage and isinstance(chunk.usage, dict):
            self.usage = chunk.usage
        elif isinstance(chunk.x_groq, dict) and isinstance(usage := chunk.x_groq.get("usage"), dict):
            self.usage = usage
        if chunk.error:
            raise BadAnswer(chunk.error)
        if chunk.choices is None and chunk.message is not None:
            raise BadAnswer(decode(data, _ANY))
        if not self.model and isinstance(chunk.model, str):
            self.model = chunk.model
        return chunk.choices or []

    def _check(self, choice: _Choice) -> None:
        # Moonshot puts the usage here.
        if isinstance(choice.usage, dict) and not self.chunk.usage:
            self.usage = choice.usage
        if choice.error:
            raise BadAnswer(choice.error)
        if choice.finish_reason in _FAILURES:
            raise stopped_by(choice.finish_reason)

    def _message(self, message: _Message, choice: int | None, *, whole: bool) -> None:
        if message.reasoning_content or message.reasoning or message.reasoning_details:
            self._think(message)
        if content := message.content:
            if isinstance(content, str):
                self._text(content)
            else:
                self._parts(content)
        if message.refusal and isinstance(message.refusal, str):
            self._said = True
            self.sink.refusal(message.refusal)
        if message.tool_calls:
            for position, call in enumerate(message.tool_calls):
                self._call(call, choice, position, whole)
        elif (called := message.function_call) and (called.name or called.arguments):
            self._call(_Call(0, None, called), choice, 0, whole)
        if message.images or (isinstance(message.audio, dict) and any(message.audio.values())):
            self._said = True
            self.sink.other()

    def _text(self, text: str) -> None:
        if self._thought and (self._thought.field or not self._said):
            self._seal()
        self._said = True
        self.sink.text(text)

    def _parts(self, content: Any) -> None:
        """Mistral gives a list, with its thinking inside."""
        for thinking in _texts(content, "thinking"):
            for text in [thinking] if isinstance(thinking, str) else _texts(thinking, "text"):
                self._said = True
                self.sink.thinking(str(text))
        for text in _texts(content, "text"):
            self._text(str(text))

    def _think(self, message: _Message) -> None:
        thought = self._thought = self._thought or Thought()
        details = message.reasoning_details if isinstance(message.reasoning_details, list) else []
        details = [each for each in details if isinstance(each, dict)]
        text = message.reasoning_content or message.reasoning
        if not (text and isinstance(text, str)):
            text = "".join(
                [said for each in details if isinstance(said := each.get("text") or each.get("summary"), str)]
            )
        if text:
            self._said, thought.field = True, "reasoning_content" if message.reasoning_content else "reasoning"
            self.sink.thinking(text)
        for detail in details:
            if isinstance(signature := detail.get("signature") or detail.get("data"), str):
                self.signatures.append(signature)
            _merge(thought.details, detail)

    def _seal(self) -> None:
        thought, self._thought = self._thought, None
        if thought and (thought.field or thought.details):
            self.sink.seal(join(thought).decode())

    def _call(self, call: _Call, choice: int | None, position: int, whole: bool) -> None:
        function = call.function or call.custom or _Function()
        if call.index is None and not function.name and self._calls:
            place = next(reversed(self._calls))
        else:
            place = choice, position if call.index is None else call.index
        key, known_id = self._calls.get(place, (None, None))
        # Some servers give every call the same index, or none.
        another = call.id != known_id if call.id else call.index is None
        if function.name and (key is None or whole or another):
            self._seal()
            key, self._count, self._said = self._count, self._count + 1, True
            self._calls[place] = key, call.id
            if signature := call.extra_content.signature if call.extra_content else None:
                self.signatures.append(signature)
            self.sink.call(key, call.id, function.name, signature)
        if arguments := function.arguments or function.input:
            self.sink.arguments(key, arguments if isinstance(arguments, str) else join(arguments).decode())


def _merge(details: list[Fields], detail: Fields) -> None:
    """A stream gives the text of one detail in many pieces, and its signature last."""
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(detail.get("type")))
    last = details[-1] if details else {}
    if not field or last.get("signature") or any(last.get(name) != detail.get(name) for name in ("type", "index")):
        details.append(dict(detail))
        return
    text = f"{last.pop(field, None) or ''}{detail.get(field) or ''}"
    last |= {name: value for name, value in detail.items() if value} | {field: text}
