"""Read a chat completion request: what it needs of a model, and how large it is."""

from typing import Annotated

import msgspec
from msgspec import Meta, Raw

from routingplane.gateway.fields import NULL, Fields, check_objects, is_empty, read_fields, read_json
from routingplane.gateway.hints import read_hints
from rules.engine.request import Needs, Request, estimate_tokens
from rules.engine.vocabulary import MAX_COUNT, Effort, Label

MAX_BODY = 32 << 20
# What covers one image on nearly every model. Its bytes say nothing, and its address is never fetched.
ATTACHMENT_TOKENS = 5000
LOW_DETAIL_TOKENS = 300
# Providers wrap tool schemas in instructions of their own.
TOOL_PREAMBLE_TOKENS = 400
_PER_MESSAGE = 4

Limit = Annotated[int, Meta(ge=1, le=MAX_COUNT)]


class _Image(msgspec.Struct, gc=False):
    detail: str | None = None


class _Part(msgspec.Struct, gc=False):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: _Image | str | None = None


class _Message(msgspec.Struct, gc=False):
    role: str
    content: str | list[_Part] | None = None
    reasoning_content: str | None = None
    tool_calls: Raw = NULL
    function_call: Raw = NULL


class _StreamOptions(msgspec.Struct):
    include_usage: bool | None = None


class _Body(msgspec.Struct):
    messages: Annotated[list[_Message], Meta(min_length=1)]
    model: Label | None = None
    user: Label | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    max_tokens: Limit | None = None
    max_completion_tokens: Limit | None = None
    n: Annotated[int, Meta(ge=1, le=128)] | None = None
    reasoning_effort: Effort | None = None
    tools: Raw = NULL
    functions: Raw = NULL
    response_format: Raw = NULL


_BODY = msgspec.json.Decoder(_Body)


class Chat(msgspec.Struct):
    """`fields` is the body less `routing`. `request.max_output_tokens` is the limit for each of `choices`."""

    fields: Fields
    request: Request
    prompt: str
    stream: bool = False
    wants_usage: bool = False
    choices: int = 1
    timeout: float | None = None


def _json_tokens(raw: Raw) -> int:
    return 0 if is_empty(raw) else estimate_tokens(str(raw, "utf-8", "replace"))


def _measure(messages: list[_Message]) -> tuple[str, int, bool]:
    """The text of a conversation, its tokens, and whether it has an image."""
    texts: list[str] = []
    question = slice(0, 0)
    tokens, sees = _PER_MESSAGE * (len(messages) + 1), False
    for message in messages:
        start = len(texts)
        if isinstance(message.content, str):
            texts.append(message.content)
        else:
            for part in message.content or ():
                if part.type in ("text", "refusal") or part.text:
                    texts.append(part.text or part.refusal or "")
                    continue
                sees = sees or "image" in part.type
                low = isinstance(part.image_url, _Image) and part.image_url.detail == "low"
                tokens += LOW_DETAIL_TOKENS if low else ATTACHMENT_TOKENS
        if message.role == "user":
            question = slice(start, len(texts))
        elif message.role == "assistant":
            tokens += _json_tokens(message.tool_calls) + _json_tokens(message.function_call)
            tokens += estimate_tokens(message.reasoning_content or "")
    # Patterns search all of it. What is being asked now comes first, since difficulty is read from the ends.
    prompt = "\n".join(texts[question] + texts[: question.start] + texts[question.stop :])
    return prompt, tokens + estimate_tokens(prompt), sees


def read_chat(data: bytes, headers: dict[bytes, bytes]) -> Chat:
    check_objects(data)
    fields, body = read_fields(data), read_json(data, _BODY)
    if body.stream_options:
        fields["stream_options"] = read_fields(fields["stream_options"], "stream_options")
    else:
        fields.pop("stream_options", None)
    request, timeout = read_hints(fields.pop("routing", NULL), headers)
    prompt, tokens, sees = _measure(body.messages)
    tokens += _json_tokens(body.response_format)
    if tools := _json_tokens(body.tools) + _json_tokens(body.functions):
        tokens += TOOL_PREAMBLE_TOKENS + tools
    if tools or sees:
        needs = request.needs = request.needs or Needs()
        needs.tools, needs.vision = needs.tools or bool(tools), needs.vision or sees

    limits = (body.max_completion_tokens, body.max_tokens, request.max_output_tokens)
    request.max_output_tokens = min(filter(None, limits), default=None)
    # A caller may know of tokens that cannot be seen here, but may not talk its hold down.
    request.input_tokens = min(max(tokens, request.input_tokens or 0), MAX_COUNT)
    request.model = request.model or body.model
    request.user_id = request.user_id or body.user
    request.effort = body.reasoning_effort or request.effort
    request.wait = False
    wants_usage = bool(body.stream_options and body.stream_options.include_usage)
    return Chat(fields, request, prompt, bool(body.stream), wants_usage, body.n or 1, timeout)
