"""Refusals: every way in which the product says no, whichever door the request came through."""

import re

import msgspec


class Refusal(Exception):
    status = 400
    code = "invalid_request"

    def __init__(
        self, message: str, param: str | None = None, *, code: str | None = None, retry_after: int | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.param = param
        self.code = code or self.code
        self.retry_after = retry_after

    def body(self) -> dict[str, dict[str, str | None]]:
        return {"error": {"code": self.code, "message": self.message, "param": self.param}}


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
_WORDING = (
    (re.compile(r"^Object contains unknown field"), "Unknown field"),
    (re.compile(r"^Object missing required field"), "Missing field"),
    (re.compile(r"^Expected `str` matching regex .*", re.S), "Text may not contain a NUL character"),
    (re.compile(r"^Expected `str` of length <= (\d+)"), r"Longer than the limit of \1 characters"),
    (re.compile(r"^Expected `str` of length >= 1$"), "May not be empty"),
    (re.compile(r"^Expected `(?:array|object)` of length <= (\d+)"), r"More entries than the limit of \1"),
)


def invalid_from(error: msgspec.ValidationError) -> Invalid:
    """Name the field at fault. A struct's own check names it by starting its message with `field`."""
    text, path = str(error), ""
    if place := _PLACE.search(text):
        text, path = text[: place.start()], place[1].removesuffix("[...]")
    if field := _FIELD.match(text):
        path = f"{path}.{field[1]}" if path else field[1]
    for pattern, wording in _WORDING:
        text = pattern.sub(wording, text)
    text, path = text[:500], path[:300]
    return Invalid(f"{text} (at {path})." if path else f"{text}.", path or None)
