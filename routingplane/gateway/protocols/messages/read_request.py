"""Read a caller's Messages request."""

from typing import Any

import msgspec

from routingplane.core.errors import Invalid
from routingplane.gateway.protocols import media
from routingplane.gateway.protocols.fields import NULL, UNREADABLE, Fields, is_empty, read_json, text_of
from routingplane.gateway.protocols.incoming import Incoming, session_of
from routingplane.gateway.protocols.messages.shapes import BODY, Block, Body, Message, Source, ToolSpec
from routingplane.gateway.protocols.neutral import (
    Format,
    Media,
    Reasoning,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
    Turn,
)
from routingplane.gateway.protocols.reading import hosted_name, names, read_stop, schema_of, sort_fields
from routingplane.gateway.protocols.signatures import add_call, bare_id, read_thinking
from rules.engine.vocabulary import MAX_ID

SPELLING = {
    "stop": "stop_sequences",
    "reasoning_effort": "thinking",
    "user": "metadata",
    "filename": "title",
    "response_format": "output_config.format",
    "parallel_tool_calls": "disable_parallel_tool_use",
}
# Claude Code's first line, which is for Anthropic alone and differs between conversations.
BILLING_LINE = "x-anthropic-billing-header:"
_READ = names(
    "messages model max_tokens system stream tools tool_choice thinking output_config output_format metadata "
    "stop_sequences cache_control"
)
_OPTIONS = names("temperature top_p top_k")
_FEATURES = {"mcp_servers": "mcp", "container": "container", "thread": "thread", "resumption": "resumption"}
_HEADERS = ("anthropic-version", "anthropic-beta")


class _ClaudeCodeUser(msgspec.Struct):
    session_id: str | None = None


_CLAUDE_CODE_USER = msgspec.json.Decoder(_ClaudeCodeUser)


def _attachment(request: Request, block: Block, source: Source, parts: list[Any]) -> None:
    if block.context:
        parts.append(Text(block.context))
    if block.citations != NULL:
        request.leave_out("citations")
    if source.type == "content":
        if block.title:
            request.leave_out("title")
        parts += _content(request, source.content)
        return
    if source.type == "text":
        found = media.from_text(source.data or "", block.title)
    else:
        image = block.type == "image"
        mime = source.media_type or ("" if image else media.PDF)
        found = Media("image" if image else "document", mime, source.data, source.url, block.title)
    found.mark = block.cache_control
    parts.append(media.admit(request, found))


def _other(request: Request, block: Block, parts: list[Any]) -> None:
    kind = block.type
    if kind in ("image", "document") and isinstance(block.source, Source):
        _attachment(request, block, block.source, parts)
    elif kind == "tool_reference":
        parts.append(Text(block.tool_name or "", block.cache_control))
    elif kind == "search_result":
        source = block.source if isinstance(block.source, str) else None
        parts += [Text("\n".join(filter(None, (block.title, source)))), *_content(request, block.content)]
    elif kind == "compaction":
        parts += _content(request, block.content)
    elif kind == "container_upload":
        request.require("file_id")
    elif kind == "tool_addition":
        request.opaque = True
        if block.tool and block.tool.definition:
            _add_tool(request, block.tool.definition)
    else:
        request.opaque = True
        # What a hosted tool did earlier is history, which must stay usable on any item.
        if "tool_" in kind or kind == "fallback":
            request.leave_out(kind)
        else:
            request.require(kind)


def _content(request: Request, content: Any) -> list[Any]:
    """The blocks that may stand anywhere."""
    if isinstance(content, str):
        return [Text(content)]
    parts: list[Any] = []
    for block in content if isinstance(content, list) else ():
        if block.type == "text":
            parts.append(Text(block.text, block.cache_control))
        else:
            _other(request, block, parts)
    return parts


def _turn(request: Request, blocks: list[Block], role: str, at: int) -> list[Any]:
    parts: list[Any] = []
    for block in blocks:
        kind = block.type
        if kind == "text":
            parts.append(Text(block.text or "", block.cache_control))
        elif kind == "tool_result" and role == "user":
            inner = _content(request, block.content or None)
            parts.append(ToolResult(bare_id(block.tool_use_id or ""), inner, bool(block.is_error), block.cache_control))
        elif kind == "tool_use" and role == "assistant":
            call = ToolCall(block.id or "", block.name or "", text_of(block.input), mark=block.cache_control)
            add_call(request, call, parts)
        elif kind in ("thinking", "redacted_thinking") and role == "assistant":
            parts.append(read_thinking(request, block.thinking or "", block.signature or block.data or ""))
        elif kind in ("tool_result", "tool_use", "thinking", "redacted_thinking"):
            place = f"messages[{at}].content"
            raise Invalid(f"A `{kind}` block cannot stand in a message of the role {role} (at {place}).", place)
        else:
            _other(request, block, parts)
    return parts


def _turns(request: Request, messages: list[Message]) -> None:
    for at, message in enumerate(messages):
        content = message.content
        if message.role == "system":
            if message.clear_at == "next_user_message":
                request.leave_out("messages.clear_at")
            if message.output_config:
                request.change_effort(message.output_config.effort)
                if not content:
                    continue
        parts = [Text(content)] if isinstance(content, str) else _turn(request, content or [], message.role, at)
        request.turns.append(Turn(message.role, parts))


def _system(request: Request, system: str | list[Block]) -> None:
    parts = _content(request, system)
    if parts and isinstance(first := parts[0], Text) and first.text.startswith(BILLING_LINE):
        rest = first.text.partition("\n")[2]
        parts[:1] = [Text(rest, first.mark)] if rest else []
    if parts:
        request.turns.append(Turn("system", parts))


def _add_tool(request: Request, tool: ToolSpec) -> None:
    if tool.type in (None, "custom"):
        schema, strict = schema_of(tool.input_schema), bool(tool.strict)
        request.tools.append(Tool(tool.name or "", tool.description, schema, strict, mark=tool.cache_control))
        if not is_empty(tool.input_examples):
            request.leave_out("input_examples")
    # Elsewhere the deferred tools are offered outright, which does the work of a search.
    elif not tool.type.startswith("tool_search"):
        request.require(hosted_name(tool.type))


def _tools(request: Request, body: Body) -> None:
    for tool in body.tools or ():
        _add_tool(request, tool)
    if choice := body.tool_choice:
        request.one_call = bool(choice.disable_parallel_tool_use)
        mode = choice.type
        named = choice.name if mode == "tool" else None
        request.choice = ToolChoice("auto" if mode == "auto" else "none" if mode == "none" else "required", named)


def _reasoning(body: Body) -> Reasoning:
    effort = body.output_config.effort if body.output_config else None
    if thinking := body.thinking:
        return Reasoning(thinking.type != "disabled", effort, thinking.budget_tokens or None)
    return Reasoning(True if effort else None, effort)


def _identity(body: Body) -> tuple[str | None, str | None]:
    """The user and the session. Claude Code puts an object in `user_id`, which names no user."""
    given = body.metadata.user_id if body.metadata else None
    if given and given.startswith("{"):
        try:
            return None, _CLAUDE_CODE_USER.decode(given).session_id
        except UNREADABLE:
            pass
    if given and given.startswith("user_") and "_session_" in given:
        return None, given.rpartition("_session_")[2]
    if given and (len(given) > MAX_ID or "\0" in given):
        raise Invalid(f"`metadata.user_id` must be at most {MAX_ID} characters, with no NUL.", "metadata.user_id")
    return given or None, None


def _passed_headers(headers: dict[bytes, bytes]) -> dict[str, str]:
    found = {name: headers[name.encode()].decode("latin-1") for name in _HEADERS if name.encode() in headers}
    for name, value in found.items():
        if not (value.isascii() and value.isprintable()):
            raise Invalid(f"The header {name} must be plain ASCII text.", name)
    return found


def read_request(data: bytes, fields: Fields, headers: dict[bytes, bytes], counting: bool) -> Incoming:
    body = read_json(data, BODY)
    if body.max_tokens is None and not counting:
        raise Invalid("Missing field `max_tokens` (at max_tokens).", "max_tokens")
    request = Request(mark=body.cache_control, reasoning=_reasoning(body))
    if body.system:
        _system(request, body.system)
    _tools(request, body)
    _turns(request, body.messages)
    config = body.output_config
    if wanted := (config and config.format) or body.output_format:
        request.format = Format(schema_of(wanted.schema), strict=True)
    if config and config.task_budget != NULL:
        request.leave_out("output_config.task_budget")
    read_stop(request, fields, "stop_sequences")
    sort_fields(request, fields, _READ, _OPTIONS, _FEATURES)
    user, session = _identity(body)
    if user:
        request.options["user"] = user
    return Incoming(
        "messages",
        fields,
        request,
        model=body.model,
        user=user,
        stream=bool(body.stream),
        max_output=body.max_tokens,
        output_is_ceiling=True,
        session_id=session_of(headers, session),
        headers=_passed_headers(headers),
    ).measure(fields["messages"])
