import base64
from random import Random

import botocore.session
import pytest
from botocore.eventstream import EventStreamBuffer
from botocore.validate import validate_parameters

from routingplane.gateway.protocols import BadAnswer
from routingplane.gateway.protocols.converse.frames import FrameReader
from routingplane.gateway.providers.transport import failure_of
from routingplane.gateway.simulated.protocols import amazon_frame
from tests.routingplane.gateway.protocols.conversations import SPELLERS, conversation
from tests.routingplane.gateway.protocols.wire import DOORS, HI, PDF, TOOLS, drain, incoming, reply_to, sent

USE = {"type": "tool_use", "id": "a", "name": "weather", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "No", "is_error": True}
DOCUMENT = {"type": "document", "title": "a.b.pdf", "source": {"type": "base64", "data": PDF}}
POINT = {"cachePoint": {"type": "default"}}


def loop(*more):
    return {"messages": [*HI, {"role": "assistant", "content": [USE]}, {"role": "user", "content": [RESULT, *more]}]}


def kinds(request):
    return [(turn["role"], *(next(iter(block)) for block in turn["content"])) for turn in request["messages"]]


def test_requests_have_the_shape_that_botocore_knows():
    shape = botocore.session.get_session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape
    for seed in range(60):
        door = DOORS[seed % 3]
        request = sent(door, "converse", SPELLERS[door](conversation(Random(seed))), effort="high", cache="1h")
        validate_parameters({"modelId": "m", **request.body}, shape)
        assert request.path == "/model/us.anthropic.claude-sonnet-4-6/converse"


def test_the_model_is_escaped_and_the_user_speaks_first():
    asked = {"messages": [{"role": "assistant", "content": "Hello"}, *HI], "stream": True, "temperature": 1.5}
    request = sent("chat", "converse", asked, model="amazon.nova-pro-v1:0", limit=99)
    assert request.path == "/model/amazon.nova-pro-v1%3A0/converse-stream"
    assert (kinds(request)[0], request["inferenceConfig"]) == (("user", "text"), {"maxTokens": 99, "temperature": 1})


@pytest.mark.parametrize("tools", [{}, {"tools": TOOLS["messages"], "tool_choice": {"type": "none"}}])
def test_a_history_with_calls_has_tools_that_claude_is_told_not_to_call(tools):
    request = sent("messages", "converse", loop() | tools)
    assert [tool["toolSpec"]["name"] for tool in request["toolConfig"]["tools"]] == ["weather"]
    assert (request["additionalModelRequestFields"], request.dropped) == ({"tool_choice": {"type": "none"}}, ())


def test_with_no_calls_so_far_a_choice_of_none_offers_no_tools():
    assert "toolConfig" not in sent("chat", "converse", {"tools": TOOLS["chat"], "tool_choice": "none"}).body


@pytest.mark.parametrize(
    ("model", "result"),
    [
        ("amazon.nova-pro-v1:0", {"content": [{"text": "No"}], "status": "error"}),
        ("meta.llama4-scout", {"content": [{"text": "Error: No"}]}),
    ],
)
def test_an_error_flag_is_a_status_or_is_said(model, result):
    (block,) = sent("messages", "converse", loop(), model=model)["messages"][-1]["content"]
    assert block == {"toolResult": {"toolUseId": "a"} | result}


@pytest.mark.parametrize(
    ("model", "block", "apart"),
    [
        ("anthropic.claude-sonnet-4-6", {"type": "text", "text": "And?"}, False),
        ("anthropic.claude-sonnet-4-6", DOCUMENT, True),
        ("amazon.nova-pro-v1:0", DOCUMENT, False),
        ("meta.llama4-scout", {"type": "text", "text": "And?"}, True),
    ],
)
def test_what_a_model_refuses_beside_a_result_gets_a_turn_of_its_own(model, block, apart):
    said = ("text", "document") if block is DOCUMENT else ("text",)
    together, separate = (
        [("user", "toolResult", *said)],
        [("user", "toolResult"), ("assistant", "text"), ("user", *said)],
    )
    assert kinds(sent("messages", "converse", loop(block), model=model))[2:] == (separate if apart else together)


def test_documents_have_plain_names_that_differ_and_no_cache_point_follows_a_text_file():
    notes = {"type": "document", "source": {"type": "text", "data": "Sleet"}}
    request = sent("messages", "converse", {"messages": [{"role": "user", "content": [DOCUMENT, notes]}]}, cache="5m")
    assert request["messages"][0]["content"][1:] == [
        {"document": {"format": "pdf", "name": "a b pdf 1", "source": {"bytes": PDF}}},
        POINT,
        {"document": {"format": "txt", "name": "document 2", "source": {"bytes": base64.b64encode(b"Sleet").decode()}}},
    ]


def test_a_callers_marks_become_cache_points_only_for_a_model_that_takes_them():
    asked = {"system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]}
    assert sent("messages", "converse", asked)["system"] == [{"text": "Be brief."}, POINT]
    request = sent("messages", "converse", asked, model="meta.llama4-scout")
    assert (request["system"], request.dropped) == ([{"text": "Be brief."}], ("cache_control",))


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        ("anthropic.claude-sonnet-4-5", {"thinking": {"type": "enabled", "budget_tokens": 4096}}),
        ("openai.gpt-oss-120b-1:0", {"reasoning_effort": "high"}),
        ("qwen.qwen3-32b-v1:0", {"reasoning_config": "high"}),
    ],
)
def test_each_family_is_told_to_think_in_its_own_way(model, fields):
    assert sent("chat", "converse", model=model, effort="high")["additionalModelRequestFields"] == fields


def test_an_image_by_its_address_does_not_fit():
    asked = {
        "messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "https://a.test/b"}}]}]
    }
    assert "converse" not in incoming("chat", asked).carried_by["image_url"]


def test_frames_read_as_botocore_reads_them():
    data = amazon_frame("messageStart", {"role": "assistant"}) + amazon_frame("metadata", {"p": "汉"})
    (theirs := EventStreamBuffer()).add_data(data)
    assert FrameReader().feed(data) == [(each.headers[":event-type"].encode(), each.payload) for each in theirs]


def test_an_exception_frame_is_judged_by_its_type():
    frame = amazon_frame("throttlingException", {"message": "Slow down."}, kind="exception")
    with pytest.raises(BadAnswer) as trouble:
        drain(reply_to("chat", "converse", {"stream": True}), [frame])
    failure = failure_of(trouble.value, "")
    assert (failure.kind, failure.said) == ("rate_limited", "Slow down.")


def test_no_changed_byte_gets_past_the_checksums():
    data = amazon_frame("contentBlockDelta", {"delta": {"text": "Sleet"}})
    for at in range(len(data)):
        with pytest.raises(BadAnswer):
            reply_to("chat", "converse", {"stream": True}).feed(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
