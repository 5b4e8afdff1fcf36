"""Forward a Messages request to a Messages provider."""

from typing import Any

from routingplane.gateway.protocols import claude
from routingplane.gateway.protocols.fields import Fields, opened
from routingplane.gateway.protocols.forwarding import Forward
from routingplane.gateway.protocols.messages.write_request import FORM, add_marks, address
from routingplane.gateway.protocols.pairing import NO_RESULT, NO_TEXT, Pairing, Slot, id_pattern
from routingplane.gateway.protocols.signatures import TAG
from routingplane.gateway.protocols.target import Outgoing
from routingplane.gateway.protocols.thinking import effort_for


def _blocks(content: Any) -> list[Any]:
    listed = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [block for block in listed if block["type"] != "text" or block["text"].strip()] if listed else []


def _kept(forward: Forward, blocks: list[Fields], pairing: Pairing[Fields]) -> list[Fields]:
    """A turn's blocks, less others' thinking, and less the results, which go to their calls' slots."""
    kept = []
    for block in blocks:
        if block["type"] == "tool_result":
            if isinstance(block.get("content"), list):
                block["content"] = _blocks(block["content"])
            if slot := pairing.slot_for(block["tool_use_id"]):
                slot.result = block
            elif not isinstance(block.get("content"), dict):
                kept += [each for each in _blocks(block.get("content")) if each["type"] != "tool_reference"]
        elif block["type"] in ("thinking", "redacted_thinking"):
            signature = block.get("signature") or block.get("data") or ""
            if not signature.startswith(TAG) and signature not in forward.unwanted:
                kept.append(block)
        else:
            if block["type"] == "tool_use":
                block["id"] = pairing.call(block["id"])
            kept.append(block)
    return kept


def _result(slot: Slot[Fields]) -> Fields:
    return (slot.result or {"type": "tool_result", "content": NO_RESULT}) | {"tool_use_id": slot.id}


def _repaired(forward: Forward) -> list[Fields]:
    pairing = Pairing[Fields](id_pattern(FORM.call_id, forward.quirks), unique=False)
    turns: list[Fields] = []
    given = opened(forward.body["messages"])
    for message in [*given, {"role": "user", "content": []}]:
        slots = [] if message["role"] == "assistant" else pairing.end_turn()
        kept: list[Any] = _kept(forward, _blocks(message.get("content")), pairing)
        if slots and message["role"] == "user":
            turns.append(message | {"content": slots + kept})
            continue
        if slots:
            turns.append({"role": "user", "content": slots})
        if kept:
            turns.append(message if isinstance(message["content"], str) else message | {"content": kept})
        elif message["role"] == "system" and message.get("output_config"):
            turns.append(message)
    for turn in turns:
        if isinstance(turn.get("content"), list):
            turn["content"] = [_result(each) if isinstance(each, Slot) else each for each in turn["content"]]
    # With a blank question left out, the model would go on from its own last answer.
    if not turns or turns[-1]["role"] == "assistant" != given[-1]["role"]:
        turns.append({"role": "user", "content": NO_TEXT})
    return turns


def _set(body: Fields, setting: claude.Setting) -> None:
    """Replaces the thinking and the effort, and keeps what stands beside them."""
    given = opened(body.pop("thinking", None)) or {}
    config = opened(body.pop("output_config", None)) or {}
    given.pop("budget_tokens", None)
    config.pop("effort", None)
    if setting.thinking:
        body["thinking"] = given | setting.thinking
    if config := config | ({"effort": setting.effort} if setting.effort else {}):
        body["output_config"] = config


def _set_thinking(forward: Forward, limit: int) -> None:
    request, target, body = forward.request, forward.target, forward.body
    reasoning = request.reasoning
    if reasoning.on is None:
        forced = request.choice is not None and request.choice.mode == "required"
        prefilled = bool(request.turns) and request.turns[-1].role == "assistant"
        if forced or prefilled or claude.rules_out_thinking(request.options):
            return
        if target.effort and target.effort != "none":
            _set(body, claude.setting_for(reasoning, target.effort, target, limit))
    elif reasoning.on and "thinking" in body:
        # The caller does not know which model it gets, or what limit.
        style = "budget" if reasoning.budget else "adaptive"
        squeezed = limit <= (reasoning.budget or 0) and limit != forward.incoming.max_output
        if squeezed or forward.quirks.thinking not in (None, style):
            setting = claude.setting_for(reasoning, effort_for(reasoning, target) or "medium", target, limit)
            _set(body, setting)
            if not setting.thinking:
                forward.dropped.append("thinking")


def forward(forward: Forward) -> Outgoing:
    incoming, target, body = forward.incoming, forward.target, forward.body
    limit = body["max_tokens"] = target.limit or incoming.max_output or claude.required_limit(target)
    _set_thinking(forward, limit)
    if incoming.blanks or forward.needs_repair(FORM.call_id):
        body["messages"] = _repaired(forward)
    if incoming.blanks and isinstance(system := opened(body.get("system")), list):
        body["system"] = _blocks(system)
    if forward.cache:
        add_marks(body, forward.cache, target.cache_preamble_only)
    return forward.finish(*address(body, target, incoming.headers, incoming.stream))
