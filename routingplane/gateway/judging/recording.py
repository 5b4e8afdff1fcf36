"""A copy of a stream, for the judge to read once the stream has ended. The caller's stream is not changed."""

from collections.abc import Coroutine
from typing import Any

from routingplane.core.http import MIB
from routingplane.gateway.exchange import Exchange
from routingplane.gateway.protocols import Answer, Incoming
from routingplane.gateway.protocols.answers import Builder
from routingplane.gateway.protocols.sse import COMMENT
from routingplane.gateway.protocols.table import PROTOCOLS

MAX_COPY = 4 * MIB


class RecordedExchange(Exchange):
    """After `record`, `copy` has all that was streamed. It is None again if that came to more than MAX_COPY."""

    copy: bytearray | None = None

    def record(self) -> None:
        self.copy = bytearray()

    def stream(self, events: bytes, *, last: bool = False) -> Coroutine[Any, Any, None]:
        if self.copy is not None:
            self.copy += events
            if len(self.copy) > MAX_COPY:
                self.copy = None
        return super().stream(events, last=last)


def answer_in(copy: bytes, incoming: Incoming) -> Answer:
    """The first choice of a whole stream in the caller's protocol."""
    protocol = PROTOCOLS[incoming.door]
    builder = Builder(incoming.request, "", protocol.form.tool_name, None)
    reader, framing = protocol.answer_reader(builder, incoming.choices), protocol.framing()
    for name, data in (*framing.feed(copy), *framing.finish()):
        if not (reader.done or name in (COMMENT, b"ping")):
            reader.event(name, data)
    reader.end()
    return builder.answers[0]
