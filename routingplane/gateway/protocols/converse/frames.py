"""Amazon's binary event stream. botocore reads it too, but is only an extra: a Bedrock API key needs none of it.

A frame is its length, its headers' length, a checksum of those two, the headers, the payload and a checksum of it all.
"""

import struct
from functools import lru_cache
from zlib import crc32

from routingplane.gateway.protocols.sse import MAX_EVENT

# The names given to a frame that reports a failure, before the failure's type, and to bytes that are no frame.
FAILURE, BROKEN = b"failure:", b"broken"
_PRELUDE, _CHECKSUM = struct.Struct(">III"), 4
_MAX_HEADERS = 1 << 12
# The size of a header's value, by its type. Types 6 and 7 give their own.
_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


@lru_cache(maxsize=64)
def _name(block: bytes) -> bytes:
    headers, at = {}, 0
    try:
        while at < len(block):
            start = at + 1 + block[at]
            name, kind, at = block[at + 1 : start], block[start], start + 1
            if kind in (6, 7):
                start, at = at + 2, at + 2 + int.from_bytes(block[at : at + 2])
                headers[name] = block[start:at]
            else:
                at += _SIZES[kind]
    except LookupError:
        return BROKEN
    if headers.get(b":message-type", b"event") == b"event":
        return headers.get(b":event-type", b"")
    return FAILURE + (headers.get(b":exception-type") or headers.get(b":error-code", b""))


class FrameReader:
    __slots__ = ("_rest",)

    def __init__(self) -> None:
        self._rest = bytearray()

    def feed(self, received: bytes) -> list[tuple[bytes, bytes]]:
        events: list[tuple[bytes, bytes]] = []
        data, at = self._rest, 0
        data += received
        while len(data) - at >= _PRELUDE.size:
            length, headers, checksum = _PRELUDE.unpack_from(data, at)
            payload = _PRELUDE.size + headers
            sound = headers <= _MAX_HEADERS and payload + _CHECKSUM <= length <= MAX_EVENT
            if not sound or crc32(data[at : at + 8]) != checksum:
                return [*events, (BROKEN, b"")]
            if len(data) - at < length:
                break
            frame = bytes(data[at : at + length - _CHECKSUM])
            at += length
            if crc32(frame) != int.from_bytes(data[at - _CHECKSUM : at]):
                return [*events, (BROKEN, b"")]
            events.append((_name(frame[_PRELUDE.size : payload]), frame[payload:]))
        del data[:at]
        return events

    def finish(self) -> list[tuple[bytes, bytes]]:
        return []
