import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.routingplane.gateway.conftest import ENVIRONMENT, World
from tests.routingplane.gateway.providers import HELLO, streams
from tests.support.deployment import Deployment
from tests.support.processes import eventually

IMPATIENT = ENVIRONMENT | {"ROUTINGPLANE_DRAIN_SECONDS": "1"}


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


def test_calls_that_outlast_the_drain_are_ended_and_settled(provider):
    with Deployment(env=IMPATIENT) as deployment, ThreadPoolExecutor(1) as pool:
        world, (web,) = World(deployment, provider), deployment.webs
        world.cap("10")
        provider.script("small-model", streams(*HELLO[:2], 30, *HELLO[2:]))
        provider.script("large-model", streams(30))
        stream, unanswered = world.ask(stream=True), pool.submit(world.ask, world.large)
        eventually(lambda: len(world.ledger()) == 2, what="both calls hold money")

        web.popen.terminate()

        with pytest.raises(openai.APIError, match="The server is stopping"):
            list(stream)
        refusal = unanswered.exception()
        assert (refusal.status_code, refusal.response.headers.get("x-should-retry")) == (503, None)
        assert web.popen.wait(20) == 0
        charges = {item: cost for kind, item, cost in world.ledger() if kind == "charge"}
        assert (charges[world.small] > 0, charges[world.large] > 0) == (True, True)
        assert deployment.sql("SELECT held, spent FROM billing_balance") == [(0, sum(charges.values()))]
        assert "Killing" not in deployment.logs


@pytest.mark.services
def test_settlements_that_wait_for_the_database_are_logged_though_a_connection_never_closes(provider):
    with Deployment(services=True, env=IMPATIENT) as deployment:
        world, (web,) = World(deployment, provider), deployment.webs
        provider.script("small-model", streams(HELLO[0], gate := threading.Event(), *HELLO[1:]))
        stream = world.ask(stream=True)
        # With Redis up, the settlement would wait there and outlive the process.
        deployment.postgres.stop()
        deployment.redis.stop()
        gate.set()
        list(stream)
        with socket.create_connection(("127.0.0.1", web.port)) as stalled:
            stalled.sendall(b"POST /v1/route HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{")
            deployment.api.get("/healthz")
            web.popen.terminate()
            web.popen.wait(30)
        (line,) = (each for each in web.log.splitlines() if "never settled" in each)
        assert world.decision_id in line
