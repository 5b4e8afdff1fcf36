"""Server-sent events, read as the bytes arrive."""

from functools import lru_cache

from routingplane.gateway.protocols.fields import Fields, join
from routingplane.gateway.protocols.neutral import BadAnswer, label

MAX_EVENT = 32 << 20
# The name given to a comment, by which a server shows that it is still there.
COMMENT = b":"
KEEP_ALIVE = b": keep-alive\n\n"


class EventReader:
    """Gives the name and the data of each event."""

    __slots__ = ("_data", "_name", "_rest", "_size")

    def __init__(self) -> None:
        self._rest = bytearray()
        self._data: list[bytes] = []
        self._name = b""
        self._size = 0

    def feed(self, received: bytes) -> list[tuple[bytes, bytes]]:
        if self._rest or not received.endswith(b"\n"):
            end = received.rfind(b"\n") + 1
            if not end:
                self._rest += received
                if len(self._rest) > MAX_EVENT:
                    raise BadAnswer
                return []
            received, self._rest[:] = b"".join((self._rest, received[:end])), received[end:]
        events, data = [], self._data
        for line in received.removeprefix(b"\xef\xbb\xbf").splitlines():
            if not line:
                # On one line, so that it can be sent on as it is. Between JSON values a space is as good.
                if whole := b" ".join(data).strip():
                    events.append((self._name, whole))
                data.clear()
                self._name, self._size = b"", 0
            elif line.startswith(b"data:"):
                data.append(line[5:])
                self._size += len(line)
                if self._size > MAX_EVENT:
                    raise BadAnswer
            elif line.startswith(b"event:"):
                self._name = line[6:].strip()
            elif line.startswith(COMMENT):
                events.append((COMMENT, b""))
        return events

    def finish(self) -> list[tuple[bytes, bytes]]:
        """The last event, if the stream ended before its blank line."""
        return self.feed(b"\n\n")


def event(data: bytes) -> bytes:
    return b"data: %b\n\n" % data


def named_event(name: str, data: bytes) -> bytes:
    """Anthropic's SDK drops an event that has no name."""
    return b"event: %b\ndata: %b\n\n" % (name.encode(), data)


@lru_cache(maxsize=256)
def _heading(name: str) -> bytes:
    return b"event: %b\n" % label(name).encode()


def relayed_event(name: str, data: bytes) -> bytes:
    """An event under the name that a provider gave it. Nothing for one with no name, such as OpenRouter's `[DONE]`."""
    return b"%bdata: %b\n\n" % (_heading(name[:64]), data) if name else b""


def typed_event(fields: Fields) -> bytes:
    return named_event(fields["type"], join(fields))
