"""The route fields that a provider's protocol has no place for: a `routing` object, or `X-Routing-*` headers."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw

from routingplane.core.errors import Invalid
from routingplane.gateway.protocols.fields import NULL, join, read_fields, read_json
from routingplane.pipeline.routing import RouteRequest
from rules.engine.request import StrictRequest

_PREFIX = b"x-routing-"
_LISTS = ("toolsets", "available")
_OBJECTS = ("needs", "metadata")
_NUMBERS = ("input_tokens", "max_output_tokens", "action_result_version", "ttl_seconds", "timeout_seconds", "wait")
# The gateway's own answer headers, which a proxy in a chain may send on.
_IGNORED = ("decision", "item", "escalated", "dropped")
MAX_ROUTING = 1 << 20


class Hints(StrictRequest):
    timeout_seconds: Annotated[float, Meta(gt=0, le=3600)] | None = None


_HINTS = msgspec.json.Decoder(Hints)


def _from_header(field: str, value: bytes) -> Any:
    try:
        text = value.decode()
        if field in _LISTS and not text.startswith("["):
            return [name.strip() for name in text.split(",") if name.strip()]
        return msgspec.json.decode(text) if field in _LISTS + _OBJECTS + _NUMBERS else text
    except (ValueError, msgspec.DecodeError, RecursionError):
        header = "X-Routing-" + field.title().replace("_", "-")
        kind = "a JSON object" if field in _OBJECTS else "a number" if field in _NUMBERS else "UTF-8 text"
        raise Invalid(f"The header {header} must be {kind}.", f"routing.{field}") from None


def _from_body(routing: Raw) -> dict[str, Any]:
    if len(routing) > MAX_ROUTING:
        raise Invalid("`routing` is larger than the limit of 1 MiB.", "routing")
    if not bytes(routing).startswith(b"{"):
        raise Invalid("`routing` must be an object.", "routing")
    return read_fields(routing, "routing")


def read_hints(routing: Raw, headers: dict[bytes, bytes]) -> tuple[RouteRequest, float | None]:
    """The route request so far, and how long the caller lets one provider take. The body wins over a header."""
    given = {
        field: _from_header(field, value)
        for name, value in headers.items()
        if name.startswith(_PREFIX)
        and (field := name.removeprefix(_PREFIX).decode("latin-1").replace("-", "_")) not in _IGNORED
    }
    if key := headers.get(b"idempotency-key"):
        given.setdefault("action_result_id", key.decode("latin-1"))
    if routing != NULL:
        given.update(_from_body(routing))
    if not given:
        return RouteRequest(), None
    try:
        hints = read_json(join(given), _HINTS)
    except Invalid as refusal:
        param = f"routing.{refusal.param}" if refusal.param else "routing"
        raise Invalid(f"In `routing` or an X-Routing header: {refusal.message}", param) from None
    return RouteRequest(*msgspec.structs.astuple(hints)[:-1]), hints.timeout_seconds
