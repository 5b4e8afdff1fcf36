"""Write a neutral request for a Gemini provider."""

import re
from urllib.parse import quote

from routingplane.gateway.protocols import media
from routingplane.gateway.protocols.draft import Draft, Form, result_text
from routingplane.gateway.protocols.fields import Fields, present
from routingplane.gateway.protocols.neutral import Media, Part, Text, Thinking, ToolCall, ToolResult
from routingplane.gateway.protocols.schemas import as_object, for_gemini
from routingplane.gateway.protocols.signatures import GEMINI_PLACEHOLDER
from routingplane.gateway.protocols.thinking import budget_for, effort_for, nearest
from routingplane.gateway.protocols.tools import as_input

FORM = Form(
    re.compile(r".{1,128}"),
    re.compile(r"[A-Za-z_][\w.:-]{0,127}", re.ASCII),
    system_turns=False,
    keeps_name=lambda document: False,
)
_OPTIONS = {"temperature": "temperature", "top_p": "topP", "top_k": "topK", "seed": "seed", "stop": "stopSequences"}
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
# The budgets that every model of the 2.5 series takes, and the least for one that cannot stop thinking.
_LEAST_BUDGET, _MOST_BUDGET, _LEAST_ALWAYS = 512, 24_576, 128


def _media(part: Media) -> Fields:
    if part.url:
        mime = media.guess_type(part.url, "image/jpeg" if part.kind == "image" else media.PDF)
        return {"fileData": {"mimeType": mime, "fileUri": part.url}}
    return {"inlineData": {"mimeType": "text/plain" if media.is_text(part) else part.mime, "data": part.data}}


def _model_parts(draft: Draft, parts: list[Part], names: dict[str, Fields]) -> list[Fields]:
    spelt: list[Fields] = []
    # A model that is not recognised may be an alias of a new one, and the older ones do not mind.
    unsigned = draft.quirks.needs_call_signature or draft.quirks.family != "gemini"
    for part in parts:
        if isinstance(part, Text):
            spelt.append({"text": part.text})
        elif isinstance(part, Thinking) and part.seal:
            spelt.append({"text": part.text, "thought": True, "thoughtSignature": part.seal.data})
        elif isinstance(part, ToolCall):
            named = names[part.id] = present(id=None if draft.quirks.cloud == "vertex" else part.id, name=part.name)
            signature = part.seal.data if part.seal else GEMINI_PLACEHOLDER if unsigned else None
            spelt.append(present(functionCall=named | {"args": as_input(part.arguments)}, thoughtSignature=signature))
            unsigned = False
    return spelt


def _user_parts(draft: Draft, parts: list[Part], names: dict[str, Fields]) -> list[Fields]:
    results: list[Fields] = []
    said: list[Fields] = []
    for part in parts:
        if isinstance(part, ToolResult):
            # Always as text: inside an object, Gemini would take a key called `$ref` for a reference.
            response = {"error" if part.failed else "output": result_text(part, flagged=True)}
            inside: list[Fields] = []
            for each in part.parts:
                if isinstance(each, Media):
                    (inside if draft.quirks.rich_results and each.data else said).append(_media(each))
            results.append({"functionResponse": names[part.id] | present(response=response, parts=inside or None)})
        elif isinstance(part, Text | Media):
            said.append({"text": part.text} if isinstance(part, Text) else _media(part))
    return results + said


def _tools(draft: Draft) -> Fields:
    functions = [
        present(name=tool.name, description=tool.description, parametersJsonSchema=as_object(tool.schema))
        for tool in draft.tools
    ]
    body: Fields = {"tools": [{"functionDeclarations": functions}]}
    if choice := draft.choice:
        config = present(mode=_MODES[choice.mode], allowedFunctionNames=[choice.name] if choice.name else None)
        body["toolConfig"] = {"functionCallingConfig": config}
    if draft.request.one_call:
        draft.dropped.append("parallel_tool_calls")
    if any(tool.strict for tool in draft.tools):
        draft.dropped.append("tools.strict")
    return body


def _thinking(draft: Draft) -> Fields | None:
    reasoning, quirks = draft.request.reasoning, draft.quirks
    if not (effort := effort_for(reasoning, draft.target)):
        return None
    shown = {"includeThoughts": True} if reasoning.on or reasoning.summary else {}
    if quirks.thinking == "level":
        return {"thinkingLevel": nearest(effort, quirks).upper()} | shown
    budget = 0 if effort == "none" else min(budget_for(reasoning, effort, draft.target.limit), _MOST_BUDGET)
    if quirks.always_thinks:
        return {"thinkingBudget": max(budget, _LEAST_ALWAYS)} | shown
    return {"thinkingBudget": budget} | shown if budget >= _LEAST_BUDGET else {"thinkingBudget": 0}


def write_request(draft: Draft) -> tuple[str, Fields, dict[str, str]]:
    target, wanted = draft.target, draft.request.format
    # A call must follow a turn of the user's.
    if any(isinstance(part, ToolCall) for part in draft.turns[0].parts):
        draft.start_with_user()
    names: dict[str, Fields] = {}
    body: Fields = {
        "contents": [
            {"role": "user", "parts": _user_parts(draft, turn.parts, names)}
            if turn.role == "user"
            else {"role": "model", "parts": _model_parts(draft, turn.parts, names)}
            for turn in draft.turns
        ]
    }
    if draft.system:
        body["systemInstruction"] = {"parts": [{"text": part.text} for part in draft.system]}
    if draft.tools:
        body |= _tools(draft)
    draft.keep_stops(5)
    config = present(maxOutputTokens=target.limit, thinkingConfig=_thinking(draft)) | draft.take(_OPTIONS)
    if wanted and draft.tools and draft.quirks.refuses_format_beside_tools:
        draft.dropped.append("response_format")
    elif wanted:
        schema = for_gemini(wanted.schema) if wanted.schema else None
        config |= present(responseMimeType="application/json", responseJsonSchema=schema)
    if config:
        body["generationConfig"] = config
    verb = "streamGenerateContent?alt=sse" if draft.stream else "generateContent"
    return f"/models/{quote(target.model.removeprefix('models/'), safe='@')}:{verb}", body, {}
