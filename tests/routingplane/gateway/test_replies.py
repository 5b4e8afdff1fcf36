import json

import pytest
from routingplane.gateway.failures import Failure
from routingplane.gateway.replies import Reply

from rules.engine.pricing import Tokens
from tests.routingplane.gateway.providers import DONE, HELLO, USAGE, chunk, completion


def relayed(*pieces, wants_usage=False):
    reply, events = Reply("auto", "", wants_usage), []
    for piece in pieces:
        reply.relay(piece, events)
    return reply, [json.loads(event[6:]) for event in events if event.startswith(b"data: ")]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_stream_reads_the_same_however_it_is_cut(newline):
    data = (chunk({"content": "汉"}).replace(rb"\u6c49", "汉\u2028".encode()) + b"".join(HELLO)).replace(b"\n", newline)
    whole = relayed(data)[1]
    assert len(whole) == 4
    assert relayed(*(data[at : at + 1] for at in range(len(data))))[1] == whole


def test_usage_is_passed_on_only_if_asked_for():
    assert all("usage" not in each for each in relayed(*HELLO)[1])
    assert relayed(*HELLO, wants_usage=True)[1][-1]["usage"] == USAGE


def test_an_opening_chunk_with_no_choices_and_one_with_no_delta_pass():
    pieces = chunk(choices=[], prompt_filter_results=[1]), chunk(choices=[{"index": 0, "content_filter_results": {}}])
    assert [each["model"] for each in relayed(*pieces)[1]] == ["auto", "auto"]


def test_the_last_of_running_totals_is_booked_and_their_text_is_kept():
    pieces = [chunk({"content": "a"}, usage={"prompt_tokens": 7, "completion_tokens": n}) for n in (1, 2, 3)]
    reply, events = relayed(*pieces, DONE)
    assert len(events) == 3
    assert reply.tokens(999, 1) == (Tokens(7, 3), False)
    assert relayed(*pieces)[0].tokens(999, 1) == (Tokens(7, 3), True)


def test_with_no_usage_text_reasoning_and_tool_calls_are_estimated():
    call = {"tool_calls": [{"index": 0, "function": {"arguments": "x" * 30}}]}
    reply, _ = relayed(chunk({"content": "x" * 30}), chunk({"reasoning_content": "x" * 30}), chunk(call), DONE)
    assert reply.tokens(50, 1) == (Tokens(50, 30), True)


def test_events_that_would_trip_an_sdk_are_left_out():
    reply, events = Reply(None, "", False), []
    reply.relay(
        b': WORKING\n\nretry: 5\n\ndata:\n\nid: 1\ndata: {\ndata: "choices": [\ndata: ]}\n\n: VENDOR\n\n', events
    )
    assert [event.count(b"\n") for event in events] == [2, 2]
    assert events[1] == b": keep-alive\n\n"


def test_a_last_event_without_its_blank_line_counts():
    assert relayed(chunk(choices=[], usage=USAGE).strip(), b"")[0].reported() == Tokens(100, 20)


@pytest.mark.parametrize(
    "event", [b'data: {"error": {"message": "x"}}\n\n', b'event: error\ndata: {"why": 1}\n\n', b"data: {\n\n"]
)
def test_an_error_event_is_a_failure(event):
    with pytest.raises(Failure):
        relayed(event)


def test_the_key_is_taken_out_of_an_answer():
    key = "sk-0123456789abcdef"
    assert key.encode() not in Reply(None, key, False).whole(json.dumps(completion(f"It is {key}")).encode())


def test_half_an_emoji_and_an_infinite_log_probability_pass():
    _, events = relayed(chunk({"content": "\ud83d"}), chunk(choices=[{"logprobs": float("-inf")}]))
    assert (events[0]["model"], events[0]["choices"][0]["delta"]["content"]) == ("auto", "\ud83d")
    assert events[1]["choices"] == [{"logprobs": float("-inf")}]
