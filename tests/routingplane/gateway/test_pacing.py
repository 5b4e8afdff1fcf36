import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from routingplane.gateway import pacing
from routingplane.gateway.pacing import MANY_STREAMS, Pace
from tests.routingplane.gateway.conftest import HI
from tests.routingplane.gateway.providers import HELLO, chunk, streams


class Socket:
    reading = True

    def is_reading(self):
        return self.reading

    def is_closing(self):
        return False

    def pause_reading(self):
        self.reading = False

    def resume_reading(self):
        self.reading = True


@pytest.fixture
def relay(monkeypatch):
    """Opens streams that have had so many pieces in so many seconds, and returns their sockets."""
    clock = SimpleNamespace(monotonic=None)
    monkeypatch.setattr(pacing, "time", clock)

    def relay(open_streams, count, pieces, seconds):
        sockets = [Socket() for _ in range(count)]
        responses = [SimpleNamespace(connection=SimpleNamespace(transport=each)) for each in sockets]
        paces = [open_streams.enter_context(Pace(each)) for each in responses]
        for now, so_far in ((1, 1), (1 + seconds, pieces), (1 + seconds, pieces)):
            clock.monotonic = lambda now=now: now
            for pace in paces:
                pace.relayed(so_far)
        return sockets

    return relay


@pytest.mark.parametrize(
    ("count", "pieces", "seconds", "gather", "paused"),
    [
        pytest.param(MANY_STREAMS, 100, 1, 0.04, MANY_STREAMS, id="many fast streams"),
        pytest.param(MANY_STREAMS - 1, 100, 1, 0.04, 0, id="few"),
        pytest.param(MANY_STREAMS, 30, 1, 0.04, 0, id="slow"),
        pytest.param(MANY_STREAMS, 100, 0.1, 0.04, 0, id="just begun"),
        pytest.param(MANY_STREAMS, 100, 1, 0, 0, id="turned off"),
    ],
)
def test_only_many_fast_streams_wait_and_only_for_one_turn(relay, settings, count, pieces, seconds, gather, paused):
    settings.GATEWAY_GATHER_SECONDS = gather

    async def scenario():
        with ExitStack() as open_streams:
            sockets = relay(open_streams, count, pieces, seconds)
            assert sum(not each.reading for each in sockets) == paused
            await asyncio.sleep(2 * gather)
            assert all(each.reading for each in sockets)

    asyncio.run(scenario())


def test_a_stream_that_ends_leaves_its_connection_readable_and_counts_no_more(relay):
    async def scenario():
        with ExitStack() as open_streams:
            ended = relay(open_streams, MANY_STREAMS, 100, 1)
        with ExitStack() as open_streams:
            assert all(each.reading for each in (*ended, *relay(open_streams, 1, 100, 1)))

    asyncio.run(scenario())


def test_many_fast_streams_arrive_whole_and_in_order(world):
    words = [f"{number} " for number in range(200)]
    paced = [step for word in words for step in (chunk({"content": word}), 0.005)]
    world.provider.script("small-model", streams(*paced, *HELLO))

    def read(_):
        with world.anthropic.messages.stream(model="auto", max_tokens=999, messages=HI) as events:
            return events.get_final_text()

    with ThreadPoolExecutor(2 * MANY_STREAMS) as pool:
        assert set(pool.map(read, range(2 * MANY_STREAMS))) == {"".join(words) + "Hello there."}
