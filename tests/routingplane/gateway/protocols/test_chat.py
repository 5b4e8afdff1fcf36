import json

import pytest

from routingplane.gateway.protocols import BadAnswer
from rules.engine.pricing import Tokens
from tests.routingplane.gateway.protocols.wire import HI, PNG, TOOLS, drain, events_in, incoming, reply_to, sent
from tests.routingplane.gateway.providers import DONE, HELLO, USAGE, chunk, completion


def relayed(*pieces, wants_usage=False):
    reply = reply_to("chat", "chat", {"stream": True, "stream_options": {"include_usage": wants_usage}}, "auto")
    return reply, events_in(drain(reply, pieces))


def calling(*ids):
    calls = [{"id": each, "type": "function", "function": {"name": "weather", "arguments": "{}"}} for each in ids]
    return {"role": "assistant", "tool_calls": calls}


def result(call_id, content="Sleet"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def test_usage_is_passed_on_only_if_asked_for():
    assert all("usage" not in each for each in relayed(*HELLO)[1])
    assert relayed(*HELLO, wants_usage=True)[1][-1]["usage"] == USAGE


def test_a_hidden_models_name_and_vendor_are_taken_out():
    _, (event,) = relayed(chunk({"content": "a"}, provider="Groq", x_groq={"id": "1"}, newer=1), DONE)
    assert (event["model"], event["newer"], "roq" in json.dumps(event)) == ("auto", 1, False)


def test_the_last_of_running_totals_is_booked():
    pieces = [chunk({"content": "a"}, usage={"prompt_tokens": 7, "completion_tokens": n}) for n in (1, 2, 3)]
    reply, events = relayed(*pieces, DONE)
    assert (len(events), reply.tokens(999)) == (3, (Tokens(7, 3), False))


def test_with_no_usage_text_and_reasoning_are_estimated():
    reply, _ = relayed(chunk({"content": "x" * 30}), chunk({"reasoning_content": "x" * 30}), DONE)
    assert reply.tokens(50) == (Tokens(50, 20), True)


def test_events_that_would_trip_an_sdk_are_left_out():
    reply = reply_to("chat", "chat", {"stream": True})
    reply.feed(chunk({"content": "a"}))
    given = b'retry: 5\n\ndata:\n\nid: 1\ndata: {\ndata: "choices": [\ndata: ]}\n\n: VENDOR\n\n'
    event, keep_alive, _ = reply.feed(given).split(b"\n\n")
    assert (json.loads(event.removeprefix(b"data: ")), keep_alive) == ({"choices": []}, b": keep-alive")


def test_a_last_event_without_its_blank_line_counts():
    assert relayed(chunk(finish="stop"), chunk(choices=[], usage=USAGE).strip())[0].reported() == Tokens(100, 20)


@pytest.mark.parametrize(
    "event",
    [
        b'data: {"error": {"message": "x"}}\n\n',
        b'event: error\ndata: {"why": 1}\n\n',
        chunk(finish="error"),
        chunk(choices=[{"error": {"code": 502}}]),
    ],
)
def test_an_error_is_a_failure_even_after_a_reason_to_finish(event):
    with pytest.raises(BadAnswer) as trouble:
        relayed(chunk({"content": "a"}, finish="length"), event, DONE)
    assert trouble.value.error


def test_nothing_is_handed_over_before_the_first_content():
    reply = reply_to("chat", "chat", {"stream": True})
    assert (reply.feed(chunk({"role": "assistant", "content": ""})), reply.begun) == (b"", False)
    assert (len(events_in(reply.feed(chunk({"content": "a"})))), reply.begun) == (2, True)


def test_the_key_is_taken_out_of_an_answer():
    key = "sk-0123456789abcdef"
    assert b"It is [redacted]" in reply_to("chat", "chat", secret=key).whole(
        json.dumps(completion(f"It is {key}")).encode()
    )


def test_half_an_emoji_and_an_infinite_log_probability_pass():
    _, events = relayed(chunk({"content": "\ud83d"}), chunk(choices=[{"logprobs": float("-inf")}]), DONE)
    assert (events[0]["model"], events[0]["choices"][0]["delta"]["content"]) == ("auto", "\ud83d")
    assert events[1]["choices"] == [{"logprobs": float("-inf")}]


def test_a_whole_answer_to_a_caller_that_streams_is_read_as_leniently_as_it_was_checked():
    answer = {"choices": [{"message": float("inf"), "finish_reason": "stop"}]}
    data = reply_to("chat", "chat", {"stream": True}).whole_as_events(json.dumps(answer).encode())
    assert events_in(data)[0]["choices"] == [{"delta": {}, "finish_reason": "stop"}]


def test_a_call_id_that_the_history_has_is_not_given_out_again():
    use = {"type": "tool_use", "id": "call_0", "name": "weather", "input": {}}
    history = [*HI, {"role": "assistant", "content": [use]}]
    answer = completion(None, **calling("call_0", "call_1", "call_1"))
    blocks = json.loads(reply_to("messages", "chat", {"messages": history}).whole(json.dumps(answer).encode()))[
        "content"
    ]
    ids = [block["id"] for block in blocks]
    assert (len({"call_0", *ids}), ids[1]) == (4, "call_1")


def test_each_call_is_followed_by_its_result_and_a_stray_result_becomes_the_users_words():
    history = [*HI, calling("a", "b"), {"role": "user", "content": "Wait"}, result("a"), result("z", "Stray")]
    assert sent("chat", "chat", {"messages": history})["messages"][2:] == [
        result("a"),
        result("b", "No result was given."),
        {"role": "user", "content": "Wait"},
        {"role": "user", "content": "Stray"},
    ]


@pytest.mark.parametrize(("model", "length"), [("mistral-large", 9), ("gpt-5", 29)])
def test_a_call_id_is_made_to_fit(model, length):
    history = [*HI, calling(given := "x" * 41), result(given)]
    _, asked, answered = sent("chat", "chat", {"messages": history}, model=model)["messages"]
    assert (asked["tool_calls"][0]["id"], len(answered["tool_call_id"])) == (answered["tool_call_id"], length)


@pytest.mark.parametrize("door", ["chat", "messages"])
@pytest.mark.parametrize(("model", "effort"), [("gpt-5.2", "high"), ("gpt-5.4", None), ("gpt-5.6", "none")])
def test_beside_tools_the_effort_is_one_that_the_model_takes(door, model, effort):
    body = sent(door, "chat", {"tools": TOOLS[door]}, model=model, effort="high").body
    assert body.get("reasoning_effort") == effort


@pytest.mark.parametrize(
    "switch",
    [
        {"thinking": {"type": "disabled"}},
        {"reasoning": {"enabled": False}},
        {"enable_thinking": False},
        {"chat_template_kwargs": {"enable_thinking": False}},
    ],
)
def test_no_effort_is_added_against_a_vendors_own_switch(switch):
    assert (
        sent("chat", "chat", switch, model="glm-5", effort="high").body == {"model": "glm-5", "messages": HI} | switch
    )


def test_deepseek_gets_reasoning_content_and_gemini_a_signature_with_calls_that_others_made():
    history = {"messages": [*HI, calling("a"), result("a")]}
    assert (
        sent("chat", "chat", history, quirks={"needs_reasoning_content": True})["messages"][1]["reasoning_content"]
        == ""
    )
    (call,) = sent("chat", "chat", history, model="gemini-3-pro")["messages"][1]["tool_calls"]
    assert call["extra_content"]["google"]["thought_signature"].startswith("c2tpcF90aG91Z2h0")


def test_a_results_image_follows_in_the_users_message_and_its_error_flag_is_said():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
    failed = {
        "type": "tool_result",
        "tool_use_id": "a",
        "is_error": True,
        "content": [{"type": "text", "text": "No"}, image],
    }
    use = {"type": "tool_use", "id": "a", "name": "weather", "input": {}}
    history = [*HI, {"role": "assistant", "content": [use]}, {"role": "user", "content": [failed]}]
    assert sent("messages", "chat", {"messages": history})["messages"][2:] == [
        result("a", "Error: No"),
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}]},
    ]


@pytest.mark.parametrize(
    ("fields", "feature"),
    [
        ({"n": 2}, "n"),
        ({"web_search_options": {}}, "web_search"),
        ({"modalities": ["text", "audio"]}, "audio"),
        ({"messages": [{"role": "user", "content": [{"type": "file", "file": {"file_id": "f"}}]}]}, "file_id"),
    ],
)
def test_what_the_answer_depends_on_is_a_feature(fields, feature):
    assert incoming("chat", fields).features == (feature,)


def test_a_hint_with_no_counterpart_is_named():
    assert set(sent("chat", "messages", {"seed": 1, "logit_bias": {"1": 1}, "top_p": 0.5}).dropped) == {
        "seed",
        "logit_bias",
    }
