"""The memory that sessions take in Redis."""

from collections.abc import Iterator

from benchmarks.report import Result
from benchmarks.stage import Stage
from tests.support.deployment import Deployment

MILLION = 1_000_000
FILL = """
import asyncio
from routingplane.pipeline.sessions import store

async def fill():
    now = 1_900_000_000
    session = store.Session(12, now, "account-1", 90_000, {{"account-1": store.Warmth(90_000, now, 300)}})
    for first in range({first}, {end}, 1000):
        keys = (store.digest("default", b"%d" % number) for number in range(first, first + 1000))
        await asyncio.gather(*(store.put(key, session) for key in keys))

asyncio.run(fill())
"""


def sessions(stage: Stage) -> Iterator[Result]:
    """Redis's memory for a million sessions, and for two and three million, which are more than it keeps."""
    with Deployment(services=True) as deployment:
        redis, used = deployment.redis.client, []
        empty = redis.info("memory")["used_memory"]
        for first in range(0, 3 * MILLION, MILLION):
            deployment.python(FILL.format(first=first, end=first + MILLION))
            used.append((redis.info("memory")["used_memory"] - empty) / 1e6)
        lasting = sum(redis.ttl(key) < 0 for key in redis.scan_iter("routingplane:sessions:*", 1000))
    yield Result("Memory of a million sessions", used[0], " MB")
    basis = f"{used[2]:.0f} MB against {used[1]:.0f} MB"
    yield Result("Memory after three million sessions, to two", used[2] / used[1], at_most=1.05, basis=basis)
    yield Result("Keys of sessions that never expire", lasting, "", at_most=0)
