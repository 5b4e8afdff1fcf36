"""A JSON object whose values stay as they were written, so that what the gateway does not know passes unharmed."""

import json
import re
from itertools import count, islice
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from routingplane.core.errors import Invalid, invalid_from

T = TypeVar("T")
Fields = dict[str, Any]
NULL = Raw(b"null")
# Bytes that are not UTF-8 and nesting without end do not raise the decoder's own error.
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

MAX_FIELDS = 1000
MAX_OBJECTS = 200_000
_SHORTEST_FIELD = len(b'"":0,')

_FIELDS = msgspec.json.Decoder(dict[str, Raw])
_ANY = msgspec.json.Decoder()
split = _FIELDS.decode
join = msgspec.json.Encoder().encode

# Within a string the quote would be escaped, so JSON that a prompt quotes does not count.
_OPENING = re.compile(rb'\{\s*"')
_EMPTY = re.compile(rb"null|\[\s*\]")


def is_empty(value: Raw) -> bool:
    """Told without decoding, since a long list of small values takes many times its size in memory."""
    return _EMPTY.fullmatch(value) is not None


def read_json(data: bytes | Raw, decoder: msgspec.json.Decoder[T]) -> T:
    """Decode a part of a caller's request, or refuse it."""
    try:
        return decoder.decode(data)
    except msgspec.ValidationError as error:
        raise invalid_from(error) from None
    except RecursionError:
        raise Invalid("The body is nested too deeply.") from None
    except UNREADABLE as error:
        raise Invalid(f"The body is not valid JSON in UTF-8: {error}.") from None


class _Name(str):
    """A type of its own, so that the decoder hands over each name as it reads it."""


def read_fields(data: bytes | Raw, param: str | None = None) -> Fields:
    """An object of a caller's. Names are counted as they come: millions would take twenty times their size."""
    if len(data) <= MAX_FIELDS * _SHORTEST_FIELD:
        return read_json(data, _FIELDS)
    seen = count(1)

    def counted(_: type, name: str) -> _Name:
        if next(seen) > MAX_FIELDS:
            place = f"`{param}`" if param else "The body"
            raise Invalid(f"{place} has more fields than the limit of {MAX_FIELDS:,}.", param)
        return _Name(name)

    return read_json(data, msgspec.json.Decoder(dict[_Name, Raw], dec_hook=counted))


def check_objects(data: bytes) -> None:
    """Millions of tiny messages or parts would take ten times their size."""
    if len(data) > MAX_OBJECTS * _SHORTEST_FIELD and next(islice(_OPENING.finditer(data), MAX_OBJECTS, None), None):
        raise Invalid(f"The body has more JSON objects than the limit of {MAX_OBJECTS:,}.")


def text_of(value: Raw) -> str:
    return str(value, "utf-8", "replace")


def is_object(value: Raw) -> bool:
    return value is not NULL and memoryview(value)[:1] == b"{"


def check_object(value: Raw, name: str) -> None:
    """For a struct's own check of a field that stays undecoded, and may be null."""
    if value != NULL and not is_object(value):
        raise ValueError(f"`{name}` must be an object")


def present(**fields: Any) -> Fields:
    """An object without its null fields."""
    return {name: value for name, value in fields.items() if value is not None}


def opened(value: Any) -> Any:
    """A value that may still be undecoded, as something that can be changed."""
    return read_json(value, _ANY) if isinstance(value, Raw) else value


def lenient(data: bytes) -> bytes:
    """Servers send half of an emoji in a chunk, and -Infinity as a log probability. SDKs take both; msgspec neither."""
    return json.dumps(json.loads(data, parse_constant=lambda _: None), ensure_ascii=False).encode(errors="replace")


def split_answer(data: bytes) -> Fields:
    """An object of a provider's, with the values that only `lenient` takes kept as they are."""
    try:
        return split(data)
    except UNREADABLE:
        return {name: Raw(json.dumps(value)) for name, value in json.loads(data).items() if name.isprintable()}


def opened_answer(data: bytes) -> Any:
    return _ANY.decode(lenient(data))
