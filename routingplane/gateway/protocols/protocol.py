"""What a protocol consists of: one row of the table."""

from collections.abc import Callable, Mapping
from typing import NamedTuple
from typing import Protocol as Interface

from routingplane.gateway.protocols.answers import AnswerReader, StreamWriter, Summary
from routingplane.gateway.protocols.draft import Draft, Form
from routingplane.gateway.protocols.fields import Fields
from routingplane.gateway.protocols.forwarding import Forward
from routingplane.gateway.protocols.incoming import Incoming
from routingplane.gateway.protocols.neutral import Answer
from routingplane.gateway.protocols.target import Outgoing


class Framing(Interface):
    """Cuts a stream's bytes into named events."""

    def feed(self, received: bytes) -> list[tuple[bytes, bytes]]: ...

    def finish(self) -> list[tuple[bytes, bytes]]: ...


class Relay(Interface):
    """Passes on an answer that is in the caller's own protocol, and that its reader has just read."""

    def whole(self, data: bytes) -> bytes: ...

    def whole_as_events(self, data: bytes) -> bytes: ...

    def event(self, data: bytes) -> bytes: ...

    def end(self) -> bytes:
        """What closes a whole stream, if the provider has not closed it."""

    def fail(self, status: int, code: str, message: str) -> bytes: ...


class Door(NamedTuple):
    """The side of a protocol that faces callers."""

    read_request: Callable[[bytes, Fields, dict[bytes, bytes], bool], Incoming]
    forward: Callable[[Forward], Outgoing]
    # Takes the reader, a hidden model's public name, and whether the caller wants usage.
    relay: Callable[..., Relay]
    write_answer: Callable[[Answer, Summary], bytes]
    stream_writer: type[StreamWriter]
    error_body: Callable[[int, str, str, str | None], bytes]
    error_event: Callable[[int, str, str, str | None], bytes]
    keep_alive: bytes
    # Its own names for what the neutral form calls by chat's.
    spelling: Mapping[str, str]


class Protocol(NamedTuple):
    form: Form
    # Gives the path, the body and the headers.
    write_request: Callable[[Draft], tuple[str, Fields, dict[str, str]]]
    answer_reader: type[AnswerReader]
    framing: Callable[[], Framing]
    door: Door | None = None
