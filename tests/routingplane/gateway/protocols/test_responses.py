import json

import openai
import pytest

from routingplane.core.errors import Invalid
from routingplane.gateway.protocols import BadAnswer, refuses_signature
from routingplane.gateway.providers.failures import classify
from tests.routingplane.gateway.protocols.wire import (
    EXCHANGES,
    HI,
    SCHEMA,
    TOOLS,
    answered,
    events_in,
    framed,
    incoming,
    read_by_sdk,
    reply_to,
    sent,
    streamed,
)

PATCH = "*** Begin Patch\n*** End Patch"
GROUP = {"type": "namespace", "name": "maps", "description": "Maps.", "tools": TOOLS["responses"]}
FREEFORM = {
    "type": "custom",
    "name": "apply_patch",
    "format": {"type": "grammar", "syntax": "lark", "definition": "start: X"},
}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "weather", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "Sleet"}
CUT = EXCHANGES["openai-cut-at-the-limit"]["answer"]


def codex(tools_as_an_item=False):
    tools = [GROUP, FREEFORM]
    return {
        "input": [{"type": "additional_tools", "role": "developer", "tools": tools}] * tools_as_an_item
        + [
            {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "You write code."}]},
            *HI,
        ],
        "tools": None if tools_as_an_item else tools,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "thread-1",
    }


@pytest.mark.parametrize("tools_as_an_item", [False, True])
def test_namespaced_and_freeform_tools_go_as_functions_and_their_calls_come_back_as_they_were_offered(tools_as_an_item):
    asked = codex(tools_as_an_item)
    grouped, freeform = (tool["function"] for tool in sent("responses", "chat", asked)["tools"])
    assert grouped == {"name": "maps__weather", "description": "Maps.", "parameters": SCHEMA}
    assert freeform["parameters"]["properties"] == {"input": {"type": "string", "description": "start: X"}}

    wrapped = json.dumps({"input": PATCH})
    deltas = [
        {"index": 0, "id": "a", "function": {"name": "apply_patch", "arguments": wrapped[:9]}},
        {"index": 0, "function": {"arguments": wrapped[9:]}},
        {"index": 1, "id": "b", "function": {"name": "maps__weather", "arguments": "{}"}},
    ]
    events = [*({"choices": [{"delta": {"tool_calls": [delta]}}]} for delta in deltas), "data: [DONE]"]
    patch, lookup = read_by_sdk("responses", streamed("responses", "chat", events, asked))["output"]
    assert (patch["type"], patch["name"], patch["input"]) == ("custom_tool_call", "apply_patch", PATCH)
    assert (lookup["type"], lookup["namespace"], lookup["name"]) == ("function_call", "maps", "weather")

    outputs = [OUTPUT | {"type": "custom_tool_call_output"}, OUTPUT | {"call_id": "b"}]
    history = asked | {"input": [*asked["input"], patch, lookup, *outputs]}
    calls = sent("responses", "messages", history)["messages"][1]["content"]
    assert [(call["name"], call["input"]) for call in calls] == [
        ("apply_patch", {"input": PATCH}),
        ("maps__weather", {}),
    ]


def test_a_name_that_is_too_long_is_shortened_and_found_again():
    asked = {"tools": [GROUP | {"name": "mcp__" + "server" * 12}]}
    (tool,) = sent("responses", "chat", asked)["tools"]
    message = {"tool_calls": [{"id": "a", "function": {"name": (name := tool["function"]["name"]), "arguments": "{}"}}]}
    (call,) = answered("responses", "chat", {"choices": [{"message": message}]}, asked)["output"]
    assert (len(name) <= 64, call["namespace"], call["name"]) == (True, "mcp__" + "server" * 12, "weather")


def test_a_search_that_the_caller_runs_is_a_function_and_what_it_finds_is_offered():
    search = {"type": "tool_search", "execution": "client", "parameters": SCHEMA}
    call = {"type": "tool_search_call", "call_id": "a", "execution": "client", "arguments": {"city": "Oslo"}}
    found = {"type": "tool_search_output", "call_id": "a", "execution": "client", "tools": [GROUP]}
    request = sent("responses", "chat", {"tools": [search], "input": [*HI, call, found]})
    assert [tool["function"]["name"] for tool in request["tools"]] == ["tool_search", "maps__weather"]
    assert request["messages"][-1] == {"role": "tool", "tool_call_id": "a", "content": '["weather"]'}


def test_a_translated_request_stores_nothing_and_keeps_optional_arguments_optional():
    asked = {"messages": [{"role": "system", "content": "Be brief."}, *HI], "tools": TOOLS["chat"], "stop": "END"}
    request = sent("chat", "responses", asked | {"temperature": 0}, limit=5, effort="low", summary="auto")
    assert request.body == {
        "model": "gpt-5",
        "instructions": "Be brief.",
        "input": [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]}],
        "tools": [TOOLS["responses"][0] | {"strict": False}],
        "store": False,
        "reasoning": {"effort": "low", "summary": "auto"},
        "include": ["reasoning.encrypted_content"],
        "max_output_tokens": 16,
    }
    assert set(request.dropped) == {"stop", "temperature"}


def test_refused_reasoning_is_left_out_with_the_ids_that_would_point_at_it():
    history = {"input": [*HI, {"type": "reasoning", "id": "rs_1", "summary": []}, CALL, OUTPUT]}
    assert sent("responses", "responses", history).unsure
    said = b'{"error": {"message": "Item with id \'rs_1\' not found. Items are not persisted when `store` is false."}}'
    failure = classify(404, said, {}, "")
    assert (failure.kind, refuses_signature(failure.said)) == ("bad_request", True)
    without_id = {name: value for name, value in CALL.items() if name != "id"}
    assert sent("responses", "responses", history, without_unknown=True)["input"] == [*HI, without_id, OUTPUT]


def test_an_output_with_no_call_stays_only_where_the_call_may_be_in_storage():
    assert sent("responses", "responses", {"input": [OUTPUT], "previous_response_id": "r"})["input"] == [OUTPUT]
    assert sent("responses", "responses", {"input": [OUTPUT]})["input"][0]["content"] == "Sleet"


@pytest.mark.parametrize(
    ("fields", "feature"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "item_reference"),
        ({"input": [*HI, {"type": "compaction", "encrypted_content": "x"}]}, "compaction"),
        ({"input": [*HI, {"type": "configuration_update", "tools": {"remove": []}}]}, "tool_update"),
        ({"tools": [{"type": "web_search_preview"}]}, "web_search"),
    ],
)
def test_stored_state_and_hosted_tools_are_features(fields, feature):
    assert incoming("responses", fields).features == (feature,)


def test_an_update_in_mid_conversation_passes_through_or_is_applied():
    update = {"type": "configuration_update", "reasoning": {"effort": "low"}, "text": {"format": {"type": "text"}}}
    news = {"type": "function_call_output", "name": "weather", "output": "Sleet"}
    asked = {"input": [*HI, update, news], "reasoning": {"effort": "high"}, "text": {"format": {"type": "json_object"}}}
    assert sent("responses", "responses", asked, effort="high").body == asked | {"model": "gpt-5"}
    request = sent("responses", "chat", asked, effort="high")
    assert (request["reasoning_effort"], "response_format" in request.body) == ("low", False)
    assert [part["text"] for part in request["messages"][0]["content"]] == ["Hi", "Sleet"]


def test_a_translated_stream_is_numbered_and_ends_with_the_whole_answer():
    events = events_in(streamed("responses", "converse", EXCHANGES["bedrock-reasoning-text-and-a-call"]["events"]))
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    whole = events[-1]["response"]
    assert whole["output"] == [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert [item["type"] for item in whole["output"]] == ["reasoning", "message", "function_call"]
    assert (events[-1]["type"], whole["id"]) == ("response.completed", events[0]["response"]["id"])
    assert whole["usage"]["total_tokens"] == 1059


@pytest.mark.parametrize("name", ["openai-reasoning-then-a-call", "anthropic-thinking-text-and-two-calls"])
def test_a_stream_that_breaks_fails_for_the_sdk_and_tells_codex_why(name):
    protocol = EXCHANGES[name]["protocol"]
    reply = reply_to("responses", protocol, {"stream": True})
    data = reply.feed(b"".join(framed(protocol, event) for event in EXCHANGES[name]["events"][:4]))
    ending = reply.fail(502, "provider_broken", "It broke.")
    assert events_in(ending)[-1]["response"]["error"] == {"code": "provider_broken", "message": "It broke."}
    with pytest.raises(openai.APIError, match="It broke"):
        read_by_sdk("responses", framed("responses", {"type": "response.created", "response": {"output": []}}) + ending)
    assert events_in(ending)[0]["sequence_number"] == len(events_in(data))


@pytest.mark.parametrize("status", ["failed", "cancelled", "queued", "in_progress"])
def test_an_answer_that_is_not_finished_is_a_failure(status):
    with pytest.raises(BadAnswer):
        answered("responses", "responses", CUT | {"status": status})


def test_a_status_of_a_servers_own_is_no_failure():
    assert answered("chat", "responses", CUT | {"status": "complete"})["choices"][0]["finish_reason"] == "stop"


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"background": True, "stream": True}, "background"),
        ({"input": []}, "input"),
        ({"input": [OUTPUT | {"output": 1}]}, "input[0].output"),
        ({"input": [{"type": "function_call", "name": "weather"}]}, "input[0].call_id"),
        ({"reasoning": {"effort": "great"}}, "reasoning.effort"),
    ],
)
def test_bad_input_names_its_field(fields, param):
    with pytest.raises(Invalid) as refusal:
        incoming("responses", fields)
    assert refusal.value.param == param
