import json
import tracemalloc

import pytest

from routingplane.access.caller import Caller
from routingplane.core.errors import Invalid
from routingplane.gateway.entry import complete, gateway_request
from routingplane.gateway.hints import read_hints
from routingplane.gateway.protocols import Target, read_request, write_request
from routingplane.gateway.protocols.fields import NULL


def read_chat(data, headers):
    incoming = read_request("chat", data, headers)
    return complete(read_hints(incoming.routing, headers)[0], incoming, Caller("key", "tests"))


def read(content="Hi", headers=None, **fields):
    return read_chat(json.dumps({"messages": [{"role": "user", "content": content}], **fields}).encode(), headers or {})


def test_chinese_counts_for_more_than_a_token_a_character():
    assert read("汉" * 1000).input_tokens > 1000
    assert read("a" * 1000).input_tokens < 400


def test_an_image_needs_vision_and_its_bytes_are_not_text():
    request = read([{"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 900_000}}])
    assert request.needs.vision
    assert request.input_tokens < 6000


def test_tools_are_needed_and_their_schemas_counted():
    request = read(tools=[{"type": "function", "function": {"name": "f", "description": "x" * 9000}}])
    assert request.needs.tools
    assert request.input_tokens > 3000
    assert read(tools=[]).needs is None


def test_earlier_tool_calls_are_counted():
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "x" * 3000}}]}
    assert read(messages=[call]).input_tokens > 1000


def test_the_prompt_is_the_whole_conversation_with_the_latest_question_first():
    turns = [("system", "rules"), ("user", "old"), ("assistant", "reply"), ("user", "new"), ("tool", "result")]
    body = json.dumps({"messages": [{"role": role, "content": text, "tool_call_id": "a"} for role, text in turns]})
    assert gateway_request(read_request("chat", body.encode(), {}), 0).prompt().split() == [
        "new",
        "rules",
        "old",
        "reply",
        "result",
    ]


def test_route_fields_come_from_headers_and_the_body_wins():
    headers = {
        b"x-routing-scene": b"agent",
        b"x-routing-task": b"plan",
        b"x-routing-toolsets": b"search, draw",
        b"x-routing-ttl-seconds": b"90",
        b"x-routing-session-id": b"12",
        b"x-routing-metadata": b'{"team": "a"}',
        b"x-routing-timeout-seconds": b"2.5",
    }
    request = read(headers=headers, routing={"task": "classify"}, user="ann")
    assert (request.scene, request.task, request.user_id, request.session_id) == ("agent", "classify", "ann", "12")
    assert (request.toolsets, request.metadata, request.ttl_seconds) == (["search", "draw"], {"team": "a"}, 90)
    assert read_hints(NULL, headers)[1] == 2.5


def test_a_caller_cannot_talk_its_size_or_needs_down():
    request = read(
        "a" * 3000,
        tools=[{"type": "function", "function": {"name": "f"}}],
        routing={"input_tokens": 1, "needs": {"tools": False}},
    )
    assert request.input_tokens > 1000
    assert request.needs.tools


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"content": "no role"}]}, "messages[0].role"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"user": "a\0"}, "user"),
        ({"routing": {"projet": "x"}}, "routing.projet"),
        ({"routing": ["task"]}, "routing"),
        ({"routing": {"toolsets": ["a"] * 300_000}}, "routing"),
        ({"routing": dict.fromkeys(range(1001))}, "routing"),
        ({"stream_options": dict.fromkeys(range(1001))}, "stream_options"),
        ({"headers": {b"x-routing-projet": b"x"}}, "routing.projet"),
        ({"headers": {b"x-routing-needs": b"tools"}}, "routing.needs"),
    ],
)
def test_bad_input_names_its_field(fields, param):
    with pytest.raises(Invalid) as refusal:
        read(**fields)
    assert refusal.value.param == param


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"[]",
        b"{",
        b'{"messages": [{"role": "\xff"}]}',
        b'{"x": ' + b"[" * 100_000,
        b'{"messages": [{"role": "u"}], "\xff": 1}',
    ],
    ids=["empty", "list", "cut", "bytes", "deep", "bytes in a name"],
)
def test_what_is_not_a_request_is_refused(data):
    with pytest.raises(Invalid):
        read_chat(data, {})


def test_unknown_fields_keep_their_very_bytes():
    odd = b'{"big": 123456789012345678901234567890, "exact": 0.10000000000000000001}'
    incoming = read_request("chat", b'{"messages": [{"role": "user"}], "vendor": %b}' % odd, {})
    assert odd in write_request(incoming, Target("chat", "m")).body


def test_a_body_of_countless_fields_is_refused_before_they_fill_the_memory():
    data = b'{"messages": [{"role": "user"}], %b}' % b",".join(b'"%d":0' % n for n in range(200_000))
    tracemalloc.start()
    try:
        with pytest.raises(Invalid, match="more fields than the limit of 1,000"):
            read_chat(data, {})
        assert tracemalloc.get_traced_memory()[1] < len(data)
    finally:
        tracemalloc.stop()


def test_countless_messages_are_refused_but_a_prompt_may_quote_as_many():
    messages = [{"role": "user"}] * 200_000
    with pytest.raises(Invalid, match="more JSON objects than the limit of 200,000"):
        read(messages=messages)
    assert read(json.dumps(messages)).input_tokens > 1_000_000
