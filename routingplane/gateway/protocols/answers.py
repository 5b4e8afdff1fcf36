"""An answer as neutral events. A provider's reader tells them to a sink, and a door's writer spells them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from secrets import token_hex
from typing import Any, NamedTuple, TypeVar

import msgspec

from billing.usage import read_usage
from routingplane.core.errors import Invalid
from routingplane.gateway.protocols.fields import UNREADABLE, lenient
from routingplane.gateway.protocols.neutral import (
    Answer,
    AnswerPart,
    BadAnswer,
    Refusal,
    Request,
    Seal,
    Stop,
    Text,
    Thinking,
    Tool,
    ToolCall,
)
from routingplane.gateway.protocols.tools import by_flat_name, freeform_input, is_whole
from rules.engine.pricing import Tokens

T = TypeVar("T")
_REASONING_COUNTS = ("reasoning_tokens", "thinking_tokens", "thoughtsTokenCount")


def decode(data: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    """Decode what a provider sent."""
    try:
        return decoder.decode(data)
    except UNREADABLE:
        try:
            return decoder.decode(lenient(data))
        except (ValueError, *UNREADABLE):
            raise BadAnswer from None


class _Typed(msgspec.Struct):
    type: str = ""


_TYPED = msgspec.json.Decoder(_Typed)


def decode_event(
    name: bytes, data: bytes, decoder: msgspec.json.Decoder[T], known: tuple[str, ...]
) -> tuple[str, T | None]:
    """An event's type, and the event. One of a type that starts with none of `known` may have any shape."""
    if data == b"[DONE]":
        return "", None
    try:
        event = decode(data, decoder)
    except BadAnswer:
        if (kind := decode(data, _TYPED).type or name.decode("latin-1")).startswith(known):
            raise
        return kind, None
    return getattr(event, "type", "") or name.decode("latin-1"), event


class Sink:
    """The events of an answer. This one only counts them, which is all that an answer passing through needs."""

    def __init__(self) -> None:
        self.begun = False
        self.pieces_seen = self._ascii = self._other_bytes = 0

    @property
    def written(self) -> int:
        """The output's tokens, by the measure of `estimate_tokens`."""
        return max(self.pieces_seen, -(-(2 * self._ascii + 3 * self._other_bytes) // 6))

    @property
    def written_at_least(self) -> int:
        """A count that an honest answer hardly stays under: each piece is a token or more."""
        return max(self.pieces_seen, (self._ascii + self._other_bytes) // 4)

    def count(self, piece: str) -> None:
        self.pieces_seen += 1
        if piece.isascii():
            self._ascii += len(piece)
        else:
            plain = len(piece.encode("ascii", "ignore"))
            self._ascii += plain
            self._other_bytes += len(piece.encode()) - plain

    def text(self, piece: str) -> None:
        self.begun = True
        self.count(piece)

    def refusal(self, piece: str) -> None:
        Sink.text(self, piece)

    def thinking(self, piece: str) -> None:
        Sink.text(self, piece)

    def seal(self, data: str) -> None:
        """Ends a piece of thinking, which may have had no text, with what its maker needs to get back."""

    def call(self, key: Hashable, call_id: str | None, name: str, seal: str | None = None) -> None:
        """`key` is what the provider's further events know this call by."""
        Sink.text(self, name)

    def arguments(self, key: Hashable, piece: str) -> None:
        Sink.text(self, piece)

    def other(self) -> None:
        """Content that has no neutral form."""
        self.begun = True
        self.count("")

    def end_choice(self, stop: Stop, stop_sequence: str | None = None) -> None:
        pass


class AnswerReader(ABC):
    """Reads one provider's answer, whole or event by event. Pieces of text that it tells the sink are never empty."""

    def __init__(self, sink: Sink, choices: int = 1) -> None:
        self.sink, self.choices = sink, choices
        self.model: str | None = None
        self.usage: dict[str, Any] | None = None
        # None until the provider has said why it stopped. `done` is set by its end marker.
        self.stop: Stop | None = None
        self.stop_sequence: str | None = None
        self.done = False
        self.signatures: list[str] = []

    @abstractmethod
    def whole(self, data: bytes) -> None: ...

    @abstractmethod
    def event(self, name: bytes, data: bytes) -> None: ...

    def complete(self) -> bool:
        """Whether the answer is whole, were the stream to end here."""
        return self.done or self.stop is not None

    def end(self) -> None:
        self.sink.end_choice(self.stop or "done", self.stop_sequence)

    def reported(self) -> Tokens | None:
        """The last usage that the provider gave, unless it makes no sense."""
        try:
            tokens = read_usage(self.usage) if self.usage else None
        except Invalid:
            return None
        # Servers that do not count send zeros.
        return tokens if tokens and (tokens.input or tokens.output) else None

    def reasoning_tokens(self) -> int:
        usage = self.usage or {}
        places = [usage.get("completion_tokens_details"), usage.get("output_tokens_details"), usage]
        counts = [each.get(name) for each in places if isinstance(each, dict) for name in _REASONING_COUNTS]
        return next((count for count in counts if type(count) is int and count > 0), 0)


class Summary(NamedTuple):
    """What a door says of an answer beside its content."""

    model: str
    tokens: Tokens
    reasoning_tokens: int


class StreamWriter(ABC):
    """Spells an answer's parts for one door, one after another, into `out`.

    A part's `text` or `arguments` are whole only when it is closed.
    """

    def __init__(self, out: list[bytes], summary: Callable[[], Summary], wants_usage: bool) -> None:
        self.out, self.summary, self.wants_usage = out, summary, wants_usage

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def open(self, part: AnswerPart) -> None: ...

    @abstractmethod
    def add(self, piece: str) -> None: ...

    @abstractmethod
    def close(self, part: AnswerPart) -> None: ...

    @abstractmethod
    def end(self, answer: Answer) -> None: ...

    @abstractmethod
    def fail(self, status: int, code: str, message: str) -> None: ...


class Builder(Sink):
    """Puts events together as answers, and tells a stream's writer of each part as it grows.

    Providers may interleave the arguments of several calls, and doors take one part at a time. So whatever begins
    while a call is unfinished waits for that call's end.
    """

    def __init__(self, request: Request, maker: str, tool_name: re.Pattern[str], writer: StreamWriter | None) -> None:
        super().__init__()
        self._request, self._maker, self._tool_name, self._writer = request, maker, tool_name, writer
        self.answers: list[Answer] = []
        self._answer = Answer()
        self._tools: dict[str, Tool] | None = None
        self._ids: set[str] = set()
        self._started = False
        self._open: AnswerPart | None = None
        self._pieces: list[str] = []
        self._waiting: list[tuple[AnswerPart, list[str]]] = []
        self._calls: dict[Hashable, list[str]] = {}

    def text(self, piece: str) -> None:
        self._say(Text, piece)

    def refusal(self, piece: str) -> None:
        self._say(Refusal, piece)

    def thinking(self, piece: str) -> None:
        self._say(Thinking, piece)

    def seal(self, data: str) -> None:
        last = self._waiting[-1][0] if self._waiting else self._open
        if not isinstance(last, Thinking) or last.seal:
            # With no text and no tools it serves nothing, and would stand where a simple caller looks for the answer.
            if not data or not (self._request.tools or self._request.reasoning.on):
                return
            self._begin(last := Thinking(""))
        last.seal = Seal(self._maker, data)
        if last is self._open:
            self._close()

    def call(self, key: Hashable, call_id: str | None, name: str, seal: str | None = None) -> None:
        super().call(key, call_id, name)
        if self._tools is None:
            self._tools = by_flat_name(self._request.tools, self._tool_name)
            self._ids = {part.id for turn in self._request.turns for part in turn.parts if isinstance(part, ToolCall)}
        # Some servers give no id, or the same one in every turn. The caller's history may later go to any provider.
        if not call_id or call_id in self._ids:
            call_id = f"call_{token_hex(12)}"
        self._ids.add(call_id)
        tool = self._tools.get(name) or Tool(name)
        sealed = Seal(self._maker, seal) if seal else None
        self._calls[key] = self._begin(ToolCall(call_id, tool.name, "", tool.namespace, tool.kind, sealed))

    def arguments(self, key: Hashable, piece: str) -> None:
        self.count(piece)
        if (pieces := self._calls.get(key)) is None:
            return
        pieces.append(piece)
        if self._writer and pieces is self._pieces and _streams(self._open):
            self._writer.add(piece)

    def other(self) -> None:
        self.count("")
        self._answer.opaque = True

    def end_choice(self, stop: Stop, stop_sequence: str | None = None) -> None:
        self._close()
        for part, pieces in self._waiting:
            self._show(part, pieces)
            self._close()
        answer, self._answer = self._answer, Answer()
        self._waiting, self._calls = [], {}
        # Gemini and Responses do not say that they stopped for a call, and some servers say so with none.
        answer.stop = ("tool" if answer.calls else "done") if stop in ("done", "tool") else stop
        answer.stop_sequence = stop_sequence
        self.answers.append(answer)
        if self._writer and len(self.answers) == 1:
            self._start(self._writer)
            self._writer.end(answer)

    def _say(self, kind: type[Text] | type[Refusal] | type[Thinking], piece: str) -> None:
        self.count(piece)
        if type(self._open) is not kind or self._waiting:
            last, pieces = self._waiting[-1] if self._waiting else (None, [])
            if type(last) is not kind or (isinstance(last, Thinking) and last.seal):
                pieces = self._begin(kind(""))
            if self._waiting:
                pieces.append(piece)
                return
        self._pieces.append(piece)
        if self._writer:
            self._writer.add(piece)

    def _begin(self, part: AnswerPart) -> list[str]:
        pieces: list[str] = []
        if self._waiting or (isinstance(self._open, ToolCall) and not is_whole("".join(self._pieces))):
            self._waiting.append((part, pieces))
        else:
            self._close()
            self._show(part, pieces)
        return pieces

    def _start(self, writer: StreamWriter) -> None:
        if not self._started:
            self._started = True
            writer.start()

    def _show(self, part: AnswerPart, pieces: list[str]) -> None:
        self.begun, self._open, self._pieces = True, part, pieces
        self._answer.parts.append(part)
        if self._writer:
            self._start(self._writer)
            self._writer.open(part)
            if pieces and _streams(part):
                self._writer.add("".join(pieces))

    def _close(self) -> None:
        if (part := self._open) is None:
            return
        whole = "".join(self._pieces)
        if isinstance(part, ToolCall):
            part.arguments = freeform_input(whole) if part.kind == "freeform" else whole or "{}"
            if self._writer and not (whole and _streams(part)):
                self._writer.add(part.arguments)
        else:
            part.text = whole
            if isinstance(part, Thinking) and not part.seal:
                part.seal = Seal(self._maker, "")
        if self._writer:
            self._writer.close(part)
        self._open, self._pieces = None, []


def _streams(part: AnswerPart | None) -> bool:
    """A freeform tool's text comes wrapped in JSON, and is known only once that is whole."""
    return not isinstance(part, ToolCall) or part.kind != "freeform"
