"""A JSON object whose values stay as they were written, so that what the gateway does not know passes unharmed."""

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
