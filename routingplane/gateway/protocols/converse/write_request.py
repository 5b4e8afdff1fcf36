"""Write a neutral request for a Converse provider."""

import re
from collections.abc import Sequence
from itertools import count
from urllib.parse import quote

from routingplane.gateway.protocols import claude, media
from routingplane.gateway.protocols.draft import Draft, Form, result_text
from routingplane.gateway.protocols.fields import Fields, opened, present, text_of
from routingplane.gateway.protocols.marks import MARKS, ends, needs_cache_marks
from routingplane.gateway.protocols.neutral import Mark, Media, Part, Text, Thinking, Tool, ToolCall, ToolResult, Turn
from routingplane.gateway.protocols.pairing import NO_TEXT
from routingplane.gateway.protocols.schemas import as_object, for_claude
from routingplane.gateway.protocols.thinking import effort_for
from routingplane.gateway.protocols.tools import NAME_64, as_input

FORM = Form(re.compile(r"[\w.:-]{1,64}", re.ASCII), NAME_64, system_turns=False)
_OPTIONS = {"temperature": "temperature", "top_p": "topP", "stop": "stopSequences"}
_DOCUMENTS = {media.PDF: "pdf", "text/csv": "csv", "text/html": "html", "text/markdown": "md"} | media.OFFICE_FORMATS
_WORDS = re.compile(r"[A-Za-z0-9-]+")
_THREE_EFFORTS = {"minimal": "low", "xhigh": "high", "max": "high"}


def _add_point(blocks: list[Fields], point: list[Fields]) -> None:
    """Bedrock refuses a cache point straight after most documents, so it goes before them."""
    at = len(blocks)
    while at and "document" in blocks[at - 1] and blocks[at - 1]["document"]["format"] != "pdf":
        at -= 1
    if at and "cachePoint" not in blocks[at - 1]:
        blocks[at:at] = point


class _Blocks:
    """Spells the parts of one request, whose documents need names that differ."""

    def __init__(self, draft: Draft) -> None:
        self._quirks, self._numbers = draft.quirks, count(1)
        self._marks = needs_cache_marks("converse", draft.quirks)

    def point(self, mark: Mark | None) -> list[Fields]:
        if not (mark and self._marks):
            return []
        ttl = "1h" if mark.ttl == "1h" and self._quirks.family != "nova" else None
        return [{"cachePoint": present(type="default", ttl=ttl)}]

    def _plain(self, part: Text | Media) -> Fields:
        if isinstance(part, Text):
            return {"text": part.text}
        if part.kind == "image":
            return {"image": {"format": media.IMAGE_FORMATS[part.mime], "source": {"bytes": part.data}}}
        name = " ".join([*_WORDS.findall((part.name or "document")[:150]), str(next(self._numbers))])
        return {"document": {"format": _DOCUMENTS.get(part.mime, "txt"), "name": name, "source": {"bytes": part.data}}}

    def _result(self, result: ToolResult, beside: list[Fields]) -> Fields:
        rich = self._quirks.rich_results
        if rich:
            content = [self._plain(part) for part in result.parts]
        else:
            content = [{"text": text}] if (text := result_text(result, flagged=False)) else []
            beside += [self._plain(part) for part in result.parts if isinstance(part, Media)]
        status = "error" if result.failed and rich else None
        return {"toolResult": present(toolUseId=result.id, content=content or [{"text": NO_TEXT}], status=status)}

    def messages(self, turn: Turn) -> list[Fields]:
        results, blocks = self.of(turn.parts)
        allowed = self._quirks.beside_results
        apart = allowed == "nothing" or (allowed == "no_documents" and any("document" in each for each in blocks))
        if not (results and blocks and apart):
            return [{"role": turn.role, "content": results + blocks}]
        # Bedrock joins two turns of the user's again, unless one of the assistant's stands between them.
        between = {"role": "assistant", "content": [{"text": NO_TEXT}]}
        return [{"role": "user", "content": results}, between, {"role": "user", "content": blocks}]

    def of(self, parts: Sequence[Part]) -> tuple[list[Fields], list[Fields]]:
        """The tool results, and the other blocks."""
        results: list[Fields] = []
        blocks: list[Fields] = []
        for part in parts:
            if isinstance(part, Thinking):
                data = part.seal.data if part.seal else ""
                signed = {"reasoningText": {"text": part.text, "signature": data[1:]}}
                blocks.append(
                    {"reasoningContent": {"redactedContent": data[1:]} if data[:1] == claude.REDACTED else signed}
                )
            elif isinstance(part, ToolResult):
                results += [self._result(part, blocks), *self.point(part.mark)]
            elif isinstance(part, ToolCall):
                use = {"toolUseId": part.id, "name": part.name, "input": as_input(part.arguments)}
                blocks += [{"toolUse": use}, *self.point(part.mark)]
            else:
                blocks.append(self._plain(part))
                _add_point(blocks, self.point(part.mark))
        if any("document" in block for block in blocks) and not any("text" in block for block in blocks):
            blocks.insert(0, {"text": NO_TEXT})
        return results, blocks


def _tool_config(draft: Draft, blocks: _Blocks, own: Fields) -> Fields | None:
    """`own` holds the fields of the model's own, and may gain one."""
    called = [part.name for turn in draft.turns for part in turn.parts if isinstance(part, ToolCall)]
    choice, tools = draft.choice, draft.tools
    # There is no choice of none, other than to offer no tools. But a history with calls is refused without them.
    if choice and choice.mode == "none":
        if not called:
            return None
        if draft.quirks.family != "claude":
            draft.dropped.append("tool_choice")
    if not (tools := tools or [Tool(name) for name in dict.fromkeys(called)]):
        return None
    if draft.quirks.family == "claude" and (not draft.tools or (choice and choice.mode == "none")):
        own["tool_choice"] = {"type": "none"}
    strict = draft.quirks.family == "claude" and claude.keeps_strict(draft)
    listed: list[Fields] = []
    for tool in tools:
        enforced, schema = tool.strict and strict, as_object(tool.schema)
        spec = present(name=tool.name, description=tool.description or None, strict=enforced or None)
        listed.append({"toolSpec": spec | {"inputSchema": {"json": for_claude(schema) if enforced else schema}}})
        listed += blocks.point(tool.mark if draft.quirks.family != "nova" else None)
        if tool.strict and not strict:
            draft.dropped.append("tools.strict")
    if draft.request.one_call:
        draft.dropped.append("parallel_tool_calls")
    if choice and choice.mode == "required":
        return {"tools": listed, "toolChoice": {"tool": {"name": choice.name}} if choice.name else {"any": {}}}
    return {"tools": listed}


def _other_thinking(draft: Draft) -> tuple[Fields, str | None]:
    """Fields of the model's own, and the effort for `outputConfig`."""
    effort, family = effort_for(draft.request.reasoning, draft.target), draft.quirks.family
    if not effort or effort == "none":
        return {}, None
    level = _THREE_EFFORTS.get(effort, effort)
    if family in ("gpt", "gpt-oss"):
        return {"reasoning_effort": level}, None
    if family == "qwen":
        return {"reasoning_config": "low" if level == "low" else "high"}, None
    if family == "nova":
        return {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": level}}, None
    if family and draft.request.reasoning.on:
        draft.dropped.append("reasoning_effort")
    return {}, None if family else level


def _add_marks(draft: Draft, body: Fields, point: list[Fields]) -> None:
    if "system" in body:
        body["system"] += point
    elif "toolConfig" in body and draft.quirks.family != "nova":
        body["toolConfig"]["tools"] += point
    for message in [] if draft.target.cache_preamble_only else ends(body["messages"]):
        _add_point(message["content"], point)


def write_request(draft: Draft) -> tuple[str, Fields, dict[str, str]]:
    target, wanted, limit = draft.target, draft.request.format, draft.target.limit
    draft.start_with_user()
    draft.end_for_claude()
    draft.refuse_blank_stops()
    effort: str | None
    if draft.quirks.family == "claude":
        # Without a limit, Bedrock's own may be below the budget for thinking.
        thinking, effort = claude.settle(draft, limit := claude.required_limit(target))
        own = present(thinking=thinking) | draft.take({"top_k": "top_k"})
    else:
        own, effort = _other_thinking(draft)
    if "temperature" in draft.options:
        draft.options["temperature"] = min(opened(draft.options["temperature"]), 1)
    output = present(effort=effort)
    if wanted and wanted.schema:
        schema = present(
            schema=text_of(for_claude(wanted.schema)), name=wanted.name or "answer", description=wanted.description
        )
        output["textFormat"] = {"type": "json_schema", "structure": {"jsonSchema": schema}}
    elif wanted:
        draft.dropped.append("response_format")
    blocks = _Blocks(draft)
    body = present(
        system=blocks.of(draft.system)[1] or None,
        messages=[message for turn in draft.turns for message in blocks.messages(turn)],
        toolConfig=_tool_config(draft, blocks, own),
        inferenceConfig=present(maxTokens=limit) | draft.take(_OPTIONS) or None,
        outputConfig=output or None,
        additionalModelRequestFields=own or None,
    )
    if draft.cache:
        _add_marks(draft, body, blocks.point(MARKS[draft.cache]))
    return f"/model/{quote(target.model, safe='')}/{'converse-stream' if draft.stream else 'converse'}", body, {}
