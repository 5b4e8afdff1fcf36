"""How many tokens an image, a file or a sound will be billed as. An address is never fetched to find out."""

import re
import struct
import zlib
from math import ceil

from routingplane.gateway.protocols.media import bytes_of, is_text
from routingplane.gateway.protocols.neutral import Media

# What covers one image on nearly every model, for media of unknown size.
UNKNOWN_TOKENS = 5000
SMALLEST_IMAGE_TOKENS = 300
PAGE_TOKENS = 2000
_CLAUDE_MOST, _OPENAI_MOST = 4784, 12_000
_BYTES_PER_TOKEN = {"text": 3, "packed": 10, "audio": 250}
_HEAD = 1 << 10
_MAX_SEGMENTS = 500
_MAX_STREAMS, _INFLATED_PER_BYTE = 2000, 8

_PAGE = re.compile(rb"/Type\s{0,8}/Page(?![A-Za-z])")
_OBJECT_STREAM = re.compile(rb"/ObjStm\b.{0,400}?stream\r?\n", re.S)


def _jpeg(data: bytes) -> tuple[int, int] | None:
    at = 2
    for _ in range(_MAX_SEGMENTS):
        marker, length, _depth, height, width = struct.unpack_from(">xBHBHH", data, at)
        if 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):
            return width, height
        at += 1 if marker == 0xFF else 2 + length
    return None


def _webp(head: bytes) -> tuple[int, int]:
    if head[12:16] == b"VP8X":
        return int.from_bytes(head[24:27], "little") + 1, int.from_bytes(head[27:30], "little") + 1
    if head[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", head, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", head, 26)
    return width & 0x3FFF, height & 0x3FFF


def pixels(data: str) -> tuple[int, int] | None:
    """The width and height of an image in base64."""
    head = bytes_of(data[:_HEAD])
    try:
        if head.startswith(b"\x89PNG"):
            return struct.unpack_from(">II", head, 16)
        if head.startswith(b"GIF8"):
            return struct.unpack_from("<HH", head, 6)
        if head[8:12] == b"WEBP":
            return _webp(head)
        # A camera puts its notes and a thumbnail before the size.
        return _jpeg(bytes_of(data[: _HEAD << 9])) if head.startswith(b"\xff\xd8") else None
    except struct.error:
        return None


def pages(pdf: bytes) -> int:
    """Zero if none can be found. Newer files keep their pages in compressed streams, of which only so much is read."""
    count, room = sum(1 for _ in _PAGE.finditer(pdf)), min(len(pdf) * _INFLATED_PER_BYTE + (1 << 16), 16 << 20)
    view = memoryview(pdf)
    for _, found in zip(range(_MAX_STREAMS), _OBJECT_STREAM.finditer(pdf), strict=False):
        try:
            objects = zlib.decompressobj().decompress(view[found.end() : found.end() + (1 << 17)], room)
        except zlib.error:
            continue
        count += sum(1 for _ in _PAGE.finditer(objects))
        if (room := room - len(objects)) <= 0:
            break
    return count


def _image_tokens(media: Media) -> int:
    """The most that Claude or OpenAI would charge, since the model is not chosen yet. Claude ignores `detail`."""
    if not (size := pixels(media.data or "")):
        return UNKNOWN_TOKENS
    width, height = size
    claude = min(ceil(width / 28) * ceil(height / 28), _CLAUDE_MOST)
    openai = min(ceil(ceil(width / 32) * ceil(height / 32) * 1.2), _OPENAI_MOST)
    return max(claude, openai, SMALLEST_IMAGE_TOKENS)


def media_tokens(media: Media) -> int:
    if media.kind == "image":
        return _image_tokens(media)
    if media.data is None:
        return UNKNOWN_TOKENS
    size = len(media.data) * 3 // 4
    if is_text(media):
        return ceil(size / _BYTES_PER_TOKEN["text"])
    if media.kind == "audio" or media.mime.startswith(("audio/", "video/")):
        return max(size // _BYTES_PER_TOKEN["audio"], SMALLEST_IMAGE_TOKENS)
    if b"%PDF" in bytes_of(media.data[:_HEAD]) and (count := pages(bytes_of(media.data))):
        return count * PAGE_TOKENS
    return max(size // _BYTES_PER_TOKEN["packed"], UNKNOWN_TOKENS)
