"""What a key and a virtual model change about a call."""

import threading

import anthropic
import openai
import pytest

from tests.routingplane.gateway.conftest import HI
from tests.routingplane.gateway.providers import HELLO, fails, streams


def key_with(world, **terms):
    return world.api.post("/v1/keys", {"name": world.project, **terms})["key"]


def test_a_virtual_model_hides_its_choice_in_answers_and_errors(world):
    world.publish(more=[{"id": "support", "provider": "system", "target": {"model": world.small}}])
    assert (world.ask("support").model, "X-Routing-Item" in world.headers) == ("support", False)
    world.provider.script("small-model", fails(400, "Anthropic's small-model takes no seed: see https://vendor.test/a"))
    said = world.post(model="support", messages=HI)["error"]["message"]
    assert said == "the provider's support takes no seed: see [link]"


def test_a_deployment_at_its_limit_is_a_429_that_sdks_retry(world):
    world.publish(small={"max_parallel": 1})
    gate = threading.Event()
    world.provider.script("small-model", streams(HELLO[0], gate, *HELLO[1:]))
    running = world.ask(world.small, stream=True)
    with pytest.raises(openai.RateLimitError) as error:
        world.ask(world.small)
    gate.set()
    list(running)
    assert (error.value.code, "x-should-retry" in world.headers) == ("at_capacity", False)
    assert 1 <= int(world.headers["Retry-After"]) <= 60
    assert list(world.ask(world.small, stream=True))


def test_a_failover_counts_against_the_limit_of_the_fallback(world):
    world.publish(medium={"rpm": 1})
    world.provider.script("small-model", fails(500))
    assert [world.post(model="auto", messages=HI).status for _ in range(2)] == [200, 502]
    assert world.provider.models_asked.count("medium-model") == 1


def test_a_model_that_the_key_does_not_list_is_a_403(world):
    world.sdk = world.client(api_key=key_with(world, models=[world.small]))
    world.ask(world.small)
    with pytest.raises(openai.PermissionDeniedError) as error:
        world.ask(world.large)
    assert (error.value.code, world.provider.models_asked) == ("model_not_allowed", ["small-model"])


def test_a_keys_user_wins_over_the_protocols_own_field_and_may_not_be_swapped(world):
    world.sdk = world.client(api_key=key_with(world, user_id="ann"))
    world.ask(user="bob")
    assert world.decision()["user_id"] == "ann"
    with pytest.raises(openai.PermissionDeniedError):
        world.ask(extra_body={"routing": {"user_id": "bob"}})


def test_a_key_past_its_rate_is_told_in_its_protocol_when_to_return(world):
    client = world.anthropic.with_options(api_key=key_with(world, rpm=1))
    client.messages.create(model="auto", max_tokens=9, messages=HI)
    with pytest.raises(anthropic.RateLimitError) as error:
        client.messages.create(model="auto", max_tokens=9, messages=HI)
    assert error.value.body["error"]["type"] == "rate_limit_error"
    assert int(error.value.response.headers["Retry-After"]) > 0


def test_a_model_that_lacks_a_capability_is_refused_with_its_name(world):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    reply = world.post(model=world.small, messages=[{"role": "user", "content": [image]}])
    assert (reply.status, "vision" in reply["error"]["message"]) == (422, True)


def test_what_is_left_out_is_named_and_the_providers_headers_are_sent(world):
    world.publish(small={"provider": "picky"})
    world.ask(seed=1)
    (sent,) = world.provider.received
    assert ("seed" in sent.body, sent.headers["X-Title"], world.headers["X-Routing-Dropped"]) == (False, "Acme", "seed")
