"""The official SDKs, through each door, against a provider of each protocol."""

import json

import anthropic
import openai
import pytest

from routingplane.gateway.judging.question import INSTRUCTIONS
from tests.routingplane.gateway.conftest import PROTOCOLS
from tests.routingplane.gateway.providers import BREAK, chunk, fails, streams
from tests.routingplane.gateway.speakers import OSLO, speaks

QUESTION = {"role": "user", "content": "How is the weather in Oslo?"}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
RESULT = "Sleet, as ever"


def by_chat(world, stream):
    """Each of these runs a tool loop, and gives the tool's arguments, the final text and the model's name."""

    def ask():
        tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
        if not stream:
            return world.sdk.chat.completions.create(model="auto", messages=history, tools=tools)
        with world.sdk.chat.completions.stream(model="auto", messages=history, tools=tools) as events:
            return events.get_final_completion()

    history = [QUESTION]
    (call,) = (message := ask().choices[0].message).tool_calls
    history += [message.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": RESULT}]
    answer = ask()
    return json.loads(call.function.arguments), answer.choices[0].message.content, answer.model


def by_responses(world, stream):
    def ask():
        tools = [{"type": "function", "name": "weather", "parameters": SCHEMA, "strict": False}]
        if not stream:
            return world.sdk.responses.create(model="auto", input=history, tools=tools)
        with world.sdk.responses.stream(model="auto", input=history, tools=tools) as events:
            return events.get_final_response()

    history = [QUESTION]
    (call,) = ask().output
    history += [call, {"type": "function_call_output", "call_id": call.call_id, "output": RESULT}]
    answer = ask()
    return json.loads(call.arguments), answer.output_text, answer.model


def by_messages(world, stream):
    def ask():
        asked = {"model": "auto", "max_tokens": 1000, "tools": [{"name": "weather", "input_schema": SCHEMA}]}
        if not stream:
            return world.anthropic.messages.create(messages=history, **asked)
        with world.anthropic.messages.stream(messages=history, **asked) as events:
            return events.get_final_message()

    history = [QUESTION]
    (call,) = (blocks := ask().content)
    result = {"type": "tool_result", "tool_use_id": call.id, "content": RESULT}
    history += [{"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}]
    answer = ask()
    return call.input, answer.content[0].text, answer.model


DOORS = (by_chat, by_responses, by_messages)


def run_every_loop(world, protocol):
    world.publish(small={"protocol": protocol})
    for door in DOORS:
        for stream in (False, True):
            world.provider.script("small-model", speaks(protocol), speaks(protocol, "It sleets."))
            assert door(world, stream) == (OSLO, "It sleets.", "auto"), (door.__name__, stream)
            assert RESULT.encode() in world.provider.received[-1].raw
    assert [entry for entry in world.ledger() if entry[0] != "hold"] == [("charge", world.small, 140_000)] * 12


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_tool_loop_runs_through_every_door_and_each_call_is_booked(world, protocol):
    run_every_loop(world, protocol)


def check_that_a_signature_goes_only_to_its_maker(first, second):
    signed = {"type": "thinking", "thinking": "Hm.", "signature": f"signed-for-{first.project}"}
    second.publish(small={"protocol": "messages"}, medium={"protocol": "messages", "provider": "other"})
    first.provider.script("small-model", speaks("messages", "Hello.", before=signed))
    first.provider.script("medium-model", speaks("messages", "Hello."))
    blocks = first.anthropic.messages.create(model=second.small, max_tokens=99, messages=[QUESTION]).content
    history = [QUESTION, {"role": "assistant", "content": blocks}, QUESTION]
    for item in (second.small, second.medium):
        second.anthropic.messages.create(model=item, max_tokens=99, messages=history)
    assert [b"signed-for" in each.raw for each in first.provider.received] == [False, True, False]


def test_a_signature_goes_only_to_its_maker(world):
    check_that_a_signature_goes_only_to_its_maker(world, world)


def test_a_refused_signature_of_unknown_origin_is_left_out_once(world):
    world.publish(small={"protocol": "messages"})
    refusal = fails(400, "messages.1.content.0: Invalid `signature` in `thinking` block", type="invalid_request_error")
    blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "from-elsewhere"}, {"type": "text", "text": "Hi"}]
    asked = {
        "model": "auto",
        "max_tokens": 99,
        "messages": [QUESTION, {"role": "assistant", "content": blocks}, QUESTION],
    }
    error = {
        "type": "error",
        "error": {"type": "invalid_request_error", "message": "Invalid `signature` in `thinking`"},
    }
    world.provider.script(
        "small-model", streams(b"data: %b\n\n" % json.dumps(error).encode()), speaks("messages", "Hi.")
    )
    with world.anthropic.messages.stream(**asked) as stream:
        assert stream.get_final_text() == "Hi."
    world.provider.reset()
    world.provider.script("small-model", refusal, speaks("messages", "Hello."), refusal)
    assert world.anthropic.messages.create(**asked).content[0].text == "Hello."
    with pytest.raises(anthropic.BadRequestError):
        world.anthropic.messages.create(**asked)
    assert [b"from-elsewhere" in each.raw for each in world.provider.received] == [True, False, True, False]


@pytest.mark.parametrize("door", DOORS)
def test_a_tool_loop_survives_a_failover_to_another_vendor(world, door):
    world.publish(small={"protocol": "gemini"}, medium={"protocol": "messages", "provider": "other"})
    world.provider.script("small-model", speaks("gemini"), fails(503))
    world.provider.script("medium-model", speaks("messages", "It sleets."))
    assert door(world, True) == (OSLO, "It sleets.", "auto")
    _, asked, answered = world.provider.received[-1].body["messages"]
    assert asked["content"][0]["id"] == answered["content"][0]["tool_use_id"]


@pytest.mark.parametrize("door", DOORS)
def test_a_stream_that_breaks_is_an_error_to_every_sdk(world, door):
    world.provider.script("small-model", streams(chunk({"content": "Half"}), 0.05, BREAK))
    with pytest.raises((openai.APIError, anthropic.APIError, RuntimeError)):
        door(world, True)
    assert world.provider.models_asked == ["small-model"]


@pytest.mark.parametrize("by_provider", [False, True])
def test_an_overflow_is_worded_so_that_coding_agents_compact(world, by_provider):
    world.provider.script("small-model", fails(400, "The input is longer than the context length"))
    messages = [{"role": "user", "content": "word " * (1 if by_provider else 60_000)}]
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        world.anthropic.messages.create(model=world.small, max_tokens=99, messages=messages)
    with pytest.raises(openai.BadRequestError) as error:
        world.sdk.responses.create(model=world.small, input=messages)
    assert (error.value.code, len(world.provider.received)) == ("context_length_exceeded", 2 * by_provider)


def test_a_messages_limit_is_a_ceiling_that_gives_way_to_the_item_and_the_budget(world):
    world.publish(small={"max_output": 20_000})
    for cap in (None, "0.011"):
        if cap:
            world.cap(cap)
        world.post("/v1/messages", model="auto", max_tokens=128_000, messages=[QUESTION])
    assert [each.body["max_tokens"] for each in world.provider.received] == [20_000, 5000]


def test_tokens_are_counted_without_a_call(world):
    count = world.anthropic.messages.count_tokens(model="auto", messages=[{"role": "user", "content": "abc" * 500}])
    assert (500 <= count.input_tokens < 550, world.provider.received, world.ledger()) == (True, [], [])


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_simulated_provider_speaks_every_protocol(world, protocol):
    world.publish(small={"provider": "simulated", "protocol": protocol})
    assert world.ask().choices[0].message.content.startswith("[Simulated answer]")
    with world.anthropic.messages.stream(model="auto", max_tokens=16, messages=[QUESTION]) as events:
        message = events.get_final_message()
    assert (len(message.content[0].text.split()), message.stop_reason) == (16, "max_tokens")
    assert (
        '"score": 8'
        in world.ask(messages=[{"role": "system", "content": INSTRUCTIONS}, QUESTION]).choices[0].message.content
    )
    candidates = [{"id": "tea", "text": "Ann likes tea"}, {"id": "bike", "text": "Her bike is red"}]
    assert world.post("/v1/select", query="Which bike?", candidates=candidates)["ids"] == ["bike"]


@pytest.mark.parametrize(
    ("protocol", "model"),
    [("chat", "small"), ("gemini", "gemini-embedding-001"), ("converse", "amazon.titan-embed-text-v2:0")],
)
def test_embeddings_come_back_in_order_from_each_protocol_and_are_booked(world, protocol, model):
    world.publish(small={"provider": "simulated", "protocol": protocol, "model": model, "category": "embedding"})
    texts = ["door", "window"] * 6
    answer = world.sdk.embeddings.create(model=world.small, input=texts, dimensions=256)
    door, window = answer.data[0].embedding, answer.data[1].embedding
    assert ([each.embedding for each in answer.data], len(door)) == ([door, window] * 6, 256)
    assert door != window
    assert (answer.usage.prompt_tokens, world.ledger()) == (24, [("charge", world.small, 24_000)])


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/v1/messages", {"messages": [QUESTION]}, "max_tokens"),
        ("/v1/messages/count_tokens", {"messages": "Hi"}, "messages"),
        ("/v1/responses", {"input": "Hi", "background": True}, "background"),
        ("/v1/embeddings", {"input": []}, "input"),
        ("/v1/responses", {"input": "Hi", "routing": {"projet": "x"}}, "projet"),
    ],
)
def test_bad_input_is_a_400_in_the_callers_envelope_that_holds_nothing(world, path, body, field):
    world.cap("1")
    reply = world.post(path, model="auto", **body)
    assert (reply.status, field in reply["error"]["message"]) == (400, True)
    assert reply.json.get("type") == ("error" if "messages" in path else None)
    assert (world.provider.received, world.ledger()) == ([], [])
