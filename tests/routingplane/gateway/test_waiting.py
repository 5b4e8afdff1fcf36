import asyncio

import anthropic
import openai
import pytest

from routingplane.core.deadlines import TICK_SECONDS
from routingplane.gateway.exchange import Exchange
from tests.routingplane.gateway.conftest import ENVIRONMENT, HI, World
from tests.routingplane.gateway.providers import BREAK, HELLO, chunk, fails, stalls, streams
from tests.routingplane.gateway.test_health import health
from tests.support.deployment import Deployment

SLOW_FAILURE = streams(chunk({"role": "assistant"}), 0.5, BREAK)


@pytest.fixture(scope="module")
def server():
    waits = {"ROUTINGPLANE_GATEWAY_KEEP_ALIVE_SECONDS": "0.05", "ROUTINGPLANE_GATEWAY_ANSWER_SECONDS": "0.5"}
    with Deployment(env=ENVIRONMENT | waits, direct=True) as deployment:
        yield deployment


def test_a_stream_that_waits_is_kept_alive_and_still_fails_over_through_every_door(world: World):
    world.api.put(f"/v1/projects/{world.project}", {"reveal_model": True})
    world.provider.script("small-model", SLOW_FAILURE)
    assert world.post(model="auto", messages=HI, stream=True).text.startswith(":")
    assert (world.settlement()["item"], "X-Routing-Item" in world.headers) == (world.medium, False)
    with world.anthropic.messages.stream(model="auto", max_tokens=99, messages=HI) as events:
        assert events.get_final_text() == "Hello there."
    with world.sdk.responses.stream(model="auto", input=HI) as events:
        assert events.get_final_response().output_text == "Hello there."


def test_a_pause_in_mid_stream_is_filled(world):
    world.provider.script("small-model", streams(HELLO[0], 0.5, *HELLO[1:]))
    text = world.post(model="auto", messages=HI, stream=True).text
    assert "\n\n:" in text[text.index("Hello") : text.index("there")]


def test_once_it_was_kept_alive_the_final_error_comes_as_an_event(world):
    world.provider.script("small-model", SLOW_FAILURE)
    world.provider.script("medium-model", fails(500))
    with pytest.raises(anthropic.APIStatusError, match="The call failed") as error:
        list(world.anthropic.messages.create(model="auto", max_tokens=99, messages=HI, stream=True))
    assert error.value.status_code == 200


def test_a_provider_that_outlasts_the_usual_wait_counts_as_failing_though_the_caller_waits_longer(world):
    world.provider.script("small-model", stalls)
    with pytest.raises(openai.InternalServerError):
        world.ask(world.small, extra_body={"routing": {"timeout_seconds": 0.6}})
    assert health(world) == [(1,)]


def test_progress_moves_the_deadline_of_each_try():
    async def try_twice():
        exchange, made = Exchange({"headers": []}, asyncio.Event().wait, None), 0
        for _ in range(2):
            with exchange.patience(0.01):
                exchange.extend(60)
                await asyncio.sleep(3 * TICK_SECONDS)
                made += 1
        exchange.close()
        return made

    assert asyncio.run(try_twice()) == 2
