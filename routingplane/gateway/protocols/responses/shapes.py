"""The parts of a Responses request that the gateway reads. Any other field is passed over."""

from typing import Literal

import msgspec
from msgspec import Raw, Struct

from routingplane.gateway.protocols.fields import NULL, check_object
from routingplane.gateway.protocols.neutral import Limit, Mark
from routingplane.gateway.protocols.reading import Breakpoint, Name, needed
from rules.engine.vocabulary import Effort, Label, Summary

_REQUIRED = {
    "message": ("role", "content"),
    "function_call": ("call_id", "name"),
    "custom_tool_call": ("call_id", "name"),
}


class Audio(Struct, gc=False):
    data: str = ""
    format: str = "wav"


class ContentPart(Struct, gc=False):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: str | None = None
    detail: str | None = None
    file_data: str | None = None
    file_url: str | None = None
    filename: str | None = None
    input_audio: Audio | None = None
    cache_control: Mark | None = None
    prompt_cache_breakpoint: Breakpoint | None = None

    def __post_init__(self) -> None:
        if self.type in ("input_text", "output_text"):
            needed(self.text, "text")


class _Grammar(Struct, gc=False):
    definition: str | None = None


class ToolSpec(Struct, gc=False):
    type: str = "function"
    name: Name | None = None
    description: str | None = None
    parameters: Raw = NULL
    strict: bool | None = None
    format: _Grammar | None = None
    execution: str | None = None
    tools: "list[ToolSpec] | None" = None
    cache_control: Mark | None = None

    def __post_init__(self) -> None:
        if self.type in ("function", "custom", "namespace"):
            needed(self.name, "name")
        check_object(self.parameters, "parameters")


class Choice(Struct):
    type: str
    name: Name | None = None
    mode: Literal["auto", "required"] = "auto"
    tools: list[ToolSpec] = []


class TextFormat(Struct):
    type: Literal["text", "json_object", "json_schema"]
    name: str | None = None
    description: str | None = None
    schema: Raw = NULL
    strict: bool | None = None

    def __post_init__(self) -> None:
        check_object(self.schema, "schema")


class TextConfig(Struct):
    format: TextFormat | None = None
    verbosity: str | None = None


class ReasoningConfig(Struct):
    effort: Effort | None = None
    summary: Summary | Literal["none"] | None = None


class ToolUpdate(Struct):
    """How a `configuration_update` item changes the tools."""


class Item(Struct, gc=False):
    type: str | None = None
    id: str | None = None
    role: Literal["user", "assistant", "system", "developer"] | None = None
    content: str | list[ContentPart] | None = None
    summary: list[ContentPart] | None = None
    encrypted_content: str | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: str | dict[str, Raw] | None = None
    input: str | None = None
    # Each kind of item has its own shape for this.
    output: Raw = NULL
    execution: str | None = None
    tools: list[ToolSpec] | ToolUpdate | None = None
    reasoning: ReasoningConfig | str | None = None
    text: TextConfig | str | None = None

    def __post_init__(self) -> None:
        if self.type is None:
            self.type = "item_reference" if self.id and not self.role else "message"
        for name in _REQUIRED.get(self.type, ()):
            needed(getattr(self, name), name)


class Body(Struct):
    input: str | list[Item] | None = None
    instructions: str | None = None
    model: Label | None = None
    user: Label | None = None
    stream: bool | None = None
    background: bool | None = None
    max_output_tokens: Limit | None = None
    tools: list[ToolSpec] | None = None
    tool_choice: Literal["auto", "none", "required"] | Choice | None = None
    parallel_tool_calls: bool | None = None
    text: TextConfig | None = None
    reasoning: ReasoningConfig | None = None
    temperature: float | None = None
    top_p: float | None = None
    prompt_cache_key: str | None = None
    cache_control: Mark | None = None


BODY = msgspec.json.Decoder(Body)
OUTPUT = msgspec.json.Decoder(str | list[ContentPart])
