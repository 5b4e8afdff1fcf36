"""Forward a chat request to a chat provider."""

from typing import Any

from routingplane.gateway.protocols.chat.write_request import FORM, PATH, add_marks, chat_effort, google_signature
from routingplane.gateway.protocols.fields import Fields, opened
from routingplane.gateway.protocols.forwarding import Forward, entries
from routingplane.gateway.protocols.pairing import NO_RESULT, Pairing, Slot, id_pattern
from routingplane.gateway.protocols.signatures import GEMINI_PLACEHOLDER, TAG
from routingplane.gateway.protocols.target import Outgoing

_REWRITTEN = ("max_tokens", "max_completion_tokens", "stream_options")


def _repair_assistant(forward: Forward, message: Fields, pairing: Pairing[Fields]) -> None:
    calls, quirks = message.get("tool_calls") or [], forward.quirks
    details = message.get("reasoning_details") or ()
    foreign = any((each.get("signature") or each.get("data")) in forward.unwanted for each in details)
    for call in calls:
        foreign |= TAG in (call.get("id") or "")
        call["id"] = pairing.call(call.get("id") or "")
        if ((call.get("extra_content") or {}).get("google") or {}).get("thought_signature") in forward.unwanted:
            del call["extra_content"]
    if foreign:
        for name in ("reasoning", "reasoning_content", "reasoning_details"):
            message.pop(name, None)
    if calls and quirks.needs_reasoning_content and message.get("reasoning_content") is None:
        message["reasoning_content"] = ""
    if calls and quirks.needs_call_signature and not message.get("reasoning_details"):
        calls[0]["extra_content"] = calls[0].get("extra_content") or google_signature(GEMINI_PLACEHOLDER)


def _repaired(forward: Forward) -> list[Fields]:
    """Each call is followed by its result, and a result that has no call becomes the user's words."""
    pairing = Pairing[Fields](id_pattern(FORM.call_id, forward.quirks), unique=False)
    ordered: list[Any] = []
    for message in opened(forward.body["messages"]):
        if message["role"] == "assistant":
            _repair_assistant(forward, message, pairing)
            ordered += [message, *pairing.end_turn()]
        elif message["role"] != "tool":
            ordered.append(message)
        elif slot := pairing.slot_for(message.get("tool_call_id") or ""):
            slot.result = message
        elif message.get("content"):
            ordered.append({"role": "user", "content": message["content"]})
    return [
        (each.result or {"role": "tool", "content": NO_RESULT}) | {"tool_call_id": each.id}
        if isinstance(each, Slot)
        else each
        for each in ordered
    ]


def _set_effort(forward: Forward) -> None:
    reasoning, body = forward.request.reasoning, forward.body
    # The caller has used a vendor's own switch.
    if reasoning.on is not None and "reasoning_effort" not in body:
        return
    effort = chat_effort(reasoning, forward.target, forward.incoming.tools)
    if effort:
        body["reasoning_effort"] = effort
    else:
        body.pop("reasoning_effort", None)
    if reasoning.on and effort in (None, "none"):
        forward.dropped.append("reasoning_effort")


def forward(forward: Forward) -> Outgoing:
    incoming, target, quirks, body = forward.incoming, forward.target, forward.quirks, forward.body
    for name in _REWRITTEN:
        body.pop(name, None)
    if target.limit is not None:
        body[quirks.limit_field] = target.limit
    # Newer models refuse any `n`, even 1.
    if incoming.choices == 1:
        body.pop("n", None)
    if incoming.stream:
        body["stream_options"] = incoming.fields.get("stream_options", {}) | {"include_usage": True}
    _set_effort(forward)
    completing = incoming.call_ids and (quirks.needs_reasoning_content or quirks.needs_call_signature)
    if completing or forward.needs_repair(FORM.call_id):
        body["messages"] = _repaired(forward)
    if forward.cache and quirks.chat_cache_marks:
        body["messages"] = entries(body["messages"])
        add_marks(body["messages"], forward.cache, target.cache_preamble_only)
    return forward.finish(PATH)
