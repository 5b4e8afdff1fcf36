"""A provider's answer on its way to the caller, passed through or translated. It is fed bytes and gives bytes."""

import weakref
from functools import partial

from msgspec.structs import replace

from routingplane.gateway.protocols.answers import AnswerReader, Builder, Sink, StreamWriter, Summary
from routingplane.gateway.protocols.fields import UNREADABLE
from routingplane.gateway.protocols.incoming import Incoming
from routingplane.gateway.protocols.neutral import Answer, BadAnswer
from routingplane.gateway.protocols.protocol import Door, Protocol
from routingplane.gateway.protocols.signatures import digest
from routingplane.gateway.protocols.sse import COMMENT, MAX_EVENT
from routingplane.gateway.protocols.target import Target
from rules.engine.pricing import Tokens

REDACTED = b"[redacted]"
# A shorter key is a placeholder such as "ollama", and may well be a word of the answer.
_SHORTEST_SECRET = 12
_SHORT_ANSWER_TOKENS = 20


class Reply:
    """`shown_as` is the public name of a hidden model. `secret` is the provider's key, which is taken out."""

    def __init__(
        self, incoming: Incoming, target: Target, door: Door, protocol: Protocol, shown_as: str | None, secret: str
    ) -> None:
        self._incoming, self._target, self._door, self._protocol = incoming, target, door, protocol
        self._shown_as = shown_as
        self._secret = secret.encode() if len(secret) >= _SHORTEST_SECRET else b""
        self._out: list[bytes] = []
        self._closing = b""
        self._held = 0
        self._writer: StreamWriter | None = None
        passing = incoming.door == target.protocol
        if incoming.stream and not passing:
            # A circle of references would keep the whole prompt in memory until the next garbage collection.
            summary = partial(Reply._summary, weakref.proxy(self))
            self._writer = door.stream_writer(self._out, summary, incoming.wants_usage)
        self._built = None if passing else self._builder()
        self._sink = self._built or Sink()
        self._reader = self._reader_into(self._sink)
        self._passed = b""
        self._relay = door.relay(self._reader, shown_as, incoming.wants_usage) if passing else None
        self._framing = protocol.framing()

    @property
    def begun(self) -> bool:
        """Whether the stream has had content. Until then nothing is handed over, so another provider can take over."""
        return self._incoming.stream and self._sink.begun

    @property
    def done(self) -> bool:
        return self._reader.done

    @property
    def pieces(self) -> int:
        """How many pieces of content have been read."""
        return self._sink.pieces_seen

    @property
    def written(self) -> int:
        return self._sink.written

    @property
    def written_at_least(self) -> int:
        return self._sink.written_at_least

    @property
    def answers(self) -> list[Answer]:
        """An answer that passed through whole is put together only now, since few calls need that."""
        if self._passed:
            self._built, data, self._passed = self._builder(), self._passed, b""
            self._reader_into(self._built).whole(data)
        return self._built.answers if self._built else []

    @property
    def signatures(self) -> list[str]:
        """Digests of the signatures that passed through, and so do not name their maker."""
        return [digest(each) for each in dict.fromkeys(self._reader.signatures) if each] if self._relay else []

    def whole(self, data: bytes) -> bytes:
        data = self._read_whole(data)
        self._passed = data if self._relay else b""
        try:
            return self._relay.whole(data) if self._relay else self._door.write_answer(self.answers[0], self._summary())
        except UNREADABLE:
            raise BadAnswer from None

    def whole_as_events(self, data: bytes) -> bytes:
        """For a provider that ignores `stream`: an SDK would take its plain answer for an empty stream."""
        try:
            data = self._read_whole(data)
            return self._relay.whole_as_events(data) if self._relay else self._take()
        except (BadAnswer, *UNREADABLE) as trouble:
            self._out.clear()
            self._sink.begun = False
            raise trouble if isinstance(trouble, BadAnswer) else BadAnswer() from None

    def feed(self, received: bytes) -> bytes:
        self._read_events(self._framing.feed(received))
        if self._sink.begun:
            return self._take()
        self._held += len(received)
        if self._held > MAX_EVENT:
            raise BadAnswer
        return b""

    def finish(self) -> bytes:
        """The events that close the stream. Raises BadAnswer if the provider's stream was cut short."""
        self._read_events(self._framing.finish())
        if not self._reader.complete():
            raise BadAnswer
        self._reader.end()
        if self._relay:
            self._out.append(self._closing or self._relay.end())
        return self._take()

    def fail(self, status: int, code: str, message: str) -> bytes:
        """A stream that simply ended would look like a whole answer."""
        if not self._sink.begun:
            return self._door.error_event(status, code, message, None)
        if self._relay:
            self._out.append(self._relay.fail(status, code, message))
        elif self._writer:
            self._writer.fail(status, code, message)
        return self._take()

    def reported(self) -> Tokens | None:
        return self._reader.reported()

    def tokens(self, input_estimate: int) -> tuple[Tokens, bool]:
        """What to book, and whether it is an estimate."""
        if (reported := self.reported()) is None:
            return Tokens(input_estimate, self.written), True
        never_counted = reported.output <= 1 and self.written_at_least > _SHORT_ANSWER_TOKENS
        if self._reader.complete() and not never_counted:
            return reported, False
        # A running total, or the count from the start of the answer with none after it.
        return replace(reported, output=max(reported.output, self.written)), True

    def _builder(self) -> Builder:
        return Builder(self._incoming.request, self._target.maker, self._protocol.form.tool_name, self._writer)

    def _reader_into(self, sink: Sink) -> AnswerReader:
        return self._protocol.answer_reader(sink, 1 if "n" in self._target.drop else self._incoming.choices)

    def _summary(self) -> Summary:
        tokens, _ = self.tokens(self._incoming.input_tokens)
        model = self._shown_as or self._reader.model or self._target.model
        return Summary(model, tokens, min(self._reader.reasoning_tokens(), tokens.output))

    def _read_whole(self, data: bytes) -> bytes:
        if self._secret:
            data = data.replace(self._secret, REDACTED)
        self._reader.whole(data)
        self._reader.done = True
        return data

    def _read_events(self, events: list[tuple[bytes, bytes]]) -> None:
        reader, relay, secret = self._reader, self._relay, self._secret
        for name, data in events:
            if reader.done:
                return
            if name is COMMENT or name == b"ping":
                if self._sink.begun:
                    self._out.append(self._door.keep_alive)
                continue
            if secret:
                data = data.replace(secret, REDACTED)
            try:
                reader.event(name, data)
                if relay and reader.done:
                    self._closing = relay.event(data)
                elif relay:
                    self._out.append(relay.event(data))
            except UNREADABLE:
                raise BadAnswer from None

    def _take(self) -> bytes:
        events = b"".join(self._out)
        self._out.clear()
        return events
