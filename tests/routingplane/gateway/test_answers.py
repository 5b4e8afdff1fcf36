import json
import threading

import openai
import pytest

from tests.routingplane.gateway.conftest import HI, SECRET
from tests.routingplane.gateway.providers import (
    BREAK,
    DONE,
    HELLO,
    STALL,
    USAGE,
    answers,
    chunk,
    completion,
    fails,
    stalls,
    streams,
)
from tests.support.processes import eventually

TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]


def text_of(stream):
    return "".join(each.choices[0].delta.content or "" for each in stream if each.choices)


def test_an_answer_comes_as_auto_and_is_in_the_ledger_by_then(world):
    answer = world.ask(user="ann", extra_body={"vendor": {"x": 1}, "routing": {"task": "greet"}})
    assert (answer.model, answer.choices[0].message.content) == ("auto", "Hello there.")
    assert "X-Routing-Item" not in world.headers
    (sent,) = world.provider.received
    assert sent.body == {"model": "small-model", "messages": HI, "user": "ann", "vendor": {"x": 1}}
    assert sent.headers["Authorization"] == f"Bearer {SECRET}"
    assert world.ledger() == [("charge", world.small, 140_000)]
    decision = world.decision()
    assert (decision["user_id"], decision["settlement"]["billed_as"], decision["settlement"]["estimated"]) == (
        "ann",
        "auto",
        False,
    )


def test_a_project_may_reveal_the_model(world):
    world.api.put(f"/v1/projects/{world.project}", {"reveal_model": True})
    assert world.ask().model == "real-name"
    assert world.headers["X-Routing-Item"] == world.small
    assert {each.model for each in world.ask(stream=True)} == {"real-name"}


def test_a_stream_is_the_providers_chunks_less_the_usage_that_was_not_asked_for(world):
    reply = world.post(model="auto", messages=HI, stream=True)
    *events, done, rest = reply.text.split("\n\n")
    expected = [json.loads(each[6:]) | {"model": "auto"} for each in HELLO[:3]]
    assert [json.loads(each[6:]) | {"usage": None} for each in events] == expected
    assert (done, rest, "usage" in reply.text) == ("data: [DONE]", "", False)
    assert world.provider.received[0].body["stream_options"] == {"include_usage": True}
    assert world.ledger() == [("charge", world.small, 140_000)]


def test_a_client_that_asks_for_usage_gets_it(world):
    *_, last = world.ask(stream=True, stream_options={"include_usage": True, "include_obfuscation": False})
    assert last.usage.total_tokens == 120
    assert world.provider.received[0].body["stream_options"]["include_obfuscation"] is False


def test_a_chunk_arrives_before_the_next_is_written(world):
    gate = threading.Event()
    world.provider.script("small-model", streams(HELLO[0], gate, *HELLO[1:]))
    stream = world.ask(stream=True, timeout=5)
    assert next(stream).choices[0].delta.content == "Hello"
    gate.set()
    assert text_of(stream) == " there."


def test_parallel_tool_calls_stream_through_with_their_unknown_fields(world):
    def call(index, arguments, **more):
        return chunk(
            {
                "role": "assistant",
                "tool_calls": [{"index": index, "function": {"arguments": arguments} | more.pop("named", {}), **more}],
            }
        )

    opening = {"named": {"name": "weather"}, "type": "function", "extra_content": {"signature": "s"}}
    steps = (
        call(0, '{"city"', id="a", **opening),
        call(1, '{"city"', id="b", **opening),
        call(1, ':"Rome"}'),
        call(0, ':"Oslo"}'),
    )
    world.provider.script("small-model", streams(*steps, chunk(finish="tool_calls"), *HELLO[3:]))
    with world.sdk.chat.completions.stream(model="auto", messages=HI, tools=TOOLS) as stream:
        calls = stream.get_final_completion().choices[0].message.tool_calls
    assert [(each.id, each.function.arguments) for each in calls] == [
        ("a", '{"city":"Oslo"}'),
        ("b", '{"city":"Rome"}'),
    ]
    assert calls[0].extra_content == {"signature": "s"}
    assert world.provider.received[0].body["tools"] == TOOLS


def test_needs_and_size_choose_the_model(world):
    world.publish(medium={"capabilities": ["vision"]}, fallbacks={"priority": [world.medium, world.large]})
    world.ask(messages=[{"role": "user", "content": [{"type": "image_url", "image_url": {"url": world.provider.url}}]}])
    world.ask(messages=[{"role": "user", "content": "汉" * 60_000}])
    assert world.provider.models_asked == ["medium-model", "large-model"]


def test_effort_and_the_limit_are_sent_as_the_provider_expects(world):
    world.publish(large={"provider": "modern", "capabilities": ["reasoning"]})
    world.ask(world.large, max_tokens=70, reasoning_effort="high")
    world.ask(max_completion_tokens=70, reasoning_effort="high")
    modern, classic = ({k: v for k, v in each.body.items() if k != "messages"} for each in world.provider.received)
    assert modern == {"model": "large-model", "max_completion_tokens": 70, "reasoning_effort": "high"}
    assert classic == {"model": "small-model", "max_tokens": 70}


def test_a_provider_that_ignores_stream_is_still_streamed(world):
    world.provider.script("small-model", answers(completion()))
    assert text_of(world.ask(stream=True)) == "Hello there."
    assert world.settlement()["usage"]["output_tokens"] == 20


def test_a_stream_with_a_finish_but_no_done_or_usage_is_whole_and_estimated(world):
    world.provider.script("small-model", streams(*HELLO[:3]))
    assert text_of(world.ask(stream=True)) == "Hello there."
    assert (world.settlement()["outcome"], world.settlement()["estimated"]) == ("ok", True)


@pytest.mark.parametrize(
    "ending",
    [[BREAK], [], [STALL], [b'data: {"error": {"message": "x"}}\n\n', DONE]],
    ids=["reset", "clean", "stall", "error"],
)
def test_a_broken_stream_ends_in_an_error_and_is_settled_on_an_estimate(world, ending):
    world.provider.script("small-model", streams(chunk({"content": "x" * 300}), 0.05, *ending))
    stream = world.ask(stream=True, extra_headers={"X-Routing-Timeout-Seconds": "0.7"})
    assert len(next(stream).choices[0].delta.content) == 300
    with pytest.raises(openai.APIError, match="The call failed"):
        next(stream)
    settlement = world.settlement()
    assert (settlement["outcome"], settlement["estimated"], settlement["usage"]["output_tokens"]) == (
        "error",
        True,
        100,
    )
    assert world.provider.models_asked == ["small-model"]


def test_a_client_that_hangs_up_midway_stops_the_provider_and_is_settled(world):
    world.cap("1")
    world.provider.script("small-model", streams(chunk({"content": "x" * 300}), STALL))
    with world.ask(stream=True) as stream:
        next(stream)
    (decision,) = world.settled()
    assert (decision["settlement"]["estimated"], decision["settlement"]["usage"]["output_tokens"]) == (True, 100)
    assert world.budget() == (decision["settlement"]["cost_usd"], "0")
    eventually(lambda: world.provider.received[0].dropped)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_before_the_first_byte_is_settled(world, stream):
    world.provider.script("small-model", stalls)
    with pytest.raises(openai.APITimeoutError):
        world.ask(stream=stream, timeout=0.5)
    (decision,) = world.settled()
    assert decision["settlement"]["estimated"]
    assert decision["settlement"]["usage"]["input_tokens"] > 0
    assert world.provider.models_asked == ["small-model"]


def test_a_caller_cannot_cancel_or_settle_its_own_stream(world):
    gate = threading.Event()
    world.provider.script("small-model", streams(HELLO[0], gate, *HELLO[1:]))
    stream = world.ask(stream=True)
    assert world.api.post(f"/v1/decisions/{world.decision_id}/cancel").status == 409
    assert world.api.post(f"/v1/decisions/{world.decision_id}/usage", {"usage": {"prompt_tokens": 0}}).status == 409
    gate.set()
    list(stream)
    assert world.settlement()["usage"]["input_tokens"] == USAGE["prompt_tokens"]


def test_a_service_cannot_free_the_hold_of_its_stream_by_a_short_ttl(world):
    world.cap("1")
    service, gate = world.deployment.client(world.deployment.create_key("service")), threading.Event()
    world.provider.script("small-model", streams(HELLO[0], gate, *HELLO[1:]))
    stream = world.ask(stream=True, extra_body={"routing": {"ttl_seconds": 1}})
    later = world.api.route(project=world.project, ttl_seconds=1, max_output_tokens=1)["id"]
    eventually(lambda: world.api.get(f"/v1/decisions/{later}")["status"] == "expired")
    assert world.decision()["status"] == "run"
    assert service.post(f"/v1/decisions/{world.decision_id}/usage", {"usage": {"prompt_tokens": 0}}).status == 409
    gate.set()
    list(stream)
    assert world.budget() == ("0.000142", "0")


def test_an_action_is_served_once(world):
    world.ask(extra_headers={"Idempotency-Key": "once"})
    with pytest.raises(openai.ConflictError):
        world.ask(extra_headers={"Idempotency-Key": "once"})
    assert len(world.provider.received) == 1


def test_keys_roles_and_bad_requests_are_refused_before_any_provider_is_called(world):
    body = {"model": "auto", "messages": HI}
    analyst, bound = world.deployment.create_key("analyst"), world.deployment.create_key("service", "default")
    for key, status in ((None, 401), ("wrong", 401), (analyst, 403), (bound, 403)):
        reply = world.deployment.client(key).post(
            "/v1/chat/completions", body | {"routing": {"project": world.project}}
        )
        assert reply.status == status
    assert world.api.get("/v1/chat/completions").status == 405
    assert world.api.post("/v1/chat/completions", b"{").status == 400
    assert world.api.post("/v1/chat/completions", b"", {"Content-Length": str(33 << 20)}).status == 413
    assert world.post(model="nonesuch", messages=HI)["error"]["code"] == "unknown_model"
    assert world.post(**body, routing={"needs": {"tags": ["eu"]}}).status == 422
    assert world.provider.received == []


def test_neither_the_key_nor_the_prompt_is_kept_even_when_the_provider_echoes_them(world):
    prompt = [{"role": "user", "content": "marker-prompt"}]
    for status in (400, 401, 403, 429):
        world.provider.script("small-model", fails(status, f"{SECRET} marker-prompt", code=SECRET))
        assert SECRET not in world.post(model=world.small, messages=prompt).text
    kept = world.deployment.logs.encode() + b"".join(
        path.read_bytes() for path in world.deployment.home.glob("*.sqlite3*")
    )
    assert world.project.encode() in kept
    assert SECRET.encode() not in kept
    assert b"marker-prompt" not in kept


def test_the_simulated_provider_says_what_it_is(world):
    world.publish(small={"provider": "simulated"})
    assert world.ask().choices[0].message.content.startswith("[Simulated answer]")
    assert text_of(world.ask(stream=True, max_tokens=2)) == "[Simulated answer] "
    assert world.settlement()["usage"]["output_tokens"] == 2


def test_a_hidden_model_is_named_in_no_part_of_an_error_or_of_the_usage(world):
    usage = {"prompt_tokens": 1, "completion_tokens": 2, "iterations": [{"model": "small-model"}]}
    refusal = fails(400, "Small-Model takes no such thing", code="small-model_refused", param="small-model.size")
    world.provider.script("small-model", refusal, answers(completion(usage=usage)))
    replies = [world.post(model="auto", messages=HI) for _ in range(2)]
    assert [(each.status, "small-model" in each.text.lower()) for each in replies] == [(400, False), (200, False)]


def test_an_unknown_path_is_refused_in_the_callers_envelope(world):
    reply = world.api.post("/v1/messages/batches", {}, {"anthropic-version": "2023-06-01"})
    assert (reply.status, reply["type"], reply["error"]["type"]) == (404, "error", "not_found_error")
