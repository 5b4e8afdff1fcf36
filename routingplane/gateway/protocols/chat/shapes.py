"""The parts of a chat request that the gateway reads. Any other field is passed over."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from routingplane.gateway.protocols.fields import NULL, check_object
from routingplane.gateway.protocols.neutral import Limit, Mark
from routingplane.gateway.protocols.reading import Breakpoint, Name, needed
from rules.engine.vocabulary import Effort, Label


class Address(Struct, gc=False):
    url: str | None = None
    detail: str | None = None


class File(Struct, gc=False):
    file_data: str | None = None
    filename: str | None = None


class Audio(Struct, gc=False):
    data: str | None = None
    format: str | None = None


class ContentPart(Struct, gc=False):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: Address | str | None = None
    document_url: str | None = None
    file: File | None = None
    input_audio: Audio | str | None = None
    cache_control: Mark | None = None
    prompt_cache_breakpoint: Breakpoint | None = None

    def __post_init__(self) -> None:
        if self.type in ("text", "image_url"):
            needed(getattr(self, self.type), self.type)


class _Called(Struct, gc=False):
    name: str
    # Some clients send an object.
    arguments: str | dict[str, Raw] | None = None
    input: str | None = None


class _Google(Struct, gc=False):
    thought_signature: str | None = None


class Extra(Struct, gc=False):
    """Where Gemini's chat endpoint puts a call's signature."""

    google: _Google | None = None

    @property
    def signature(self) -> str | None:
        return self.google.thought_signature if self.google else None


class _Call(Struct, gc=False):
    id: str | None = None
    type: str | None = None
    function: _Called | None = None
    custom: _Called | None = None
    extra_content: Extra | None = None

    def __post_init__(self) -> None:
        needed(self.function or self.custom, "function")


class _Detail(Struct, gc=False):
    type: str
    signature: str | None = None
    data: str | None = None


class Message(Struct, gc=False):
    # The last five are those of single vendors.
    role: Literal[
        "system",
        "developer",
        "user",
        "assistant",
        "tool",
        "function",
        "model",
        "ipython",
        "control",
        "document",
        "root",
    ]
    content: str | list[ContentPart] | None = None
    name: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[_Detail] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    function_call: Raw = NULL
    audio: Raw = NULL
    cache_control: Mark | None = None


class _Grammar(Struct, gc=False):
    definition: str | None = None


class _TextFormat(Struct, gc=False):
    grammar: _Grammar | None = None


class Function(Struct, gc=False):
    name: Name
    description: str | None = None
    parameters: Raw = NULL
    strict: bool | None = None
    format: _TextFormat | None = None

    def __post_init__(self) -> None:
        check_object(self.parameters, "parameters")


class ToolSpec(Struct, gc=False):
    type: str = "function"
    function: Function | None = None
    custom: Function | None = None
    cache_control: Mark | None = None

    def __post_init__(self) -> None:
        if self.type in ("function", "custom"):
            needed(getattr(self, self.type), self.type)

    @property
    def defined(self) -> Function | None:
        return self.function if self.type == "function" else self.custom if self.type == "custom" else None


class _Allowed(Struct):
    tools: list[ToolSpec]
    mode: Literal["auto", "required"] = "auto"


class _Choice(ToolSpec):
    allowed_tools: _Allowed | None = None


class _Schema(Struct):
    name: str | None = None
    description: str | None = None
    schema: Raw = NULL
    strict: bool | None = None

    def __post_init__(self) -> None:
        check_object(self.schema, "schema")


class ResponseFormat(Struct):
    type: str
    json_schema: _Schema | None = None


class ThinkingSwitch(Struct):
    """Vendors' own switches: OpenRouter's `reasoning`, and the `thinking` of DeepSeek, Z.ai and others."""

    type: str | None = None
    enabled: bool | None = None
    effort: str | None = None
    max_tokens: int | None = None
    budget_tokens: int | None = None


class _StreamOptions(Struct):
    include_usage: bool | None = None


class Body(Struct):
    messages: Annotated[list[Message], Meta(min_length=1)]
    model: Label | None = None
    user: Label | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    max_tokens: Limit | None = None
    max_completion_tokens: Limit | None = None
    n: Annotated[int, Meta(ge=1, le=128)] | None = None
    reasoning_effort: Effort | None = None
    reasoning: ThinkingSwitch | bool | str | None = None
    thinking: ThinkingSwitch | bool | str | None = None
    tools: list[ToolSpec] | None = None
    functions: list[Function] | None = None
    tool_choice: Literal["auto", "none", "required", "any"] | _Choice | None = None
    parallel_tool_calls: bool | None = None
    response_format: ResponseFormat | None = None
    temperature: float | None = None
    top_p: float | None = None
    prompt_cache_key: str | None = None
    cache_control: Mark | None = None


BODY = msgspec.json.Decoder(Body)
