"""Read a caller's Responses request."""

import re
from typing import Any

from routingplane.core.errors import Invalid
from routingplane.gateway.protocols import media
from routingplane.gateway.protocols.fields import NULL, UNREADABLE, Fields, is_empty, join, read_json
from routingplane.gateway.protocols.incoming import Incoming, session_of
from routingplane.gateway.protocols.neutral import (
    Format,
    Media,
    Reasoning,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolChoice,
    ToolKind,
    ToolResult,
    Turn,
)
from routingplane.gateway.protocols.reading import hosted_name, names, schema_of, sort_fields
from routingplane.gateway.protocols.responses.shapes import (
    BODY,
    OUTPUT,
    Body,
    ContentPart,
    Item,
    ReasoningConfig,
    TextConfig,
    ToolSpec,
    ToolUpdate,
)
from routingplane.gateway.protocols.signatures import add_call, bare_id, read_thinking

SPELLING = {"reasoning_effort": "reasoning", "response_format": "text.format", "verbosity": "text.verbosity"}
SEARCH = "tool_search"
# With these, a part of the conversation is in the provider's storage.
STORED = frozenset(("previous_response_id", "conversation", "item_reference", "prompt"))
_READ = names(
    "input instructions model stream stream_options background max_output_tokens tools tool_choice "
    "parallel_tool_calls text reasoning include cache_control"
)
_OPTIONS = names(
    "temperature top_p user safety_identifier metadata store service_tier prompt_cache_key prompt_cache_retention"
)
_FEATURES = {name: name for name in ("previous_response_id", "conversation", "prompt", "moderation")}
_ONLY_REASONING = re.compile(rb'\[\s*"reasoning\.encrypted_content"\s*\]')
_HINTS = ("reasoning_deadline", "current_time_reminder")
_CALLS: dict[str | None, ToolKind] = {"function_call": "function", "custom_tool_call": "freeform"}


def _media(part: ContentPart) -> Media | None:
    if part.type == "input_image":
        found = media.at_address("image", part.image_url) if part.image_url else Media("image")
        found.detail = part.detail
        return found
    if part.type == "input_file":
        return media.from_file(part.file_data, part.file_url, part.filename)
    return Media("audio", f"audio/{audio.format}", audio.data) if (audio := part.input_audio) else None


def _content(request: Request, content: str | list[ContentPart] | None) -> list[Any]:
    if isinstance(content, str):
        return [Text(content)]
    parts: list[Any] = []
    for part in content or ():
        mark = part.cache_control or (part.prompt_cache_breakpoint.mark() if part.prompt_cache_breakpoint else None)
        if (text := part.refusal if part.text is None else part.text) is not None:
            parts.append(Text(text, mark))
        elif found := _media(part):
            found.mark = mark
            parts.append(media.admit(request, found))
        else:
            request.opaque = True
            request.require(part.type)
    return parts


def _add_tools(request: Request, tools: list[ToolSpec] | ToolUpdate | None, group: ToolSpec | None = None) -> None:
    namespace, about = (group.name, group.description) if group else (None, None)
    for spec in tools if isinstance(tools, list) else ():
        if spec.type == "namespace":
            _add_tools(request, spec.tools, spec)
        elif spec.type in ("function", "custom"):
            # What a namespace says of itself is said once, by its first tool.
            description, about = "\n\n".join(filter(None, (about, spec.description))) or None, None
            tool = Tool(spec.name or "", description, schema_of(spec.parameters), bool(spec.strict), namespace)
            if spec.type == "custom":
                tool.kind, tool.grammar = "freeform", spec.format.definition if spec.format else None
            tool.mark = spec.cache_control
            request.tools.append(tool)
        elif spec.type != SEARCH:
            request.require(hosted_name(spec.type))
        # A provider's own search is not needed where the deferred tools are offered outright.
        elif spec.execution == "client":
            request.tools.append(Tool(SEARCH, spec.description, schema_of(spec.parameters), kind="search"))


def _assistant_parts(request: Request) -> list[Any]:
    if not request.turns or request.turns[-1].role != "assistant":
        request.turns.append(Turn("assistant", []))
    return request.turns[-1].parts


def _arguments(item: Item) -> str:
    given = item.arguments
    return join(given).decode(errors="replace") if isinstance(given, dict) else given or item.input or ""


def _result(request: Request, item: Item, at: int) -> None:
    try:
        output = OUTPUT.decode(item.output)
    except UNREADABLE:
        place = f"input[{at}].output"
        raise Invalid(f"A call's output must be text or a list of parts (at {place}).", place) from None
    parts = _content(request, output)
    # An output may stand alone, as news from a tool that was not called.
    request.turns.append(Turn("user", parts if item.call_id is None else [ToolResult(bare_id(item.call_id), parts)]))


def _update(request: Request, item: Item) -> None:
    if isinstance(item.reasoning, ReasoningConfig):
        request.change_effort(item.reasoning.effort)
    if isinstance(item.text, TextConfig):
        _text(request, item.text)
    if item.tools:
        request.require("tool_update")


def _search(request: Request, item: Item) -> None:
    before = len(request.tools)
    _add_tools(request, item.tools)
    if item.execution != "client" or not item.call_id:
        return
    if item.type == "tool_search_call":
        add_call(request, ToolCall(item.call_id, SEARCH, _arguments(item), kind="search"), _assistant_parts(request))
    else:
        found = join([tool.name for tool in request.tools[before:]]).decode()
        request.turns.append(Turn("user", [ToolResult(bare_id(item.call_id), [Text(found)])]))


def _item(request: Request, item: Item, at: int) -> None:
    kind = item.type or ""
    if kind == "message":
        parts = _content(request, item.content)
        if item.role == "assistant":
            _assistant_parts(request).extend(parts)
        else:
            request.turns.append(Turn("user" if item.role == "user" else "system", parts))
    elif kind in _CALLS:
        call = ToolCall(item.call_id or "", item.name or "", _arguments(item), item.namespace, _CALLS[kind])
        add_call(request, call, _assistant_parts(request))
    elif kind in ("function_call_output", "custom_tool_call_output"):
        _result(request, item, at)
    elif kind == "reasoning":
        text = "\n\n".join([part.text or "" for part in item.summary or ()])
        _assistant_parts(request).append(read_thinking(request, text, item.encrypted_content or item.id or ""))
    else:
        request.opaque = True
        if kind == "additional_tools":
            _add_tools(request, item.tools)
        elif kind in ("tool_search_call", "tool_search_output"):
            _search(request, item)
        elif kind == "configuration_update":
            _update(request, item)
        # What a hosted tool did earlier is history, which must stay usable on any item.
        elif kind.endswith(("_call", "_output")) or kind.startswith("mcp_") or kind in _HINTS:
            request.leave_out(kind)
        else:
            request.require(kind)


def _choice(request: Request, body: Body) -> None:
    request.one_call = body.parallel_tool_calls is False
    if isinstance(choice := body.tool_choice, str):
        request.choice = ToolChoice(choice)
    elif choice and choice.type == "allowed_tools":
        request.choice = ToolChoice(choice.mode, None, frozenset(tool.name or tool.type for tool in choice.tools))
    elif choice and choice.type in ("function", "custom"):
        request.choice = ToolChoice("required", choice.name)
    elif choice:
        request.require(hosted_name(choice.type))


def _text(request: Request, text: TextConfig) -> None:
    if wanted := text.format:
        given = Format(schema_of(wanted.schema), wanted.name, wanted.description, bool(wanted.strict))
        request.format = None if wanted.type == "text" else given
    if text.verbosity:
        request.options["verbosity"] = text.verbosity


def read_request(data: bytes, fields: Fields, headers: dict[bytes, bytes], counting: bool) -> Incoming:
    body = read_json(data, BODY)
    if body.background:
        raise Invalid(
            "`background: true` is not supported: the gateway would never see what the call cost.", "background"
        )
    request = Request(mark=body.cache_control)
    sort_fields(request, fields, _READ, _OPTIONS, _FEATURES)
    if body.input in (None, []) and not (body.instructions or STORED.intersection(request.features)):
        raise Invalid("`input` must be text, or a list with at least one item.", "input")
    _add_tools(request, body.tools)
    if body.text:
        _text(request, body.text)
    if body.instructions:
        request.turns.append(Turn("system", [Text(body.instructions)]))
    if isinstance(body.input, str):
        request.turns.append(Turn("user", [Text(body.input)]))
    else:
        for at, item in enumerate(body.input or ()):
            _item(request, item, at)
    _choice(request, body)
    if asked := body.reasoning:
        on = asked.effort != "none" if asked.effort else None
        request.reasoning = Reasoning(on, asked.effort, None, None if asked.summary == "none" else asked.summary)
    if not (is_empty(include := fields.get("include", NULL)) or _ONLY_REASONING.fullmatch(include)):
        request.leave_out("include")
    return Incoming(
        "responses",
        fields,
        request,
        model=body.model,
        user=body.user,
        stream=bool(body.stream),
        max_output=body.max_output_tokens,
        session_id=session_of(headers, body.prompt_cache_key),
    ).measure(fields.get("input", NULL))
