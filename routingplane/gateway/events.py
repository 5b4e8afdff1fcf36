"""Server-sent events, read as the bytes arrive."""

from routingplane.gateway.failures import Failure

MAX_EVENT = 32 << 20
DONE = b"[DONE]"
COMMENT = b":"


class EventReader:
    """Gives the data of each event, and COMMENT for each comment. An event named `error` is always an error object."""

    __slots__ = ("_data", "_failed", "_rest", "_size")

    def __init__(self) -> None:
        self._rest = bytearray()
        self._data: list[bytes] = []
        self._failed = False
        self._size = 0

    def feed(self, received: bytes) -> list[bytes]:
        end = received.rfind(b"\n") + 1
        if not end:
            self._rest += received
            if len(self._rest) > MAX_EVENT:
                raise Failure("broken")
            return []
        lines = b"".join((self._rest, received[:end])).removeprefix(b"\xef\xbb\xbf").splitlines()
        self._rest[:] = received[end:]
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:])
                self._size += len(line)
                if self._size > MAX_EVENT:
                    raise Failure("broken")
            elif not line:
                # On one line, so that it can be sent on as it is. Between JSON values a space is as good.
                if data := b" ".join(self._data).strip():
                    events.append(b'{"error":%b}' % data if self._failed and b'"error":' not in data else data)
                self._data.clear()
                self._failed, self._size = False, 0
            elif line.startswith(COMMENT):
                events.append(COMMENT)
            elif line.startswith(b"event:"):
                self._failed = line[6:].strip() == b"error"
        return events

    def finish(self) -> list[bytes]:
        """The last event, if the stream ended before its blank line."""
        return self.feed(b"\n\n")


def event(data: bytes) -> bytes:
    return b"data: %b\n\n" % data
