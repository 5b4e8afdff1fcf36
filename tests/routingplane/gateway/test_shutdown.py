import threading

from tests.routingplane.gateway.conftest import ENVIRONMENT, World
from tests.routingplane.gateway.providers import HELLO, streams
from tests.support.deployment import Deployment


def test_a_server_that_is_told_to_stop_finishes_and_settles_its_streams(provider):
    with Deployment(env=ENVIRONMENT) as deployment:
        world = World(deployment, provider)
        provider.script("small-model", streams(HELLO[0], 1.5, *HELLO[1:]))
        stream = world.ask(stream=True)
        stopping = threading.Thread(target=deployment.webs[0].stop)
        stopping.start()
        assert [each.choices[0].finish_reason for each in stream] == [None, None, "stop"]
        stopping.join()
        assert world.ledger() == [("charge", world.small, 140_000)]
        assert "Unclosed" not in deployment.logs
