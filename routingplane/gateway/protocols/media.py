"""Images, documents and audio in a request: how they are spelt, and which protocols can take them."""

import mimetypes
from base64 import b64decode, b64encode
from typing import Literal

from routingplane.gateway.protocols.neutral import Media, Request

PDF = "application/pdf"
IMAGE_FORMATS = {"image/png": "png", "image/jpeg": "jpeg", "image/gif": "gif", "image/webp": "webp"}
OFFICE_FORMATS = {
    "application/msword": "doc",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "application/vnd.ms-excel": "xls",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}
_TEXTS = ("text/", "application/json", "application/xml", "application/yaml", "application/x-yaml")
# Python's own table, without the machine's: every process must write the same request.
_TYPES = mimetypes.MimeTypes()


def guess_type(name: str | None, usual: str) -> str:
    try:
        return _TYPES.guess_type((name or "").partition("?")[0])[0] or usual
    except ValueError:
        return usual


def at_address(kind: Literal["image", "document"], address: str, name: str | None = None) -> Media:
    """From an address, which may be a `data:` URL."""
    if address.startswith("data:") and (comma := address.find(";base64,", 0, 300)) > 0:
        mime = address[5:comma].partition(";")[0].lower().replace("image/jpg", "image/jpeg")
        return Media("image" if mime.startswith("image/") else kind, mime, address[comma + 8 :], name=name)
    return Media(kind, url=address, name=name)


def from_file(data: str | None, url: str | None, name: str | None) -> Media:
    """From OpenAI's fields for a file, whose data may be a `data:` URL, an address or bare base64."""
    if data and not data.startswith(("data:", "http:", "https:")):
        return Media("document", guess_type(name, PDF), data, name=name)
    address = data or url
    return at_address("document", address, name) if address else Media("document", name=name)


def from_text(text: str, name: str | None) -> Media:
    return Media("document", "text/plain", b64encode(text.encode()).decode(), name=name)


def address_of(media: Media) -> str:
    return media.url or f"data:{media.mime};base64,{media.data}"


def is_text(media: Media) -> bool:
    return media.data is not None and media.mime.startswith(_TEXTS)


def goes_as_file(media: Media) -> bool:
    """Whether OpenAI's protocols send it under a file name."""
    return not (media.url or is_text(media))


def bytes_of(data: str) -> bytes:
    """Empty for what is not base64, which is then for the provider to refuse."""
    try:
        return b64decode(data + "==", altchars=b"-_")
    except ValueError:
        return b""


def as_text(media: Media) -> str:
    return bytes_of(media.data or "").decode(errors="replace")


def admit(request: Request, media: Media) -> Media:
    """Note on the request what this asks of a provider's protocol."""
    if media.name and media.kind == "document":
        request.named.append(media)
    if media.kind == "audio":
        media.feature = request.require("audio", "chat", "gemini")
    elif media.url and media.kind == "image":
        media.feature = request.require("image_url", "chat", "responses", "messages", "gemini")
    elif media.url:
        media.feature = request.require("file_url", "responses", "messages", "gemini")
    elif media.data is None:
        media.feature = request.require("file_id")
    elif media.kind == "image":
        if media.mime not in IMAGE_FORMATS:
            media.feature = request.require("image_format", "chat", "responses", "gemini")
    elif media.mime in OFFICE_FORMATS:
        media.feature = request.require("office_file", "responses", "converse")
    elif media.mime.startswith(("audio/", "video/")):
        media.feature = request.require(media.mime.partition("/")[0], "gemini")
    elif media.mime != PDF and not is_text(media):
        media.feature = request.require("file_format", "responses")
    return media
