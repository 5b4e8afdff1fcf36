"""The gateway on PostgreSQL and Redis, with two web processes."""

import openai
import pytest

from tests.routingplane.gateway.conftest import ENVIRONMENT, PROTOCOLS, World
from tests.routingplane.gateway.providers import fails
from tests.routingplane.gateway.test_sdks import check_that_a_signature_goes_only_to_its_maker, run_every_loop
from tests.support.deployment import Deployment
from tests.support.processes import eventually

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def cluster():
    with Deployment(services=True, webs=2, env=ENVIRONMENT, direct=True) as deployment:
        yield deployment


@pytest.fixture
def worlds(cluster, provider):
    """One for each process. The policy that stands is the second's."""
    both = World(cluster, provider, web=0), World(cluster, provider, web=1)
    yield both
    for each in both:
        each.close()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_tool_loop_runs_through_every_door_under_a_budget(worlds, protocol):
    world = worlds[PROTOCOLS.index(protocol) % 2]
    world.cap("1")
    run_every_loop(world, protocol)
    assert world.budget() == ("0.00168", "0")


def test_one_process_knows_who_made_a_signature_that_the_other_passed_on(worlds):
    check_that_a_signature_goes_only_to_its_maker(*worlds)


def test_all_processes_share_health_and_a_settlement_outlasts_the_database(worlds, cluster, provider):
    other, world = worlds
    provider.script("large-model", fails(429, headers={"Retry-After": "60"}))
    with pytest.raises(openai.RateLimitError):
        world.ask(world.large)
    eventually(lambda: not other.in_service(world.large), 3)

    cluster.postgres.stop()
    try:
        assert world.ask().choices[0].message.content == "Hello there."
    finally:
        cluster.postgres.start()
    eventually(lambda: ("charge", world.small, 140_000) in world.ledger())
