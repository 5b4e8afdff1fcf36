"""However a call ends, what it may have cost is booked, and the cap holds."""

import socket

import openai
import pytest

from tests.routingplane.gateway.conftest import HI
from tests.routingplane.gateway.providers import DONE, HELLO, answers, chunk, completion, fails, stalls, streams

LONG = [{"role": "user", "content": "abc" * 10_000}]
IMPATIENT = {"X-Routing-Timeout-Seconds": "0.3"}


def test_calls_that_time_out_use_up_the_budget(world):
    world.cap("0.025")
    world.provider.script("small-model", stalls)
    statuses = []
    for _ in range(3):
        with pytest.raises(openai.APIStatusError) as error:
            world.ask(world.small, LONG, max_tokens=10, extra_headers=IMPATIENT)
        statuses.append(error.value.status_code)
    assert statuses == [504, 504, 402]
    assert (0.02 <= float(world.budget()[0]) < 0.021, world.budget()[1]) == (True, "0")


def test_a_fallback_is_called_only_if_the_budget_covers_it_on_top_of_a_try_that_timed_out(world):
    world.publish(medium={"price": {"input": 1, "output": 2}})
    world.cap("0.015")
    world.provider.script("small-model", stalls)
    with pytest.raises(openai.InternalServerError, match="no room for a fallback"):
        world.ask(messages=LONG, max_tokens=10, extra_headers=IMPATIENT)
    assert world.provider.models_asked == ["small-model"]


def test_a_provider_that_was_never_reached_costs_nothing(world):
    world.publish(small={"provider": "down"})
    with pytest.raises(openai.InternalServerError):
        world.ask(world.small, LONG)
    assert world.ledger() == [("charge", world.small, 0)]


def test_an_endless_stream_is_cut_under_a_wallet_too(world):
    world.api.put(f"/v1/projects/{world.project}", {"prepaid": True})
    world.api.post(f"/v1/projects/{world.project}/wallets/ann/grants", {"credits": "1", "reference": "gift"})
    world.provider.script("small-model", streams(*[chunk({"content": " more"})] * 300, 60))
    with pytest.raises(openai.APIError, match="its stream was cut"):
        list(world.ask(stream=True, max_tokens=100, user="ann"))
    assert world.settlement()["usage"]["output_tokens"] >= 200


@pytest.mark.parametrize("token", [" word", " это", "字"])
def test_a_stream_that_keeps_to_its_limit_is_not_cut_in_any_script(world, token):
    world.cap("1")
    world.provider.script("small-model", streams(*[chunk({"content": token})] * 100, chunk(finish="length"), DONE))
    assert list(world.ask(stream=True, max_tokens=100))[-1].choices[0].finish_reason == "length"


def test_a_hold_for_several_choices_is_halved_to_fit(world):
    world.cap("0.02")
    world.ask(n=2)
    assert world.provider.received[0].body["max_tokens"] == 4096


def test_an_empty_wallet_is_a_402(world):
    world.api.put(f"/v1/projects/{world.project}", {"prepaid": True})
    reply = world.post(model="auto", messages=HI, user="ann")
    assert (reply.status, reply["error"]["code"], world.provider.received) == (402, "insufficient_credits", [])


def test_a_retry_is_one_call_in_the_ledger_and_a_provider_may_forgo_it(world):
    world.provider.script("small-model", fails(529), streams(*HELLO))
    list(world.ask(world.small, stream=True))
    assert world.ledger() == [("attempt", world.small, 0), ("charge", world.small, 140_000)]
    world.publish(small={"provider": "other"})
    world.provider.script("small-model", fails(503))
    assert (world.post(model=world.small, messages=HI).status, len(world.provider.received)) == (502, 3)


def test_a_bad_key_is_refused_before_its_body_has_come(world):
    with socket.create_connection(("127.0.0.1", world.deployment.webs[0].port), timeout=10) as link:
        link.sendall(b"POST /v1/messages HTTP/1.1\r\nHost: x\r\nx-api-key: wrong\r\nContent-Length: 900\r\n\r\n{")
        assert link.recv(1000).startswith(b"HTTP/1.1 401")


def test_a_long_answer_whose_output_was_never_counted_is_booked_as_an_estimate(world):
    text, usage = " word" * 400, {"prompt_tokens": 10, "completion_tokens": 1}
    stream = streams(chunk({"content": ""}, usage=usage), chunk({"content": text}), chunk(finish="stop"), DONE)
    world.provider.script("small-model", stream, answers(completion(text, {"prompt_tokens": 10})))
    for call in (lambda: list(world.ask(stream=True)), world.ask):
        call()
        assert (world.settlement()["usage"]["output_tokens"] >= 400, world.settlement()["estimated"]) == (True, True)


def test_a_stream_that_ends_before_any_content_is_tried_again(world):
    world.provider.script("small-model", streams(chunk({"role": "assistant"})), streams(*HELLO))
    assert list(world.ask(world.small, stream=True))[-1].choices[0].finish_reason == "stop"
