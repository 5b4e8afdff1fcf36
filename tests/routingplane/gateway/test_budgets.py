import threading

import openai
import pytest

from tests.routingplane.gateway.providers import HELLO, fails, streams


def limits_sent(world):
    return [each.body.get("max_tokens") for each in world.provider.received]


def test_a_request_with_no_limit_gets_a_generous_hold_and_is_capped_at_it(world):
    world.ask()
    world.cap("10")
    world.ask()
    world.publish(small={"max_output": 4000})
    world.ask()
    assert limits_sent(world) == [None, 16_384, 4000]
    assert world.budget() == ("0.00042", "0")


def test_the_generous_hold_gives_way_to_a_small_budget(world):
    world.cap("0.01")
    world.ask()
    assert limits_sent(world) == [4096]
    assert world.decision()["max_output_tokens"] == 4096


def test_over_budget_is_a_402_that_names_the_budget_and_its_reset_and_is_not_retried(world):
    world.cap("0.001", period="day")
    world.sdk = world.client(max_retries=2)
    with pytest.raises(openai.APIStatusError, match=r'Budget "spend".*resets at \d{4}-\d\d-\d\dT00:00:00Z') as error:
        world.ask()
    assert (error.value.status_code, error.value.code) == (402, "budget_exhausted")
    assert [each["status"] for each in world.settled()] == ["rejected"]
    assert world.provider.received == []


def test_where_only_running_holds_are_in_the_way_it_is_a_429(world):
    world.cap("0.003")
    gate = threading.Event()
    world.provider.script("small-model", streams(HELLO[0], gate, *HELLO[1:]))
    running = world.ask(stream=True, max_tokens=1000)
    with pytest.raises(openai.RateLimitError):
        world.ask(stream=True, max_tokens=1000)
    assert (world.headers["Retry-After"], "x-should-retry" in world.headers) == ("1", False)
    gate.set()
    list(running)
    assert list(world.ask(stream=True, max_tokens=1000))


@pytest.mark.parametrize("name", ["a-day", "z-day"])
def test_a_budget_that_is_spent_is_a_402_though_running_holds_fill_another(world, name):
    world.cap("0.003")
    assert world.api.route(project=world.project, model=world.small).status == 200
    world.api.put(f"/v1/projects/{world.project}/budgets/{name}", {"cap_usd": "0.001", "period": "day"})
    with pytest.raises(openai.APIStatusError, match=name) as error:
        world.ask(max_tokens=1000)
    assert error.value.status_code == 402


def test_the_hold_is_topped_up_before_a_dearer_fallback(world):
    world.cap("1")
    gate = threading.Event()
    world.provider.script("small-model", fails(500))
    world.provider.script("medium-model", streams(HELLO[0], gate, *HELLO[1:]))
    stream = world.ask(stream=True, max_tokens=1000)
    assert world.budget() == ("0", "0.02009")
    gate.set()
    list(stream)
    assert world.budget() == ("0.0014", "0")


def test_a_fallback_that_the_budget_cannot_afford_is_not_called(world):
    world.cap("0.01")
    world.provider.script("small-model", fails(500))
    with pytest.raises(openai.InternalServerError, match='Budget "spend" has no room for a fallback'):
        world.ask(max_tokens=1000)
    assert world.provider.models_asked == ["small-model"]
    assert world.budget() == ("0", "0")


def test_each_of_several_choices_is_held(world):
    world.cap("0.01")
    world.ask(max_tokens=1000, n=4)
    with pytest.raises(openai.APIStatusError) as error:
        world.ask(max_tokens=1000, n=5)
    assert error.value.status_code == 402
    assert world.budget() == ("0.00014", "0")
