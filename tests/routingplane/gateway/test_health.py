import threading
from contextlib import suppress

import openai
import pytest

from tests.routingplane.gateway.providers import HELLO, answers, completion, fails, stalls, streams
from tests.support.processes import eventually


def health(world):
    return world.deployment.sql(f"select failures from catalog_health where item_id = '{world.small}'")


def test_a_rate_limited_item_cools_down_for_as_long_as_it_was_asked_to_and_comes_back(world):
    world.provider.script("small-model", fails(429, headers={"Retry-After": "2"}), answers(completion()))
    world.ask()
    world.ask()
    assert world.provider.models_asked == ["small-model", "medium-model", "large-model"]
    with pytest.raises(openai.InternalServerError, match="cooling down"):
        world.ask(world.small)
    assert world.headers["Retry-After"] in ("1", "2")
    eventually(lambda: world.in_service(world.small), 5)
    world.ask()
    assert (world.provider.models_asked[-1], health(world)) == ("small-model", [])


def test_one_request_at_a_time_probes_an_item_on_probation(world):
    gate = threading.Event()
    world.provider.script("small-model", fails(429, headers={"Retry-After": "1"}), streams(HELLO[0], gate, *HELLO[1:]))
    world.ask()
    eventually(lambda: world.in_service(world.small), 5)
    probe = world.ask(stream=True)
    world.ask()
    gate.set()
    list(probe)
    list(world.ask(stream=True))
    assert [name[0] for name in world.provider.models_asked] == list("smsms")


def test_a_tier_downgrades_while_its_item_cools(world):
    world.provider.script("large-model", fails(503))
    for _ in range(3):
        with suppress(openai.InternalServerError):
            world.ask("craft")
    world.ask("craft")
    assert (world.decision()["downgraded"], world.settlement()["item"]) == (True, world.medium)


def test_errors_for_one_caller_cool_an_item_if_the_gateways_own_request_fails_too(world):
    world.provider.script("small-model", fails(500))
    for _ in range(3):
        world.ask()
    eventually(lambda: not world.in_service(world.small))


def test_requests_that_crash_a_provider_for_one_caller_alone_cool_nothing(world):
    world.provider.script("small-model", *[fails(500)] * 3, answers(completion()))
    for number in range(3):
        world.ask(user=f"user-{number}")
    eventually(lambda: world.provider.models_asked.count("small-model") == 4 and not health(world))
    assert world.in_service(world.small)


def test_bad_requests_and_short_timeouts_cool_nothing(world):
    for act, options in (
        (fails(400), {}),
        (stalls, {"timeout": 0.15}),
        (stalls, {"extra_headers": {"X-Routing-Timeout-Seconds": "0.05"}}),
    ):
        world.provider.script("small-model", act)
        for number in range(3):
            with pytest.raises(openai.APIError):
                world.ask(world.small, user=f"user-{number}", **options)
    world.settled()
    assert health(world) == []
