"""Write a neutral request for a chat provider."""

import re
from typing import Any

import msgspec

from routingplane.gateway.protocols import media
from routingplane.gateway.protocols.chat.read_answer import Thought
from routingplane.gateway.protocols.draft import SAMPLING, Draft, Form, result_text
from routingplane.gateway.protocols.fields import UNREADABLE, Fields, opened, present
from routingplane.gateway.protocols.marks import MARKS, ends, marked
from routingplane.gateway.protocols.neutral import (
    Format,
    Lifetime,
    Media,
    Part,
    Reasoning,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolResult,
)
from routingplane.gateway.protocols.schemas import as_object, suits_openai_strictly
from routingplane.gateway.protocols.signatures import GEMINI_PLACEHOLDER
from routingplane.gateway.protocols.target import Target
from routingplane.gateway.protocols.thinking import openai_effort
from routingplane.gateway.protocols.tools import NAME_64
from rules.engine.vocabulary import Effort

PATH = "/chat/completions"
FORM = Form(re.compile(r".{1,40}"), NAME_64, system_turns=True, keeps_name=media.goes_as_file)
_OPTIONS = {name: name for name in ("temperature", "top_p", "stop", "user")}
# Other vendors' servers may refuse these.
_OPENAI_OPTIONS = {
    name: name
    for name in (
        *("safety_identifier", "service_tier", "verbosity"),
        *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
    )
}
_THOUGHT = msgspec.json.Decoder(Thought)


def chat_effort(reasoning: Reasoning, target: Target, tools: bool) -> Effort | None:
    if tools and target.quirks.effort_beside_tools != "any":
        return "none" if target.quirks.effort_beside_tools == "none" else None
    return openai_effort(reasoning, target)


def refuse_sampling(draft: Draft, effort: Effort | None) -> None:
    if draft.quirks.sampling == "never" or (draft.quirks.sampling == "without_thinking" and effort != "none"):
        draft.refuse(*SAMPLING)


def schema_fields(wanted: Format) -> Fields:
    assert wanted.schema
    strict = wanted.strict and suits_openai_strictly(wanted.schema)
    return present(name=wanted.name or "answer", description=wanted.description, schema=wanted.schema, strict=strict)


def function_fields(tool: Tool) -> Fields:
    schema = as_object(tool.schema)
    strict = True if tool.strict and suits_openai_strictly(schema) else None
    return present(name=tool.name, description=tool.description, parameters=schema, strict=strict)


def google_signature(signature: str) -> Fields:
    return {"google": {"thought_signature": signature}}


def add_marks(messages: list[Any], lifetime: Lifetime, preamble_only: bool) -> None:
    last_system = -1
    while last_system + 1 < len(messages) and opened(messages[last_system + 1])["role"] in ("system", "developer"):
        last_system += 1
    chosen = [] if preamble_only else ends(messages)
    if last_system >= 0:
        messages[last_system] = opened(messages[last_system])
        chosen.append(messages[last_system])
    for message in chosen:
        if message.get("content"):
            message["content"] = marked(message["content"], MARKS[lifetime])


def _block(part: Text | Media, marks: bool) -> Fields:
    block: Fields
    if isinstance(part, Text) or media.is_text(part):
        block = {"type": "text", "text": part.text if isinstance(part, Text) else media.as_text(part)}
    elif part.kind == "image":
        detail = part.detail if part.detail in ("low", "high") else None
        block = {"type": "image_url", "image_url": present(url=media.address_of(part), detail=detail)}
    elif part.kind == "audio":
        block = {"type": "input_audio", "input_audio": {"data": part.data, "format": part.mime.partition("/")[2]}}
    else:
        block = {"type": "file", "file": {"filename": part.name or "document.pdf", "file_data": media.address_of(part)}}
    if marks and part.mark:
        block["cache_control"] = part.mark
    return block


def _prose(texts: list[Text], marks: bool) -> Any:
    """As plain text where it can be, since not every server takes a list outside a user's message."""
    if marks and any(text.mark for text in texts):
        return [_block(text, marks) for text in texts]
    return texts[0].text if len(texts) == 1 else "\n\n".join([text.text for text in texts])


def _user(parts: list[Part], marks: bool, messages: list[Fields]) -> None:
    said: list[Text | Media] = []
    for part in parts:
        if isinstance(part, ToolResult):
            text = result_text(part, flagged=False)
            content = _prose([Text(text, part.mark)], marks) if part.mark else text
            messages.append({"role": "tool", "tool_call_id": part.id, "content": content})
            # A tool message holds only text, so its media follow in the user's.
            for each in part.parts:
                if isinstance(each, Media):
                    said.append(msgspec.structs.replace(each, mark=None))
        elif isinstance(part, Text | Media):
            said.append(part)
    if len(said) == 1 and isinstance(said[0], Text):
        messages.append({"role": "user", "content": _prose([said[0]], marks)})
    elif said:
        messages.append({"role": "user", "content": [_block(part, marks) for part in said]})


def _restore(thinking: Thinking, message: Fields) -> None:
    """Thinking goes back in the fields in which it came."""
    try:
        thought = _THOUGHT.decode(thinking.seal.data if thinking.seal else "")
    except UNREADABLE:
        return
    if thought.details:
        message.setdefault("reasoning_details", []).extend(thought.details)
    elif thought.field and "tool_calls" in message:
        message[thought.field] = message.get(thought.field, "") + thinking.text


def _assistant(draft: Draft, parts: list[Part], marks: bool) -> Fields:
    texts: list[Text] = []
    thoughts: list[Thinking] = []
    calls: list[Fields] = []
    for part in parts:
        if isinstance(part, Text):
            texts.append(part)
        elif isinstance(part, Thinking):
            thoughts.append(part)
        elif isinstance(part, ToolCall):
            call = {"id": part.id, "type": "function", "function": {"name": part.name, "arguments": part.arguments}}
            if part.seal or (draft.quirks.needs_call_signature and not calls):
                call["extra_content"] = google_signature(part.seal.data if part.seal else GEMINI_PLACEHOLDER)
            calls.append(call)
    message: Fields = {"role": "assistant", "content": _prose(texts, marks) or None}
    if calls:
        message["tool_calls"] = calls
    for thought in thoughts:
        _restore(thought, message)
    if calls and draft.quirks.needs_reasoning_content:
        message.setdefault("reasoning_content", "")
    return message


def _tools(draft: Draft, marks: bool) -> Fields:
    body: Fields = {"tools": []}
    for tool in draft.tools:
        mark = tool.mark if marks else None
        body["tools"].append(present(type="function", function=function_fields(tool), cache_control=mark))
    if choice := draft.choice:
        body["tool_choice"] = {"type": "function", "function": {"name": choice.name}} if choice.name else choice.mode
    if draft.request.one_call:
        body["parallel_tool_calls"] = False
    return body


def write_request(draft: Draft) -> tuple[str, Fields, dict[str, str]]:
    request, target, marks = draft.request, draft.target, draft.quirks.chat_cache_marks
    messages: list[Fields] = [{"role": "system", "content": _prose(draft.system, marks)}] if draft.system else []
    for turn in draft.turns:
        if turn.role == "user":
            _user(turn.parts, marks, messages)
        elif turn.role == "assistant":
            messages.append(_assistant(draft, turn.parts, marks))
        else:
            messages.append(
                {"role": "system", "content": _prose([p for p in turn.parts if isinstance(p, Text)], marks)}
            )
    if draft.cache:
        add_marks(messages, draft.cache, target.cache_preamble_only)
    body: Fields = {"model": target.model, "messages": messages}
    if draft.tools:
        body |= _tools(draft, marks)
    if wanted := request.format:
        body["response_format"] = (
            {"type": "json_schema", "json_schema": schema_fields(wanted)} if wanted.schema else {"type": "json_object"}
        )
    if target.limit is not None:
        body[draft.quirks.limit_field] = target.limit
    if effort := chat_effort(request.reasoning, target, bool(draft.tools)):
        body["reasoning_effort"] = effort
    if request.reasoning.on and effort in (None, "none"):
        draft.dropped.append("reasoning_effort")
    if draft.stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    refuse_sampling(draft, effort)
    draft.keep_stops(4)
    if draft.quirks.refuses_stop:
        draft.refuse("stop")
    # Chat stores nothing unless it is asked to.
    if opened(draft.options.get("store")) is False:
        del draft.options["store"]
    if draft.quirks.family == "gpt" or draft.quirks.limit_field == "max_completion_tokens":
        body |= draft.take(_OPENAI_OPTIONS)
    return PATH, body | draft.take(_OPTIONS), {}
