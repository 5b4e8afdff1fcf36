"""Whether one tenant, or a great many, slow the others down."""

import contextlib
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from benchmarks import load
from benchmarks.policies import policy, route_requests
from benchmarks.report import Result
from benchmarks.routing import ROUTE
from benchmarks.stage import Stage, target_on
from tests.support.deployment import Deployment

STUCK = "stuck"
STUCK_REQUESTS_A_SECOND = 20
FILL = """
from billing.models import Budget, Project
from routingplane.access.models import ApiKey
from routingplane.core.caches import touch_all
import routingplane.api.urls

names = [f"project-{{number}}" for number in range({projects})]
Project.objects.bulk_create(Project(id=name) for name in names)
Budget.objects.bulk_create(Budget(project_id=name, name="main", cap=10**15) for name in names)
keys = (ApiKey(name=f"key {{n}}", project_id=names[n % len(names)], digest=f"{{n:064x}}") for n in range({keys}))
ApiKey.objects.bulk_create(keys, batch_size=2000)
touch_all()
"""


@contextlib.contextmanager
def _steady_requests(deployment: Deployment) -> Iterator[None]:
    """The stuck project's requests keep arriving, whether or not the earlier ones have been answered."""
    done = threading.Event()

    def send() -> None:
        while not done.wait(1 / STUCK_REQUESTS_A_SECOND):
            pool.submit(deployment.api.route, project=STUCK, input_tokens=100)

    with ThreadPoolExecutor(300) as pool:
        sending = pool.submit(send)
        try:
            yield
        finally:
            done.set()
            sending.result()


def locked(stage: Stage) -> Iterator[Result]:
    """The p99 of other projects' routes while one project's balance is locked, and while it is not."""
    deployment = stage.deployment
    deployment.api.put(f"/v1/projects/{STUCK}", {})
    deployment.api.put(f"/v1/projects/{STUCK}/budgets/main", {"cap_usd": "1000000"})
    assert deployment.api.route(project=STUCK, input_tokens=100).status == 200

    def p99(target: load.Target, lock: bool) -> float:
        locking = deployment.postgres.balances_locked(STUCK) if lock else contextlib.nullcontext()
        with _steady_requests(deployment), locking:
            # With no processes, the reading does not wait for the stuck project to fall idle.
            reading = load.rate(replace(target, processes=()), stage.seconds, connections=8)
        load.wait_until_idle(target.processes)
        return reading.p99_ms

    for label, budgeted in (("under a budget", True), ("with no budget", False)):
        target = stage.ours(ROUTE, route_requests(), budgeted)
        stage.warm_up(target)
        contenders = {"locked": partial(p99, target, True), "free": partial(p99, target, False)}
        with_lock, usual = map(statistics.median, load.interleave(stage.rounds, contenders).values())
        basis = f"{with_lock:.1f} ms against {usual:.1f} ms"
        yield Result(f"Route p99 {label}, another project locked, to usual", with_lock / usual, at_most=2, basis=basis)


class Installation:
    """Two web processes, so that an edit has to reach another process too."""

    def __init__(self, stage: Stage, cleanup: contextlib.ExitStack, projects: int, keys: int) -> None:
        self.deployment = deployment = cleanup.enter_context(Deployment(services=True, webs=2, durable=True))
        self.seconds, self.projects = stage.seconds, projects
        deployment.python(FILL.format(projects=projects, keys=keys))
        deployment.sql("ANALYZE")
        deployment.publish(policy(100, 20, stage.provider.url))
        bodies = [body | {"project": self.project(number)} for number, body in enumerate(route_requests())]
        self.target = target_on(deployment, ROUTE, bodies, deployment.key)
        load.wait_until_idle(self.target.processes)
        load.latencies(self.target, len(bodies))  # opens each project's balance

    def project(self, number: int) -> str:
        return f"project-{number * 7 % self.projects}"

    def route(self) -> load.Rate:
        return load.rate(self.target, self.seconds)

    def edit(self) -> tuple[float, float]:
        """The milliseconds, and the CPU milliseconds in all processes, for a cap, a project's name or a key."""
        api, processes = self.deployment.client(self.deployment.key, web=self.deployment.webs[0]), self.target.processes
        before, began, count = load.cpu_seconds(processes), time.monotonic(), 0
        while (elapsed := time.monotonic() - began) < self.seconds:
            project, count = f"/v1/projects/{self.project(count)}", count + 3
            replies = [
                api.put(f"{project}/budgets/main", {"cap_usd": str(1_000_000 + count)}),
                api.put(project, {"name": f"Edit {time.monotonic()}"}),
                api.patch("/v1/keys/key-2", {"name": f"Edit {time.monotonic()}"}),
            ]
            assert all(reply.status == 200 for reply in replies), replies
        load.wait_until_idle(processes)
        return elapsed / count * 1000, (load.cpu_seconds(processes) - before) / count * 1000


def tenants(stage: Stage) -> Iterator[Result]:
    """What a route and an edit cost with 10,000 projects and 50,000 keys, and with ten of each."""
    with contextlib.ExitStack() as cleanup:
        many, few = Installation(stage, cleanup, 10_000, 50_000), Installation(stage, cleanup, 10, 10)
        routes = load.interleave(stage.rounds, {"many": many.route, "few": few.route})
        edits = load.interleave(stage.rounds, {"many": many.edit, "few": few.edit})
    large, small = map(load.median_rate, routes.values())
    at_scale = "at 10,000 projects and 50,000 keys, to ten"
    yield Result(
        f"Time of a route {at_scale}", small.per_second / large.per_second, at_most=2, basis=f"{large} against {small}"
    )
    for index, label in enumerate(("Time", "CPU")):
        slow, quick = (statistics.median(reading[index] for reading in rounds) for rounds in edits.values())
        yield Result(
            f"{label} of an edit {at_scale}", slow / quick, at_most=2, basis=f"{slow:.1f} ms against {quick:.1f} ms"
        )
