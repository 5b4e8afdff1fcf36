"""Whether a web process's memory stays flat."""

from collections.abc import Iterator

from benchmarks import load
from benchmarks.policies import route_requests
from benchmarks.report import Result
from benchmarks.routing import ROUTE
from benchmarks.stage import CHAT, Stage, chats

USERS_A_BURST = 5000


def soak(stage: Stage) -> Iterator[Result]:
    """Memory over a million routes and gateway calls, from users who keep changing. It takes about half an hour."""
    web, sent, readings = stage.deployment.webs[0], 0, []
    while sent < stage.requests:
        users = [f"visitor-{sent + number}" for number in range(USERS_A_BURST)]
        for path, field, bodies in ((ROUTE, "user_id", route_requests()), (CHAT, "user", chats())):
            fresh = [bodies[number % len(bodies)] | {field: user} for number, user in enumerate(users)]
            sent += load.rate(stage.ours(path, fresh), 3 * stage.seconds).requests
        readings.append((sent, load.megabytes(web)[0]))
        print(f"  {sent:,} requests, {readings[-1][1]:.1f} MB", flush=True)
    # Bounded caches fill in the first quarter; a leak goes on.
    early, before = next(reading for reading in readings if reading[0] >= sent / 4)
    basis = f"{before:.0f} MB after {early:,} requests, {readings[-1][1]:.0f} MB after {sent:,}"
    yield Result(
        "Memory at the end of a long run, to that a quarter in", readings[-1][1] / before, at_most=1.05, basis=basis
    )
