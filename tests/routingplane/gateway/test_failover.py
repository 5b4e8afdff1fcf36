import openai
import pytest

from tests.routingplane.gateway.providers import BREAK, DONE, answers, fails, stalls, streams

OVERFLOW = fails(400, "This model's maximum context length is 8 tokens", code="context_length_exceeded")
FAILURES = {
    "server error": fails(500),
    "rate limit": fails(429),
    "no credit": fails(400, "Your credit balance is too low"),
    "bad key": fails(401),
    "error in a 200": answers({"error": {"code": 502, "message": "x"}}),
    "no choices": answers({"hello": 1}),
    "stall": stalls,
    "comment, then reset": streams(b": WORKING\n\n", 0.05, BREAK),
    "error as the first event": streams(b'data: {"error": {"message": "x"}}\n\n'),
    "empty stream": streams(DONE),
}


def tries(world):
    settlement = world.settlement()
    return [(each["item"], each["outcome"]) for each in (*settlement["attempts"], settlement)]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_before_the_first_byte_moves_on_to_the_fallback(world, name, stream):
    world.provider.script("small-model", FAILURES[name])
    answer = world.ask(stream=stream, extra_body={"routing": {"timeout_seconds": 0.7}})
    assert {each.model for each in (answer if stream else [answer])} == {"auto"}
    assert tries(world) == [(world.small, "rate_limited" if name == "rate limit" else "error"), (world.medium, "ok")]
    # A provider works on when nobody waits for it, so a timeout costs the estimated input.
    wasted = 9000 if name == "stall" else 0
    assert world.ledger() == [("attempt", world.small, wasted), ("charge", world.medium, 1_400_000)]


@pytest.mark.parametrize("provider_id", ["down", "unset", "misspelt"])
def test_a_provider_that_is_down_or_not_set_up_is_passed_over(world, provider_id):
    world.publish(small={"provider": provider_id})
    world.ask()
    assert tries(world) == [(world.small, "error"), (world.medium, "ok")]


def test_a_redirect_is_not_followed(world):
    world.provider.script("small-model", answers({}, 307, {"Location": f"{world.provider.url}/elsewhere"}))
    world.ask()
    assert world.provider.models_asked == ["small-model", "medium-model"]


def test_a_bad_request_goes_back_to_the_caller_without_the_models_name(world):
    world.provider.script("small-model", fails(400, "small-model takes no seed", param="seed", code=400))
    with pytest.raises(openai.BadRequestError, match="auto takes no seed") as error:
        world.ask(seed=1)
    assert (error.value.param, error.value.code) == ("seed", "400")
    assert tries(world) == [(world.small, "error")]


def test_a_content_filter_is_passed_by_only_for_a_virtual_model_of_the_operators(world):
    target = {"model": world.small, "fallbacks": [world.medium]}
    world.publish(more=[{"id": "lenient", "provider": "system", "target": target}])
    world.provider.script("small-model", fails(400, "The prompt was filtered.", code="content_filter"))
    world.ask("lenient")
    with pytest.raises(openai.BadRequestError) as error:
        world.ask()
    assert (error.value.code, [name[0] for name in world.provider.models_asked]) == ("content_filter", list("sms"))


def test_once_failover_is_spent_the_sdk_does_not_start_it_again(world):
    world.sdk = world.client(max_retries=2)
    world.provider.script("small-model", fails(500))
    world.provider.script("medium-model", fails(500))
    with pytest.raises(openai.InternalServerError):
        world.ask()
    assert world.provider.models_asked == ["small-model", "medium-model"]
    assert (world.settlement()["cost_usd"], world.settlement()["credits"]) == ("0", "0")


def test_overflow_passes_over_an_equal_window_for_a_larger_one(world):
    world.provider.script("small-model", OVERFLOW)
    world.ask()
    assert tries(world) == [(world.small, "error"), (world.large, "ok")]


def test_overflow_does_not_leave_a_model_that_was_asked_for_by_name(world):
    world.provider.script("small-model", OVERFLOW)
    with pytest.raises(openai.BadRequestError) as error:
        world.ask(world.small)
    assert error.value.code == "context_length_exceeded"
    assert world.provider.models_asked == ["small-model"]


def test_overflow_keeps_to_the_models_available_to_the_caller(world):
    world.provider.script("small-model", OVERFLOW)
    with pytest.raises(openai.BadRequestError):
        world.ask(extra_body={"routing": {"available": [world.small, world.medium]}})
    assert world.provider.models_asked == ["small-model"]
