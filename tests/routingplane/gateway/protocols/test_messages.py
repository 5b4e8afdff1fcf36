import json

import pytest

from routingplane.core.errors import Invalid
from routingplane.gateway.protocols import BadAnswer, error_body
from routingplane.gateway.protocols.signatures import digest
from tests.routingplane.gateway.protocols.wire import (
    EXCHANGES,
    HI,
    PDF,
    SCHEMA,
    TOOLS,
    events_in,
    framed,
    incoming,
    read_by_sdk,
    reply_to,
    sent,
    streamed,
    target,
)

MARK = {"type": "ephemeral"}
BILLING = {"type": "text", "text": "x-anthropic-billing-header: cc_version=2; cch=1a2b;"}
USE = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "Sleet"}
EVENTS = EXCHANGES["anthropic-thinking-text-and-two-calls"]["events"]


def turns(*contents):
    roles = ["user", "assistant"] * len(contents)
    return {"messages": [{"role": role, "content": content} for role, content in zip(roles, contents, strict=False)]}


def claude_code(billing=BILLING):
    found = RESULT | {"content": [{"type": "tool_reference", "tool_name": "search"}], "cache_control": MARK}
    return {
        "system": [billing, {"type": "text", "text": "You write code.", "cache_control": MARK}],
        "messages": [*HI, {"role": "system", "content": "It is Monday."}, *turns("", [USE], [found])["messages"][1:]],
        "tools": [*TOOLS["messages"], {"name": "search", "input_schema": SCHEMA, "defer_loading": True}],
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "high"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "metadata": {"user_id": json.dumps({"device_id": "d", "session_id": "s-1"})},
    }


def test_claude_codes_request_goes_to_chat_with_every_tool_and_no_billing_line():
    request = sent("messages", "chat", claude_code(), effort="medium")
    assert [(each["role"], each["content"]) for each in request["messages"]] == [
        ("system", "You write code."),
        ("user", "Hi"),
        ("system", "It is Monday."),
        ("assistant", None),
        ("tool", "search"),
    ]
    assert [tool["function"]["name"] for tool in request["tools"]] == ["weather", "search"]
    assert (request["reasoning_effort"], set(request.dropped)) == ("high", {"context_management", "cache_control"})


def test_claude_codes_request_passes_to_messages_as_it_is_with_both_sets_of_betas():
    headers = {b"anthropic-beta": b"a, b", b"anthropic-version": b"2026-10-21"}
    request = sent("messages", "messages", claude_code(), headers, betas="b,c", effort="low", cache="1h")
    assert request.body == claude_code() | {"model": "claude-sonnet-4-6", "max_tokens": 16_000}
    assert request.headers == {"anthropic-beta": "a,b,c", "anthropic-version": "2026-10-21"}


def test_claude_code_names_a_session_and_no_user_and_its_billing_line_is_no_part_of_the_opening():
    first, second = (
        incoming("messages", claude_code()),
        incoming("messages", claude_code(BILLING | {"text": BILLING["text"] + "x"})),
    )
    assert (first.session_id, first.user, first.features, first.opening) == ("s-1", None, (), second.opening)
    subagent = {b"x-claude-code-session-id": b"s-2", b"x-claude-code-agent-id": b"a"}
    assert incoming("messages", claude_code(), subagent).session_id == "s-2/a"


@pytest.mark.parametrize(
    ("model", "given", "limit", "thinking"),
    [
        ("claude-sonnet-4-5", {"type": "adaptive"}, 32_000, {"type": "enabled", "budget_tokens": 8192}),
        ("claude-opus-4-7", {"type": "enabled", "budget_tokens": 2000}, 32_000, {"type": "adaptive"}),
        (
            "claude-sonnet-4-5",
            {"type": "enabled", "budget_tokens": 9000},
            4096,
            {"type": "enabled", "budget_tokens": 2048},
        ),
        ("claude-sonnet-4-5", {"type": "enabled", "budget_tokens": 9000}, 1024, None),
        ("claude-opus-4-7", {"type": "disabled"}, 32_000, {"type": "disabled"}),
    ],
)
def test_thinking_is_spelt_as_the_chosen_model_and_limit_allow(model, given, limit, thinking):
    request = sent("messages", "messages", {"thinking": given}, model=model, limit=limit, effort="medium")
    assert (request.body.get("thinking"), request.dropped) == (thinking, () if thinking else ("thinking",))


@pytest.mark.parametrize(
    ("model", "given", "kept", "dropped"),
    [
        ("claude-sonnet-4-5", {"temperature": 1.7, "top_p": 0.5}, {"temperature": 1}, {"top_p"}),
        ("claude-opus-4-7", {"temperature": 0.2}, {}, {"temperature"}),
        ("claude-sonnet-4-5", {"stop": ["\n", "END"]}, {"stop_sequences": ["END"]}, {"stop"}),
        ("claude-sonnet-4-5", {"user": "ann"}, {"metadata": {"user_id": "ann"}}, set()),
    ],
)
def test_options_are_kept_as_far_as_the_model_takes_them(model, given, kept, dropped):
    request = sent("chat", "messages", given, model=model, max_output=64_000)
    assert request.body == {"model": model, "max_tokens": 64_000, "messages": request["messages"]} | kept
    assert set(request.dropped) == dropped


def test_a_forced_tool_rules_out_thinking_or_is_named_where_the_model_refuses_it():
    asked = {"tools": TOOLS["chat"], "tool_choice": "required", "parallel_tool_calls": False}
    request = sent("chat", "messages", asked, effort="high")
    assert (request["tool_choice"], "thinking" in request.body) == (
        {"type": "any", "disable_parallel_tool_use": True},
        False,
    )
    request = sent("chat", "messages", asked, model="claude-opus-5-5")
    assert (request["tool_choice"]["type"], request.dropped) == ("auto", ("tool_choice",))


@pytest.mark.parametrize(("model", "last"), [("claude-sonnet-4-5", "It is"), ("claude-sonnet-4-6", "Continue.")])
def test_a_history_that_ends_on_the_assistant_is_one_that_the_model_takes(model, last):
    assert sent("chat", "messages", turns("Hi", "It is "), model=model)["messages"][-1]["content"][0]["text"] == last


def test_a_tools_schema_is_a_plain_object_at_its_root_and_a_strict_one_has_no_bounds():
    either = {"anyOf": [SCHEMA | {"required": ["city"]}, {"properties": {"zip": {"type": "integer", "minimum": 1}}}]}
    tools = [{"type": "function", "function": {"name": "weather", "parameters": either, "strict": True}}]
    assert sent("chat", "messages", {"tools": tools})["tools"][0]["input_schema"] == {
        "type": "object",
        "properties": {"city": {"type": "string"}, "zip": {"type": "integer", "description": '{"minimum":1}'}},
        "required": [],
        "additionalProperties": False,
    }


def test_blank_blocks_and_missing_results_are_repaired():
    blank, more = {"type": "text", "text": " "}, {"type": "text", "text": "And?"}
    request = sent("messages", "messages", turns("Hi", [blank, USE, USE | {"id": "b"}], [more, RESULT]))
    assert [turn["content"] for turn in request["messages"][1:]] == [
        [USE, USE | {"id": "b"}],
        [RESULT, {"type": "tool_result", "tool_use_id": "b", "content": "No result was given."}, more],
    ]


def test_an_id_that_two_turns_share_passes_through():
    history = turns("Hi", [USE], [RESULT], [USE], [RESULT])
    assert sent("messages", "messages", history)["messages"] == history["messages"]


def test_a_signature_is_forwarded_unless_another_provider_is_known_to_have_made_it():
    history = turns("Hi", [thinking := {"type": "thinking", "thinking": "Hm.", "signature": "signed"}, USE], [RESULT])
    for maker, blocks in ((None, [thinking, USE]), (target("messages").maker, [thinking, USE]), ("another", [USE])):
        request = sent("messages", "messages", history, makers={digest("signed"): maker} if maker else {})
        assert (request["messages"][1]["content"], request.unsure) == (blocks, thinking in blocks)


def test_the_gateways_marks_end_the_preamble_this_request_and_the_one_before():
    history = [{"role": "system", "content": "Be brief."}, *turns("1", "2", "3", "4", "5")["messages"]]
    request = sent("chat", "messages", {"messages": history}, cache="1h")
    blocks = [*request["system"], *(turn["content"][0] for turn in request["messages"])]
    marked = {block["text"]: block["cache_control"]["ttl"] for block in blocks if "cache_control" in block}
    assert marked == {"Be brief.": "1h", "3": "1h", "5": "1h"}


def test_a_system_message_may_change_the_effort_or_add_a_tool():
    added = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": TOOLS["messages"][0]}}
    changes = [{"role": "system", "content": [added]}, {"role": "system", "output_config": {"effort": "low"}}]
    asked = {"messages": [*HI, *changes], "output_config": {"effort": "high"}}
    request = sent("messages", "messages", asked, effort="high", cache="5m", cache_preamble_only=True)
    assert (request["messages"], request["output_config"]) == (asked["messages"], {"effort": "high"})
    request = sent("messages", "chat", asked, effort="high")
    assert (request["messages"], request["tools"], request["reasoning_effort"]) == (HI, TOOLS["chat"], "low")


def test_a_budget_above_the_callers_own_limit_is_the_callers_choice():
    thinking = {"type": "enabled", "budget_tokens": 20_000}
    assert sent("messages", "messages", {"thinking": thinking}, limit=16_000, effort="low")["thinking"] == thinking


def test_on_vertex_the_model_moves_from_the_body_to_the_path():
    request = sent(
        "messages", "messages", {"stream": True}, model="claude-opus-4-5@20251101", quirks={"cloud": "vertex"}
    )
    assert request.path == "/models/claude-opus-4-5@20251101:streamRawPredict"
    assert (request["anthropic_version"], "model" in request.body) == ("vertex-2023-10-16", False)


def test_a_hosted_tool_is_a_feature_that_drop_leaves_out():
    asked = {"tools": [{"type": "web_search_20250305", "name": "web_search"}, *TOOLS["messages"]]}
    assert incoming("messages", asked).features == ("web_search",)
    for protocol in ("messages", "chat"):
        request = sent("messages", protocol, asked, drop=frozenset(["web_search"]))
        assert (len(request["tools"]), request.dropped) == (1, ("web_search",))


def test_a_translated_stream_names_every_event_and_opens_with_the_estimated_input():
    data = streamed("messages", "chat", EXCHANGES["moonshot-usage-inside-the-choice"]["events"], turns("abc" * 100))
    events = events_in(data)
    block = ["content_block_start", "content_block_delta", "content_block_stop"]
    kinds = ["message_start", *block[:2], *block[1:], *block, "message_delta", "message_stop"]
    assert [line[7:] for line in data.decode().splitlines() if line.startswith("event: ")] == kinds
    assert [event["type"] for event in events] == kinds
    assert (events[0]["message"]["usage"]["input_tokens"], events[-2]["usage"]["input_tokens"]) == (108, 1)


def test_a_hidden_models_name_is_taken_out_of_a_stream_that_passes_through():
    assert read_by_sdk("messages", streamed("messages", "messages", EVENTS, shown_as="auto"))["model"] == "auto"


def test_a_whole_answer_to_a_caller_that_streams_becomes_events():
    answer = EXCHANGES["anthropic-redacted-thinking"]["answer"]
    events = reply_to("messages", "messages", {"stream": True}).whole_as_events(json.dumps(answer).encode())
    assert read_by_sdk("messages", events)["content"] == answer["content"]


def test_an_error_after_the_start_and_before_any_content_can_still_fail_over():
    reply = reply_to("messages", "messages", {"stream": True})
    assert reply.feed(b"".join(framed("messages", event) for event in EVENTS[:3])) == b""
    with pytest.raises(BadAnswer) as trouble:
        reply.feed(framed("messages", {"type": "error", "error": {"type": "overloaded_error"}}))
    assert (trouble.value.error, reply.begun) == ({"type": "overloaded_error"}, False)


def test_an_error_is_in_anthropics_envelope():
    body = json.loads(error_body("messages", 402, "budget_exhausted", "No room."))
    assert (body["type"], body["error"]["type"], body["error"]["message"]) == ("error", "billing_error", "No room.")


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"max_tokens": 0}, "max_tokens"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "messages[0].role"),
        (turns([USE]), "messages[0].content"),
        (turns("Hi", [USE | {"input": "{}"}]), "messages[1].content[0].input"),
        ({"tool_choice": {"type": "tool"}}, "tool_choice.name"),
        ({"stop_sequences": [1]}, "stop_sequences"),
    ],
)
def test_bad_input_names_its_field(fields, param):
    with pytest.raises(Invalid) as refusal:
        incoming("messages", fields)
    assert refusal.value.param == param


@pytest.mark.parametrize("protocol", ["chat", "responses", "gemini", "converse"])
@pytest.mark.parametrize(
    ("source", "lost_in"),
    [
        ({"type": "text", "data": "Hello"}, {"chat", "responses", "gemini"}),
        ({"type": "base64", "data": PDF}, {"gemini"}),
        ({"type": "content", "content": "Hello"}, {"chat", "responses", "gemini", "converse"}),
    ],
    ids=["text", "pdf", "blocks"],
)
def test_a_documents_title_is_sent_or_named_as_dropped(protocol, source, lost_in):
    document = {"type": "document", "title": "Minutes", "source": source}
    request = sent("messages", protocol, {"messages": [{"role": "user", "content": [document]}]})
    lost = protocol in lost_in
    assert ("Minutes" in str(request.body), request.dropped) == (not lost, ("title",) if lost else ())
