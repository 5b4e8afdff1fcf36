"""A provider's answer on its way to the caller: the model is renamed, and the usage noted."""

import json
from typing import Any

import msgspec
from msgspec import Raw

from billing.usage import read_usage
from routingplane.core.errors import Invalid
from routingplane.gateway.events import COMMENT, DONE, EventReader, event
from routingplane.gateway.failures import REDACTED, Failure, classify
from routingplane.gateway.fields import NULL, UNREADABLE, Fields, join, split
from rules.engine.pricing import Tokens
from rules.engine.request import estimate_tokens

# A shorter key is a placeholder such as "ollama", and may well be a word of the answer.
_SHORTEST_SECRET = 12


class Function(msgspec.Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class ToolCall(msgspec.Struct, gc=False):
    function: Function | None = None


class Message(msgspec.Struct, gc=False):
    content: Any = None
    refusal: Any = None
    reasoning: Any = None
    reasoning_content: Any = None
    audio: Any = None
    images: Any = None
    function_call: Function | None = None
    tool_calls: list[ToolCall] | None = None

    def calls(self) -> list[Function]:
        functions = (self.function_call, *(call.function for call in self.tool_calls or ()))
        return [function for function in functions if function]

    def tokens(self) -> int:
        texts = [self.content, self.refusal, self.reasoning_content or self.reasoning]
        if self.tool_calls or self.function_call:
            texts += [text for call in self.calls() for text in (call.name, call.arguments)]
        return sum([estimate_tokens(str(text)) for text in texts if text])


class Outcome(msgspec.Struct, gc=False):
    """One of an answer's `choices`."""

    index: int | None = 0
    message: Message | None = None
    delta: Message | None = None
    finish_reason: Any = None


_outcomes = msgspec.json.Decoder(list[Outcome] | None).decode


def _read_loosely(data: bytes) -> tuple[Fields, list[Outcome]]:
    """Servers send half of an emoji in a chunk, and -Infinity as a log probability. SDKs take both; msgspec neither."""
    try:
        answer = json.loads(data)
        choices = json.loads(json.dumps(answer.get("choices") or [], ensure_ascii=False).encode(errors="replace"))
        fields = {name: Raw(json.dumps(value)) for name, value in answer.items() if name.isprintable()}
        return fields, msgspec.convert(choices, list[Outcome])
    except (ValueError, AttributeError, *UNREADABLE):
        raise Failure("broken") from None


class Reply:
    """`shown_as` replaces the model's name; None leaves it."""

    __slots__ = (
        "_finished",
        "_reader",
        "_secret",
        "_shown_as",
        "_usage",
        "_wants_usage",
        "_written",
        "begun",
        "done",
        "outcomes",
    )

    def __init__(self, shown_as: str | None, secret: str, wants_usage: bool) -> None:
        self._shown_as, self._secret, self._wants_usage = shown_as, secret, wants_usage
        self._reader = EventReader()
        self._usage = NULL
        self._written = 0
        self._finished: set[int | None] = set()
        self.outcomes: list[Outcome] = []
        self.begun = self.done = False

    def _read(self, data: bytes) -> Fields:
        if len(self._secret) >= _SHORTEST_SECRET:
            data = data.replace(self._secret.encode(), REDACTED.encode())
        try:
            fields: Fields = split(data)
            self.outcomes = _outcomes(fields.get("choices", NULL)) or []
        except UNREADABLE:
            fields, self.outcomes = _read_loosely(data)
        if (usage := fields.get("usage", NULL)) != NULL:
            self._usage = usage.copy()
        if fields.get("error", NULL) != NULL or ("choices" not in fields and "message" in fields):
            raise classify(200, data, {}, self._secret)
        for outcome in self.outcomes:
            if message := outcome.delta or outcome.message:
                self._written += message.tokens()
            if outcome.finish_reason:
                self._finished.add(outcome.index)
        if self._shown_as and "model" in fields:
            fields["model"] = self._shown_as
        return fields

    def whole(self, data: bytes) -> bytes:
        """An answer that is not streamed."""
        fields = self._read(data)
        if "choices" not in fields:
            raise Failure("broken")
        self.done = True
        return join(fields)

    def whole_as_events(self, data: bytes) -> bytes:
        """For a provider that ignores `stream`: an SDK would take its plain answer for an empty stream."""
        answer = json.loads(self.whole(data))
        usage = answer.pop("usage", None)
        answer["object"] = "chat.completion.chunk"
        for choice in answer["choices"] or ():
            choice["delta"] = choice.pop("message", None) or {}
            for index, call in enumerate(choice["delta"].get("tool_calls") or ()):
                call["index"] = index
        totals = [answer | {"choices": [], "usage": usage}] if usage and self._wants_usage else []
        return b"".join(event(json.dumps(chunk).encode()) for chunk in (answer, *totals))

    def relay(self, received: bytes, into: list[bytes]) -> None:
        """Adds the events to send on, all but `[DONE]`. Those before a failure are added before it is raised."""
        for data in self._reader.feed(received) if received else self._reader.finish():
            if data == DONE:
                self.done = True
                return
            if data is COMMENT:
                # Before the first chunk, sending anything would rule out failover.
                if self.begun:
                    into.append(b": keep-alive\n\n")
                continue
            fields = self._read(data)
            usage: Raw = NULL if self._wants_usage else fields.pop("usage", NULL)
            if self.outcomes or usage == NULL:
                self.begun = True
                into.append(event(join(fields)))

    def finished(self, choices: int) -> bool:
        """Some servers send no `[DONE]`. Their answer is whole if every choice gave its reason to finish."""
        return len(self._finished) >= choices

    def reported(self) -> Tokens | None:
        """The last usage that the provider gave, unless it makes no sense."""
        try:
            usage = msgspec.json.decode(self._usage)
            tokens = read_usage(usage) if isinstance(usage, dict) else None
        except (Invalid, *UNREADABLE):
            return None
        # Servers that do not count send zeros.
        return tokens if tokens and (tokens.input or tokens.output) else None

    def tokens(self, input_estimate: int, choices: int) -> tuple[Tokens, bool]:
        """What to book, and whether it is an estimate."""
        reported = self.reported()
        if reported is None:
            return Tokens(input_estimate, self._written), True
        if self.done or self.finished(choices):
            return reported, False
        # A running total, from a provider that sends one with every chunk.
        return msgspec.structs.replace(reported, output=max(reported.output, self._written)), True
