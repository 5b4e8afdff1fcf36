"""Adds the gateway's routes to the OpenAPI schema. They are no DRF views, so nothing would find them."""

from typing import Any

from routingplane.api.schema import Error, schema_of
from routingplane.gateway.app import Selected
from routingplane.gateway.hints import Hints
from routingplane.gateway.selector import Selection

Schema = dict[str, Any]
_REFUSALS = {
    400: "The request is invalid, or too long for every model.",
    401: "No key, or an unknown one.",
    402: "A budget is spent, or the user's wallet is empty.",
    403: "The key's role, project, user or list of models does not allow this.",
    404: "No model has this name.",
    408: "The body arrived too slowly.",
    409: "This action was already served.",
    413: "The body is larger than 32 MiB.",
    422: "No model fits.",
    429: "The key, the model or the provider is at its limit, or running holds fill a budget. See Retry-After.",
    500: "The server failed.",
    502: "Every model that was tried failed.",
    503: "Every model that fits is cooling down, or the database is away.",
    504: "The provider took too long.",
}
_HEADERS = {
    "X-Routing-Decision": "The decision's id.",
    "X-Routing-Dropped": "The hints that the provider's protocol could not carry, if there were any.",
}
_TEXT = {"type": "string"}
_COUNT = {"type": ["integer", "null"], "minimum": 1}
_STREAM = {"type": ["boolean", "null"]}
_USER = {"type": ["string", "null"], "description": "The user's id. It is ignored where the key is bound to a user."}
_MESSAGE = {"type": "object", "properties": {"role": _TEXT, "content": {}}, "required": ["role"]}
_MESSAGES = {"type": "array", "items": _MESSAGE, "minItems": 1}
_HELLO = [{"role": "user", "content": "Hello"}]


def _having(*fields: str) -> Schema:
    return {"type": "object", "required": list(fields)}


def _request(protocol: str, required: list[str], example: Schema, fields: Schema) -> Schema:
    model = {"type": ["string", "null"], "description": "`auto`, a tier label, an item id or a model id."}
    return {
        "type": "object",
        "description": f"{protocol} request. Fields that are not listed pass through, or are translated.",
        "required": required,
        "properties": {"model": model, **fields, "routing": {"anyOf": [schema_of(Hints), {"type": "null"}]}},
        "examples": [example],
    }


def _post(name: str, summary: str, body: Schema, answer: Schema, error: Schema, *, streams: bool = False) -> Schema:
    answered = {
        "description": "The answer.",
        "headers": {header: {"description": text, "schema": _TEXT} for header, text in _HEADERS.items()},
        "content": {"application/json": {"schema": answer}}
        | ({"text/event-stream": {"schema": {}}} if streams else {}),
    }
    refused = {"application/json": {"schema": error}}
    return {
        "post": {
            "operationId": name,
            "summary": summary,
            "description": "Each field of `routing` may come as a header instead: `X-Routing-Session-Id`.",
            "tags": ["gateway"],
            "security": [{"key": []}],
            "requestBody": {"required": True, "content": {"application/json": {"schema": body}}},
            "responses": {"200": answered}
            | {str(status): {"description": cause, "content": refused} for status, cause in _REFUSALS.items()},
        }
    }


def _openai_paths() -> Schema:
    limits = {"max_tokens": _COUNT, "max_completion_tokens": _COUNT}
    chat = _request(
        "OpenAI's chat completion",
        ["messages"],
        {"model": "auto", "messages": _HELLO},
        {"messages": _MESSAGES, "user": _USER, "stream": _STREAM, **limits},
    )
    response = _request(
        "OpenAI's Responses",
        [],
        {"model": "auto", "input": "Hello"},
        {"input": {"type": ["string", "array"]}, "user": _USER, "stream": _STREAM, "max_output_tokens": _COUNT},
    )
    embedding = _request(
        "OpenAI's embeddings",
        ["model", "input"],
        {"model": "text-embedding-3-small", "input": "Hello"},
        {"input": {"type": ["string", "array"]}, "user": _USER, "dimensions": _COUNT},
    )
    error = schema_of(Error)
    return {
        "/v1/chat/completions": _post(
            "chat_completions_create", "Call a model: OpenAI's chat", chat, _having("choices"), error, streams=True
        ),
        "/v1/responses": _post(
            "responses_create", "Call a model: OpenAI's Responses", response, _having("output"), error, streams=True
        ),
        "/v1/embeddings": _post("embeddings_create", "Embed text", embedding, _having("data"), error),
    }


def _anthropic_paths() -> Schema:
    example = {"model": "auto", "messages": _HELLO}
    ceiling = {"type": "integer", "minimum": 1, "description": "A ceiling: it is lowered to what the model allows."}
    message = _request(
        "Anthropic's Messages",
        ["messages", "max_tokens"],
        example | {"max_tokens": 1024},
        {"messages": _MESSAGES, "stream": _STREAM, "max_tokens": ceiling},
    )
    count = _request("Anthropic's token counting", ["messages"], example, {"messages": _MESSAGES})
    error = _having("type", "error") | {"properties": {"type": {"const": "error"}, "error": _having("type", "message")}}
    return {
        "/v1/messages": _post(
            "messages_create", "Call a model: Anthropic's Messages", message, _having("content"), error, streams=True
        ),
        "/v1/messages/count_tokens": _post(
            "messages_count_tokens", "Count a request's tokens, for free", count, _having("input_tokens"), error
        ),
    }


def add_gateway(result: Schema, **_: Any) -> Schema:
    result["paths"] |= _openai_paths() | _anthropic_paths()
    result["paths"]["/v1/select"] = _post(
        "select_create",
        "Have a lite model pick among candidates",
        schema_of(Selection),
        schema_of(Selected),
        schema_of(Error),
    )
    return result
