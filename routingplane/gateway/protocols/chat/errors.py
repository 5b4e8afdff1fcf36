"""OpenAI's envelope for an error."""

from routingplane.gateway.protocols.fields import Fields, join
from routingplane.gateway.protocols.sse import event

OVERFLOW = "context_length_exceeded"
_TYPES = {401: "authentication_error", 402: "insufficient_quota", 403: "permission_error", 429: "rate_limit_error"}


def error_object(status: int, code: str, message: str, param: str | None) -> Fields:
    # Some clients go by the code, and others by these words.
    if code == OVERFLOW and "maximum context length" not in message:
        message = f"The request exceeds this model's maximum context length. {message}"
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    return {"code": code, "message": message, "param": param, "type": kind}


def error_body(status: int, code: str, message: str, param: str | None) -> bytes:
    return join({"error": error_object(status, code, message, param)})


def error_event(status: int, code: str, message: str, param: str | None) -> bytes:
    return event(error_body(status, code, message, param))
