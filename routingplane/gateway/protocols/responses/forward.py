"""Forward a Responses request to a Responses provider."""

from typing import Any

from routingplane.gateway.protocols.fields import Fields, opened, present
from routingplane.gateway.protocols.forwarding import Forward
from routingplane.gateway.protocols.pairing import NO_RESULT, Pairing, Slot, id_pattern
from routingplane.gateway.protocols.responses.read_request import STORED
from routingplane.gateway.protocols.responses.write_request import ENCRYPTED, FORM, LEAST_LIMIT, PATH
from routingplane.gateway.protocols.signatures import TAG, bare_id
from routingplane.gateway.protocols.target import Outgoing
from routingplane.gateway.protocols.thinking import openai_effort

_CALLS = ("function_call", "custom_tool_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")


def _without_foreign_reasoning(forward: Forward, items: list[Fields]) -> list[Fields]:
    kept, orphaned = [], False
    for item in items:
        if item.get("type") == "reasoning":
            signature = item.get("encrypted_content") or item.get("id") or ""
            if orphaned := signature.startswith(TAG) or signature in forward.unwanted:
                continue
        elif item.get("type") in _CALLS or item.get("role") == "assistant":
            # By its id the provider would look for the reasoning that led to it.
            if orphaned:
                item.pop("id", None)
        else:
            orphaned = False
        kept.append(item)
    return kept


def _paired(forward: Forward, items: list[Fields]) -> list[Fields]:
    """Outputs keep their places. A call that has none gets one, and one that has no call becomes the user's words."""
    stored = not STORED.isdisjoint(forward.request.features)
    pairing = Pairing[Fields](id_pattern(FORM.call_id, forward.quirks), unique=False)
    ordered: list[Any] = []
    kinds: dict[str, str] = {}
    other_calls = set()
    for item in items:
        kind, call_id = item.get("type"), item.get("call_id")
        if kind in _CALLS:
            item["call_id"] = pairing.call(call_id or "")
            kinds[item["call_id"]] = f"{kind}_output"
        elif kind != "reasoning" and item.get("role") != "assistant":
            ordered += pairing.end_turn()
        answers = kind in _OUTPUTS and call_id is not None
        if answers and (slot := pairing.slot_for(call_id or "")):
            slot.result, item["call_id"] = item, slot.id
        elif answers and not stored and call_id not in other_calls:
            item = {"type": "message", "role": "user", "content": item["output"]}
        elif call_id and kind not in _CALLS:
            other_calls.add(call_id)
            item["call_id"] = bare_id(call_id)
        ordered.append(item)
    return [
        {"type": kinds[each.id], "call_id": each.id, "output": NO_RESULT} if isinstance(each, Slot) else each
        for each in (*ordered, *pairing.end_turn())
        if not (isinstance(each, Slot) and (each.result or stored))
    ]


def _set_reasoning(forward: Forward) -> None:
    body, target = forward.body, forward.target
    given = opened(body.pop("reasoning", None))
    if effort := openai_effort(forward.request.reasoning, target):
        usual = present(summary=None if effort == "none" else target.summary)
        body["reasoning"] = (given or usual) | {"effort": effort}
        return
    if given and given.get("effort"):
        forward.dropped.append("reasoning")
    if (
        forward.quirks.family == "gpt"
        and not forward.quirks.efforts
        and isinstance(include := opened(body.get("include")), list)
    ):
        body["include"] = [each for each in include if each != ENCRYPTED]


def forward(forward: Forward) -> Outgoing:
    body, limit = forward.body, forward.target.limit
    if limit is not None:
        body["max_output_tokens"] = max(limit, LEAST_LIMIT)
    _set_reasoning(forward)
    if forward.needs_repair(FORM.call_id):
        body["input"] = _paired(forward, _without_foreign_reasoning(forward, opened(body["input"])))
    return forward.finish(PATH)
