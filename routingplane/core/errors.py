"""Refusals: every way in which the product says no, whichever door the request came through."""

import re
from collections.abc import Callable

import msgspec

from routingplane.core.language import Phrase, translated


class Refusal(Exception):
    status = 400
    code = "invalid_request"

    def __init__(
        self, message: str, param: str | None = None, *, code: str | None = None, retry_after: int | None = None
    ) -> None:
        super().__init__(message)
        self.phrase = message
        # A plain string, since msgspec encodes no subclass.
        self.message = str(message)
        self.param = param
        self.code = code or self.code
        self.retry_after = retry_after

    def body(self) -> dict[str, dict[str, str | None]]:
        return {"error": {"code": self.code, "message": self.message, "param": self.param}}

    def translated(self, translate: Callable[[str], str]) -> str:
        """The message for the admin. It is translated if it was given as a `Phrase`."""
        return translated(self.phrase, translate)


class Invalid(Refusal):
    pass


class Unauthenticated(Refusal):
    status, code = 401, "invalid_api_key"


class Forbidden(Refusal):
    status, code = 403, "forbidden"


class NotFound(Refusal):
    status, code = 404, "not_found"


class Conflict(Refusal):
    status, code = 409, "conflict"


class Stale(Refusal):
    status, code = 412, "precondition_failed"


class TooLarge(Refusal):
    status, code = 413, "too_large"


class TooMany(Refusal):
    status, code = 429, "rate_limited"


class Unavailable(Refusal):
    status, code = 503, "unavailable"


class Busy(Unavailable):
    """The database is there, but other work held a lock for too long. Nothing was written."""

    code = "busy"


_PLACE = re.compile(r" - at (?:`key` in )?`\$\.?(.*)`$", re.S)
_FIELD = re.compile(r"^(?:Object contains unknown field |Object missing required field )?`([^`]*)`")
# What msgspec says, and what we say. A pattern's groups are the phrase's arguments.
_WORDING = {
    r"Object contains unknown field (?P<name>.*)": Phrase("Unknown field {name}"),
    r"Object missing required field (?P<name>.*)": Phrase("Missing field {name}"),
    r"Expected `str` matching regex .*": Phrase("Text may not contain a NUL character"),
    r"Expected `str` of length <= (?P<limit>\d+)": Phrase("Longer than the limit of {limit} characters"),
    r"Expected `str` of length >= 1": Phrase("May not be empty"),
    r"Expected `(?:array|object)` of length <= (?P<limit>\d+)": Phrase("More entries than the limit of {limit}"),
    r"Expected (?P<wanted>`.*`), got (?P<given>`.*`)": Phrase("Expected {wanted}, got {given}"),
    r"Expected (?P<wanted>`\w+` [<>].*)": Phrase("Expected {wanted}"),
    r"Invalid enum value (?P<value>.*)": Phrase("Invalid enum value {value}"),
}
_LONGEST = 500


class InvalidAt(Invalid):
    """A fault at a place in a document, such as `rules[2].target`. The fault has no full stop."""

    def __init__(self, fault: str, place: str) -> None:
        self.fault = fault
        placed = Phrase("{fault} (at {place}).", fault=fault, place=place)
        super().__init__(placed if place else Phrase("{fault}.", fault=fault), place or None)


def invalid_from(error: msgspec.ValidationError) -> InvalidAt:
    """Name the field at fault. A struct's own check names it by starting its message with `field`."""
    text, path = str(error), ""
    if place := _PLACE.search(text):
        text, path = text[: place.start()], place[1].removesuffix("[...]")
    if field := _FIELD.match(text):
        path = f"{path}.{field[1]}" if path else field[1]
    fault = _worded(text, error.__cause__)
    return InvalidAt(fault if len(fault) <= _LONGEST else fault[:_LONGEST], path[:300])


def _worded(text: str, cause: BaseException | None) -> str:
    if cause and cause.args == (text,):
        # The phrase that a struct's own check raised.
        return cause.args[0]
    for pattern, wording in _WORDING.items():
        if found := re.fullmatch(pattern, text, re.S):
            return Phrase(wording, **found.groupdict())
    return text
