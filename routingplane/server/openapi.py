"""Adds the gateway's routes to the OpenAPI schema. They are no DRF views, so nothing would find them."""

from typing import Any

from routingplane.api.schema import Error, schema_of
from routingplane.gateway.app import Selected
from routingplane.gateway.hints import Hints
from routingplane.gateway.selector import Selection

_REFUSALS = {
    400: "The request is invalid, or too long for every model.",
    401: "No key, or an unknown one.",
    402: "A budget is spent.",
    403: "The key's role or project does not allow this.",
    404: "No model has this name.",
    409: "This action was already served.",
    413: "The body is larger than 32 MiB.",
    422: "No model fits.",
    429: "Running holds fill a budget, the key is over its rate, or the provider is rate limiting.",
    500: "The server failed.",
    502: "Every model that was tried failed.",
    503: "Every model that fits is cooling down, or the database is away.",
    504: "The provider took too long.",
}
_TEXT = {"type": "string"}
_COUNT = {"type": ["integer", "null"], "minimum": 1}


def _chat_request() -> dict[str, Any]:
    message = {"type": "object", "properties": {"role": _TEXT, "content": {}}, "required": ["role"]}
    return {
        "type": "object",
        "description": "OpenAI's chat completion request. Fields that are not listed pass through.",
        "required": ["messages"],
        "properties": {
            "model": {"type": ["string", "null"], "description": "`auto`, a tier label, an item id or a model id."},
            "messages": {"type": "array", "items": message, "minItems": 1},
            "user": {"type": ["string", "null"], "description": "The user's id."},
            "stream": {"type": ["boolean", "null"]},
            "max_tokens": _COUNT,
            "max_completion_tokens": _COUNT,
            "routing": {"anyOf": [schema_of(Hints), {"type": "null"}]},
        },
        "examples": [{"model": "auto", "messages": [{"role": "user", "content": "Hello"}]}],
    }


def _post(name: str, summary: str, body: dict[str, Any], answers: dict[str, Any]) -> dict[str, Any]:
    refusal = {"application/json": {"schema": schema_of(Error)}}
    answer = {
        "description": "The answer. The call is settled before it ends.",
        "headers": {"X-Routing-Decision": {"description": "The decision's id.", "schema": _TEXT}},
        "content": {kind: {"schema": schema} for kind, schema in answers.items()},
    }
    return {
        "post": {
            "operationId": name,
            "summary": summary,
            "description": "Each field of `routing` may come as a header instead: `X-Routing-Session-Id`.",
            "tags": ["gateway"],
            "security": [{"key": []}],
            "requestBody": {"required": True, "content": {"application/json": {"schema": body}}},
            "responses": {"200": answer}
            | {str(status): {"description": cause, "content": refusal} for status, cause in _REFUSALS.items()},
        }
    }


def add_gateway(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    completion = {"application/json": {"type": "object", "required": ["choices"]}, "text/event-stream": {}}
    result["paths"]["/v1/chat/completions"] = _post(
        "chat_completions_create", "Route, call the provider and settle", _chat_request(), completion
    )
    result["paths"]["/v1/select"] = _post(
        "select_create",
        "Have a lite model pick among candidates",
        schema_of(Selection),
        {"application/json": schema_of(Selected)},
    )
    return result
