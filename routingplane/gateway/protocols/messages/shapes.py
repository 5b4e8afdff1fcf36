"""The parts of a Messages request that the gateway reads. Any other field is passed over."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from routingplane.gateway.protocols.fields import NULL, check_object, is_object
from routingplane.gateway.protocols.neutral import Limit, Mark
from routingplane.gateway.protocols.reading import Name, needed
from rules.engine.vocabulary import MAX_COUNT, Effort, Label

_REQUIRED = {
    "text": ("text",),
    "image": ("source",),
    "document": ("source",),
    "tool_use": ("id", "name"),
    "tool_result": ("tool_use_id",),
}


class Source(Struct, gc=False):
    type: str
    media_type: str | None = None
    data: str | None = None
    url: str | None = None
    content: "str | list[Block] | None" = None

    def __post_init__(self) -> None:
        if self.type in ("base64", "text", "url"):
            name = "url" if self.type == "url" else "data"
            needed(getattr(self, name), name)


class Block(Struct, gc=False):
    type: str
    text: str | None = None
    source: Source | str | None = None
    title: str | None = None
    context: str | None = None
    citations: Raw = NULL
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    id: str | None = None
    name: str | None = None
    input: Raw = NULL
    tool_use_id: str | None = None
    tool_name: str | None = None
    content: "str | list[Block] | dict[str, Raw] | None" = None
    is_error: bool | None = None
    tool: "AddedTool | None" = None
    cache_control: Mark | None = None

    def __post_init__(self) -> None:
        for name in _REQUIRED.get(self.type, ()):
            needed(getattr(self, name), name)
        if self.type == "tool_use" and not is_object(self.input):
            raise ValueError("`input` must be an object")


class ToolSpec(Struct, gc=False):
    type: str | None = None
    name: Name | None = None
    description: str | None = None
    input_schema: Raw = NULL
    strict: bool | None = None
    input_examples: Raw = NULL
    cache_control: Mark | None = None

    def __post_init__(self) -> None:
        if self.type in (None, "custom"):
            needed(self.name, "name")
            check_object(self.input_schema, "input_schema")


class AddedTool(Struct, gc=False):
    """A tool that is offered from the middle of a conversation on. Without a definition it is one of `tools`."""

    definition: ToolSpec | None = None


class Choice(Struct):
    type: Literal["auto", "any", "tool", "none"]
    name: Name | None = None
    disable_parallel_tool_use: bool | None = None

    def __post_init__(self) -> None:
        if self.type == "tool":
            needed(self.name, "name")


class ThinkingSetting(Struct):
    type: str
    budget_tokens: Annotated[int, Meta(ge=0, le=MAX_COUNT)] | None = None


class OutputFormat(Struct):
    schema: Raw = NULL

    def __post_init__(self) -> None:
        check_object(self.schema, "schema")


class OutputConfig(Struct):
    effort: Effort | None = None
    format: OutputFormat | None = None
    task_budget: Raw = NULL


class Message(Struct, gc=False):
    """One of the role `system` may only change the effort, and then has no content."""

    role: Literal["user", "assistant", "system"]
    content: str | list[Block] | None = None
    output_config: OutputConfig | None = None
    clear_at: str | None = None

    def __post_init__(self) -> None:
        if not (self.output_config and self.role == "system"):
            needed(self.content, "content")


class Metadata(Struct):
    user_id: Annotated[str, Meta(max_length=4096)] | None = None


class Body(Struct):
    messages: Annotated[list[Message], Meta(min_length=1)]
    model: Label | None = None
    max_tokens: Limit | None = None
    system: str | list[Block] | None = None
    stream: bool | None = None
    tools: list[ToolSpec] | None = None
    tool_choice: Choice | None = None
    thinking: ThinkingSetting | None = None
    output_config: OutputConfig | None = None
    output_format: OutputFormat | None = None
    metadata: Metadata | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    cache_control: Mark | None = None


BODY = msgspec.json.Decoder(Body)
