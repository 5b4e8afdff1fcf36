"""Anthropic's envelope for an error."""

from routingplane.gateway.protocols.chat.errors import OVERFLOW
from routingplane.gateway.protocols.fields import join
from routingplane.gateway.protocols.sse import named_event

_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}


def error_body(status: int, code: str, message: str, param: str | None) -> bytes:
    # Claude Code compacts the conversation when it reads these words.
    if code == OVERFLOW and "prompt is too long" not in message:
        message = f"prompt is too long: {message}"
    # Anthropic's clients show only the message.
    if param and code != OVERFLOW and param not in message:
        message = f"{param}: {message}"
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    return join({"type": "error", "error": {"type": kind, "message": message, "code": code, "param": param}})


def error_event(status: int, code: str, message: str, param: str | None) -> bytes:
    return named_event("error", error_body(status, code, message, param))
