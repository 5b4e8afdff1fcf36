"""Answers in the shapes of real servers, read through each door by its official SDK."""

import json

import pytest

from tests.routingplane.gateway.protocols.wire import (
    DOORS,
    EXCHANGES,
    HI,
    TOOLS,
    drain,
    events_in,
    framed,
    read_by_sdk,
    reply_to,
    sent,
)

ACROSS = [(name, door) for name, each in EXCHANGES.items() for door in DOORS if door != each["protocol"]]
STOPS = {
    **{"stop": "done", "tool_calls": "tool", "length": "limit", "content_filter": "blocked"},
    **{"end_turn": "done", "tool_use": "tool", "max_tokens": "limit", "refusal": "blocked"},
    "max_output_tokens": "limit",
}


def fetched(name, door, stream=None):
    """The reply, and the bytes that the caller gets. With `stream`, the caller streams though the provider does not."""
    exchange = EXCHANGES[name]
    protocol, asked = exchange["protocol"], {"tools": TOOLS[door], "stream": stream or "events" in exchange}
    reply = reply_to(door, protocol, asked | {"stream_options": {"include_usage": True}})
    if "events" in exchange:
        return reply, drain(reply, [framed(protocol, event) for event in exchange["events"]])
    return reply, (reply.whole_as_events if stream else reply.whole)(json.dumps(exchange["answer"]).encode())


def meaning(door, whole):
    usage = whole["usage"]
    if door == "chat":
        message, stop = whole["choices"][0]["message"], STOPS[whole["choices"][0]["finish_reason"]]
        text = message.get("content") or ""
        calls = [json.loads(call["function"]["arguments"]) for call in message.get("tool_calls") or ()]
        tokens = usage["prompt_tokens"], usage["completion_tokens"], usage["prompt_tokens_details"]["cached_tokens"]
    elif door == "responses":
        text = "".join(part["text"] for item in whole["output"] for part in item.get("content", ()))
        calls = [json.loads(item["arguments"]) for item in whole["output"] if item["type"] == "function_call"]
        stop = STOPS[cut["reason"]] if (cut := whole["incomplete_details"]) else "tool" if calls else "done"
        tokens = usage["input_tokens"], usage["output_tokens"], usage["input_tokens_details"]["cached_tokens"]
    else:
        text, stop = "".join(block.get("text", "") for block in whole["content"]), STOPS[whole["stop_reason"]]
        calls = [block["input"] for block in whole["content"] if block["type"] == "tool_use"]
        read, written = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
        tokens = usage["input_tokens"] + read + written, usage["output_tokens"], read
    return text, calls, stop, list(tokens)


def next_request(door, whole):
    """The request in which a client sends the answer back, with a result for each call."""
    if door == "chat":
        message = {name: whole["choices"][0]["message"].get(name) for name in ("role", "content", "tool_calls")}
        results = [{"role": "tool", "tool_call_id": call["id"], "content": "Sleet"} for call in message["tool_calls"]]
        return {"messages": [*HI, message, *results]}
    if door == "responses":
        ids = [item["call_id"] for item in whole["output"] if "call_id" in item]
        results = [{"type": "function_call_output", "call_id": each, "output": "Sleet"} for each in ids]
        return {"input": [*HI, *whole["output"], *results]}
    ids = [block["id"] for block in whole["content"] if block["type"] == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": each, "content": "Sleet"} for each in ids]
    return {"messages": [*HI, {"role": "assistant", "content": whole["content"]}, {"role": "user", "content": results}]}


@pytest.mark.parametrize(("name", "door"), ACROSS)
def test_an_answer_means_the_same_through_every_other_door(name, door):
    means = EXCHANGES[name]["means"]
    wanted = means.get("text", ""), means.get("calls", []), means["stop"], means["tokens"]
    for stream in (None, True):
        assert meaning(door, read_by_sdk(door, fetched(name, door, stream)[1])) == wanted


@pytest.mark.parametrize("name", [name for name, each in EXCHANGES.items() if each["protocol"] in DOORS])
def test_an_answer_passes_unchanged_through_its_own_door_and_its_usage_is_read(name):
    exchange = EXCHANGES[name]
    reply, data = fetched(name, protocol := exchange["protocol"])
    if "answer" in exchange:
        assert json.loads(data) == exchange["answer"]
    else:
        given = events_in(b"".join(framed(protocol, event) for event in exchange["events"]))
        assert events_in(data) == [event for event in given if event.get("type") != "ping"]
    tokens, estimated = reply.tokens(0)
    assert ([tokens.input, tokens.output, tokens.cache_read], estimated) == (exchange["means"]["tokens"], False)


@pytest.mark.parametrize(("name", "door"), [each for each in ACROSS if "signature" in EXCHANGES[each[0]]["means"]])
def test_a_signature_comes_back_to_its_maker_through_every_door_and_to_nobody_else(name, door):
    protocol, signature = EXCHANGES[name]["protocol"], EXCHANGES[name]["means"]["signature"]
    request = next_request(door, read_by_sdk(door, fetched(name, door)[1])) | {"tools": TOOLS[door]}
    assert f'"{signature}"' in (to_maker := json.dumps(sent(door, protocol, request).body))
    assert "_rp1_" not in to_maker
    for other in (*DOORS, "gemini", "converse"):
        text = json.dumps(sent(door, other, request, provider="another").body)
        assert (signature in text, "_rp1_" in text, "Sleet" in text) == (False, False, True), other
