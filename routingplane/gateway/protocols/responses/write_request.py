"""Write a neutral request for a Responses provider."""

import re

from routingplane.gateway.protocols import media
from routingplane.gateway.protocols.chat.write_request import function_fields, refuse_sampling, schema_fields
from routingplane.gateway.protocols.draft import Draft, Form, result_text
from routingplane.gateway.protocols.fields import Fields, present
from routingplane.gateway.protocols.neutral import Media, Part, Text, Thinking, ToolCall, ToolResult, Turn
from routingplane.gateway.protocols.thinking import openai_effort
from routingplane.gateway.protocols.tools import NAME_64

PATH = "/responses"
FORM = Form(re.compile(r".{1,64}"), NAME_64, system_turns=True, keeps_name=media.goes_as_file)
LEAST_LIMIT = 16
ENCRYPTED = "reasoning.encrypted_content"
_OPTIONS = {
    name: name
    for name in (
        *("temperature", "top_p", "user", "safety_identifier", "metadata", "store", "service_tier"),
        *("prompt_cache_key", "prompt_cache_retention"),
    )
}


def _part(part: Text | Media) -> Fields:
    if isinstance(part, Text) or media.is_text(part):
        return {"type": "input_text", "text": part.text if isinstance(part, Text) else media.as_text(part)}
    if part.kind == "image":
        return {"type": "input_image", "image_url": media.address_of(part), "detail": part.detail or "auto"}
    if part.url:
        return {"type": "input_file", "file_url": part.url}
    name = part.name or f"document.{media.OFFICE_FORMATS.get(part.mime, 'pdf')}"
    return {"type": "input_file", "filename": name, "file_data": media.address_of(part)}


def _output(result: ToolResult) -> Fields:
    text = result_text(result, flagged=False)
    shown = [_part(part) for part in result.parts if isinstance(part, Media)]
    output = ([_part(Text(text))] if text else []) + shown if shown else text
    return {"type": "function_call_output", "call_id": result.id, "output": output}


def _given(turn: Turn, items: list[Fields]) -> None:
    items += [_output(part) for part in turn.parts if isinstance(part, ToolResult)]
    if said := [_part(part) for part in turn.parts if isinstance(part, Text | Media)]:
        items.append({"type": "message", "role": turn.role, "content": said})


def _assistant(parts: list[Part], phases: bool, items: list[Fields]) -> None:
    phase = "commentary" if any(isinstance(part, ToolCall) for part in parts) else "final_answer"
    for part in parts:
        if isinstance(part, Text):
            items.append(present(type="message", role="assistant", content=part.text, phase=phase if phases else None))
        elif isinstance(part, ToolCall):
            items.append({"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.arguments})
        elif isinstance(part, Thinking) and part.seal:
            item_id, _, encrypted = part.seal.data.partition(" ")
            summary = [{"type": "summary_text", "text": part.text}] if part.text else []
            items.append(present(type="reasoning", id=item_id or None, summary=summary, encrypted_content=encrypted))


def _tools(draft: Draft) -> Fields:
    # Left out, `strict` would be true here, and optional arguments would become required.
    body: Fields = {"tools": [{"type": "function", "strict": False} | function_fields(tool) for tool in draft.tools]}
    if choice := draft.choice:
        body["tool_choice"] = {"type": "function", "name": choice.name} if choice.name else choice.mode
    if draft.request.one_call:
        body["parallel_tool_calls"] = False
    return body


def write_request(draft: Draft) -> tuple[str, Fields, dict[str, str]]:
    request, target = draft.request, draft.target
    items: list[Fields] = []
    for turn in draft.turns:
        if turn.role == "assistant":
            _assistant(turn.parts, draft.quirks.has_phases, items)
        else:
            _given(turn, items)
    # The other protocols store nothing, and their callers send the whole history each time.
    body: Fields = {"model": target.model, "input": items, "store": False}
    wanted = request.format
    # OpenAI takes a bare wish for JSON only if the input, and not just the instructions, speaks of JSON.
    if draft.system and (not items or (wanted and not wanted.schema)):
        items.insert(0, {"type": "message", "role": "system", "content": [_part(part) for part in draft.system]})
    elif draft.system:
        body["instructions"] = "\n\n".join([part.text for part in draft.system])
    if draft.tools:
        body |= _tools(draft)
    text = draft.take({"verbosity": "verbosity"})
    if wanted:
        text["format"] = {"type": "json_schema"} | schema_fields(wanted) if wanted.schema else {"type": "json_object"}
    effort = openai_effort(request.reasoning, target)
    if effort == "none":
        body["reasoning"] = {"effort": effort}
    elif effort:
        body |= {"reasoning": present(effort=effort, summary=target.summary), "include": [ENCRYPTED]}
    refuse_sampling(draft, effort)
    limit = target.limit and max(target.limit, LEAST_LIMIT)
    body |= present(text=text or None, max_output_tokens=limit, stream=draft.stream or None)
    return PATH, body | draft.take(_OPTIONS), {}
