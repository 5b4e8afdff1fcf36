"""Write a neutral request for a Messages provider."""

import re
from typing import Any
from urllib.parse import quote

from routingplane.gateway.protocols import claude, media
from routingplane.gateway.protocols.draft import Draft, Form
from routingplane.gateway.protocols.fields import Fields, opened, present
from routingplane.gateway.protocols.forwarding import entries
from routingplane.gateway.protocols.marks import MARKS, ends, marked
from routingplane.gateway.protocols.neutral import Lifetime, Media, Part, Text, Thinking, ToolCall, ToolResult
from routingplane.gateway.protocols.pairing import NO_TEXT
from routingplane.gateway.protocols.schemas import as_object, for_claude
from routingplane.gateway.protocols.target import Target
from routingplane.gateway.protocols.tools import as_input

FORM = Form(re.compile(r"[\w-]+", re.ASCII), re.compile(r"[\w-]{1,128}", re.ASCII), system_turns=False)
# Later versions take no sampling options.
VERSION, VERTEX_VERSION = "2023-06-01", "vertex-2023-10-16"
_OPTIONS = {"temperature": "temperature", "top_p": "top_p", "top_k": "top_k", "stop": "stop_sequences"}
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}


def address(body: Fields, target: Target, given: dict[str, str], stream: bool) -> tuple[str, dict[str, str]]:
    """The path and the headers. `given` are the caller's. On Vertex the body loses its model and gains a version."""
    flags = (flag.strip() for flag in f"{given.get('anthropic-beta', '')},{target.betas}".split(","))
    betas = ",".join(dict.fromkeys(filter(None, flags)))
    headers = {"anthropic-beta": betas} if betas else {}
    if target.quirks.cloud != "vertex":
        return "/messages", headers | {"anthropic-version": given.get("anthropic-version") or VERSION}
    del body["model"]
    body["anthropic_version"] = VERTEX_VERSION
    return f"/models/{quote(target.model, safe='@')}:{'streamRawPredict' if stream else 'rawPredict'}", headers


def add_marks(body: Fields, lifetime: Lifetime, preamble_only: bool) -> None:
    mark = MARKS[lifetime]
    if system := opened(body.get("system")):
        body["system"] = marked(system, mark)
    elif tools := opened(body.get("tools")):
        # A deferred tool is no part of the prompt, and takes no mark.
        for tool in [each for each in tools if not each.get("defer_loading")][-1:]:
            tool["cache_control"] = mark
        body["tools"] = tools
    if not preamble_only:
        body["messages"] = entries(body["messages"])
        for message in ends(body["messages"]):
            if "content" in message:
                message["content"] = marked(message["content"], mark)


def _attachment(part: Media) -> Fields:
    source: Fields
    if part.url:
        source = {"type": "url", "url": part.url}
    elif media.is_text(part):
        source = {"type": "text", "media_type": "text/plain", "data": media.as_text(part)}
    else:
        source = {"type": "base64", "media_type": part.mime, "data": part.data}
    return present(type=part.kind, source=source, title=part.name[:500] if part.name and part.kind != "image" else None)


def _thinking(part: Thinking) -> Fields:
    data = part.seal.data if part.seal else ""
    if data.startswith(claude.REDACTED):
        return {"type": "redacted_thinking", "data": data[1:]}
    return {"type": "thinking", "thinking": part.text, "signature": data[1:]}


def _plain(part: Text | Media) -> Fields:
    return {"type": "text", "text": part.text} if isinstance(part, Text) else _attachment(part)


def _block(part: Part) -> Fields:
    block: Fields
    if isinstance(part, Thinking):
        return _thinking(part)
    if isinstance(part, ToolCall):
        block = {"type": "tool_use", "id": part.id, "name": part.name, "input": as_input(part.arguments)}
    elif isinstance(part, ToolResult):
        block = {"type": "tool_result", "tool_use_id": part.id}
        if len(part.parts) == 1 and isinstance(part.parts[0], Text):
            block["content"] = part.parts[0].text
        elif part.parts or part.failed:
            # An error may not be empty.
            block["content"] = [_plain(each) for each in part.parts] or NO_TEXT
        if part.failed:
            block["is_error"] = True
    else:
        block = _plain(part)
    if part.mark:
        block["cache_control"] = part.mark
    return block


def _tools(draft: Draft) -> Fields:
    strict, tools = claude.keeps_strict(draft), []
    for tool in draft.tools:
        spec: Fields = present(name=tool.name, description=tool.description, input_schema=as_object(tool.schema))
        if tool.strict and strict:
            spec |= {"input_schema": for_claude(spec["input_schema"]), "strict": True}
        tools.append(spec | present(cache_control=tool.mark))
    choice: dict[str, Any] = {}
    if given := draft.choice:
        choice = {"type": "tool", "name": given.name} if given.name else {"type": _CHOICES[given.mode]}
    if draft.request.one_call and choice.get("type") != "none":
        choice = {"type": "auto"} | choice | {"disable_parallel_tool_use": True}
    return present(tools=tools, tool_choice=choice or None)


def write_request(draft: Draft) -> tuple[str, Fields, dict[str, str]]:
    target, wanted, limit = draft.target, draft.request.format, claude.required_limit(draft.target)
    draft.end_for_claude()
    setting = claude.settle(draft, limit)
    body: Fields = {"model": target.model, "max_tokens": limit}
    if draft.system:
        body["system"] = [_block(part) for part in draft.system]
    body["messages"] = [{"role": turn.role, "content": list(map(_block, turn.parts))} for turn in draft.turns]
    if draft.tools:
        body |= _tools(draft)
    if draft.cache:
        add_marks(body, draft.cache, target.cache_preamble_only)
    if wanted and not wanted.schema:
        draft.dropped.append("response_format")
    spelt = {"type": "json_schema", "schema": for_claude(wanted.schema)} if wanted and wanted.schema else None
    body |= present(thinking=setting.thinking, output_config=present(effort=setting.effort, format=spelt) or None)
    if user := draft.take({"safety_identifier": "user_id"}) or draft.take({"user": "user_id"}):
        body["metadata"] = user
    if draft.stream:
        body["stream"] = True
    draft.refuse_blank_stops()
    body |= draft.take(_OPTIONS)
    path, headers = address(body, target, {}, draft.stream)
    return path, body, headers
