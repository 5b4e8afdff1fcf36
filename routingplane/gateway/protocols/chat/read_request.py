"""Read a caller's chat request."""

import re
from operator import attrgetter
from typing import Any

from msgspec import Raw

from routingplane.core.errors import Invalid
from routingplane.gateway.protocols import media
from routingplane.gateway.protocols.chat.shapes import (
    BODY,
    Address,
    Audio,
    Body,
    ContentPart,
    File,
    Message,
    ResponseFormat,
    ThinkingSwitch,
    ToolSpec,
)
from routingplane.gateway.protocols.fields import (
    Fields,
    is_empty,
    is_object,
    join,
    read_fields,
    read_json,
)
from routingplane.gateway.protocols.incoming import Incoming, session_of
from routingplane.gateway.protocols.neutral import (
    Format,
    Media,
    Part,
    Reasoning,
    Request,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
    Turn,
)
from routingplane.gateway.protocols.reading import (
    hosted_name,
    names,
    read_stop,
    schema_of,
    sort_fields,
)
from routingplane.gateway.protocols.signatures import add_call, bare_id
from rules.engine.vocabulary import EFFORTS

_READ = names(
    "messages model stream stream_options max_tokens max_completion_tokens n reasoning_effort reasoning thinking tools "
    "tool_choice parallel_tool_calls response_format stop cache_control modalities"
)
_OPTIONS = names(
    "temperature top_p top_k seed frequency_penalty presence_penalty user safety_identifier metadata store verbosity "
    "service_tier prompt_cache_key prompt_cache_retention prompt_cache_options"
)
_FEATURES = {
    "audio": "audio",
    "web_search_options": "web_search",
    "search_parameters": "web_search",
    "moderation": "moderation",
    "functions": "functions",
    "preset": "preset",
}
_MODALITY = re.compile(rb'"(audio|image)"')
_THINKING_OFF = re.compile(rb'"(enable_)?thinking"\s*:\s*false')
_ID = attrgetter("id")
_FALSE = Raw(b"false")


def _media(part: ContentPart) -> Media | None:
    if isinstance(image := part.image_url, Address):
        found = media.at_address("image", image.url or "")
        found.detail = image.detail
        return found
    if address := image or part.document_url:
        return media.at_address("image" if image else "document", address)
    if part.type == "file":
        file = part.file or File()
        return media.from_file(file.file_data, None, file.filename)
    if audio := part.input_audio:
        audio = Audio(audio) if isinstance(audio, str) else audio
        return Media("audio", f"audio/{audio.format or 'wav'}", audio.data or "")
    return None


def _content(request: Request, message: Message) -> list[Any]:
    if isinstance(message.content, str):
        return [Text(message.content, message.cache_control)]
    parts: list[Text | Media] = []
    for part in message.content or ():
        mark = part.cache_control or (part.prompt_cache_breakpoint.mark() if part.prompt_cache_breakpoint else None)
        if (text := part.refusal if part.text is None else part.text) is not None:
            parts.append(Text(text, mark))
        elif found := _media(part):
            found.mark = mark
            parts.append(media.admit(request, found))
        else:
            request.opaque = True
            if "thinking" not in part.type:
                request.require(part.type)
    if message.cache_control and parts:
        parts[-1].mark = message.cache_control
    return parts


def _assistant(request: Request, message: Message, parts: list[Part]) -> None:
    if message.refusal:
        parts.append(Text(message.refusal))
    if message.reasoning_content:
        parts.insert(0, Thinking(message.reasoning_content))
    if message.reasoning_details:
        request.signatures += [found for each in message.reasoning_details if (found := each.signature or each.data)]
    for call in message.tool_calls or ():
        if call.extra_content and (signature := call.extra_content.signature):
            request.signatures.append(signature)
        if call.function and call.type != "custom":
            given = call.function.arguments
            arguments = join(given).decode(errors="replace") if isinstance(given, dict) else given or ""
            add_call(request, ToolCall(call.id or "", call.function.name, arguments), parts)
        elif call.custom:
            add_call(
                request, ToolCall(call.id or "", call.custom.name, call.custom.input or "", kind="freeform"), parts
            )
    if is_object(message.function_call):
        request.opaque = True
        request.require("functions")
    if not parts and is_object(message.audio):
        request.require("audio")


def _turns(request: Request, messages: list[Message]) -> None:
    anonymous = False
    for at, message in enumerate(messages):
        role, parts = message.role, _content(request, message)
        if role == "user":
            request.turns.append(Turn("user", parts))
        elif role == "assistant":
            _assistant(request, message, parts)
            anonymous = anonymous or not all(map(_ID, message.tool_calls or ()))
            request.turns.append(Turn("assistant", parts))
        elif role == "tool":
            if message.tool_call_id is None and not anonymous:
                place = f"messages[{at}].tool_call_id"
                raise Invalid(f"A tool message must name its call (at {place}).", place)
            request.turns.append(Turn("user", [ToolResult(bare_id(message.tool_call_id or ""), parts)]))
        elif role in ("system", "developer"):
            request.turns.append(Turn("system", parts))
        else:
            request.require("functions" if role == "function" else f"role_{role}")
            request.turns.append(Turn("user", parts))
        if message.name and role != "tool":
            request.leave_out("messages.name")


def _tools(request: Request, body: Body) -> None:
    for tool in [*(body.tools or ()), *(ToolSpec(function=each) for each in body.functions or ())]:
        if not (one := tool.defined):
            request.require(hosted_name(tool.type))
        elif tool.type == "custom":
            grammar = one.format.grammar.definition if one.format and one.format.grammar else None
            request.tools.append(Tool(one.name, one.description, kind="freeform", grammar=grammar))
        else:
            schema = schema_of(one.parameters)
            request.tools.append(Tool(one.name, one.description, schema, bool(one.strict), mark=tool.cache_control))
    request.one_call = body.parallel_tool_calls is False
    if isinstance(choice := body.tool_choice, str):
        request.choice = ToolChoice("required" if choice == "any" else choice)
    elif choice and (allowed := choice.allowed_tools):
        request.choice = ToolChoice(
            allowed.mode, None, frozenset(one.name for each in allowed.tools if (one := each.defined))
        )
    elif choice and choice.defined:
        request.choice = ToolChoice("required", choice.defined.name)


def _reasoning(body: Body, fields: Fields) -> Reasoning:
    effort, switch = body.reasoning_effort, body.reasoning if body.thinking is None else body.thinking
    if isinstance(switch, ThinkingSwitch):
        effort = effort or next((each for each in EFFORTS if each == switch.effort), None)
        on = switch.type != "disabled" and switch.enabled is not False and effort != "none"
        return Reasoning(on, effort, max(switch.budget_tokens or switch.max_tokens or 0, 0) or None)
    if effort or switch is not None:
        return Reasoning(effort != "none" and switch is not False, effort)
    off = fields.get("enable_thinking") == _FALSE or _THINKING_OFF.search(fields.get("chat_template_kwargs", b""))
    return Reasoning(False if off else None)


def _format(request: Request, wanted: ResponseFormat) -> None:
    if wanted.type == "json_schema" and (given := wanted.json_schema):
        request.format = Format(schema_of(given.schema), given.name, given.description, bool(given.strict))
    elif wanted.type in ("json_object", "json_schema"):
        request.format = Format()
    elif wanted.type != "text":
        request.require("response_format")


def read_request(data: bytes, fields: Fields, headers: dict[bytes, bytes], counting: bool) -> Incoming:
    body = read_json(data, BODY)
    request = Request(mark=body.cache_control, reasoning=_reasoning(body, fields))
    _turns(request, body.messages)
    if body.tools or body.functions:
        _tools(request, body)
    if body.response_format:
        _format(request, body.response_format)
    read_stop(request, fields, "stop")
    sort_fields(request, fields, _READ, _OPTIONS, _FEATURES)
    if (body.n or 1) > 1:
        request.require("n")
    if (
        "modalities" in fields
        and not is_empty(fields["modalities"])
        and (found := _MODALITY.search(fields["modalities"]))
    ):
        request.require("audio" if found[1] == b"audio" else "image_generation")
    if body.stream_options:
        fields["stream_options"] = read_fields(fields["stream_options"], "stream_options")
    else:
        fields.pop("stream_options", None)
    return Incoming(
        "chat",
        fields,
        request,
        model=body.model,
        user=body.user,
        stream=bool(body.stream),
        wants_usage=bool(body.stream_options and body.stream_options.include_usage),
        choices=body.n or 1,
        max_output=min(filter(None, (body.max_completion_tokens, body.max_tokens)), default=None),
        session_id=session_of(headers, body.prompt_cache_key),
    ).measure(fields["messages"])
