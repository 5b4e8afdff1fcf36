"""How a Responses stream fails. Outside a stream, the envelope is chat's."""

import time
from secrets import token_hex

from routingplane.gateway.protocols.chat.errors import error_object
from routingplane.gateway.protocols.fields import Fields
from routingplane.gateway.protocols.sse import typed_event


def failure_events(error: Fields, response_id: str | None, sequence: int) -> bytes:
    """Both kinds: the openai SDK raises only on an `error` with a nested object, and Codex reads only the other."""
    response = {
        "id": response_id or f"resp_{token_hex(12)}",
        "object": "response",
        "created_at": int(time.time()),
        "status": "failed",
        "error": {"code": error["code"], "message": error["message"]},
        "output": [],
    }
    return typed_event(error | {"type": "error", "error": error, "sequence_number": sequence}) + typed_event(
        {"type": "response.failed", "response": response, "sequence_number": sequence + 1}
    )


def error_event(status: int, code: str, message: str, param: str | None) -> bytes:
    return failure_events(error_object(status, code, message, param), None, 0)
