import anthropic
import pytest

from tests.routingplane.gateway.conftest import ENVIRONMENT, HI, World
from tests.routingplane.gateway.providers import BREAK, HELLO, chunk, fails, streams
from tests.support.deployment import Deployment

SLOW_FAILURE = streams(chunk({"role": "assistant"}), 0.5, BREAK)


@pytest.fixture(scope="module")
def server():
    with Deployment(env=ENVIRONMENT | {"ROUTINGPLANE_GATEWAY_KEEP_ALIVE_SECONDS": "0.05"}) as deployment:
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
