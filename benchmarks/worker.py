"""The worker: how fast it resumes paused work, and what it uses with nothing to do."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks import load
from benchmarks.policies import route_requests
from benchmarks.report import Result
from benchmarks.stage import Stage
from tests.support.processes import eventually

STILL_PAUSED = "SELECT 1 FROM billing_ticket WHERE project = 'queue' AND status = 'paused' LIMIT 1"


def resume(stage: Stage) -> Iterator[Result]:
    """Paused decisions that resume in a second, from the raising of their cap until the last one runs."""
    deployment, budget = stage.deployment, "/v1/projects/queue/budgets/main"
    deployment.api.put("/v1/projects/queue", {})
    deployment.api.put(budget, {"cap_usd": "0"})
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda body: deployment.api.route(**body), route_requests(project="queue")))
    assert {reply.status for reply in replies} == {202}
    load.wait_until_idle(stage.ours("").processes)

    began = time.monotonic()
    deployment.api.put(budget, {"cap_usd": "1000000"})
    eventually(lambda: not deployment.sql(STILL_PAUSED), 600, "all paused work resumes")
    seconds = time.monotonic() - began
    basis = f"{len(replies):,} in {seconds:.1f} s"
    yield Result("Paused decisions resumed", len(replies) / seconds, "/s", at_least=200, basis=basis)


def idle(stage: Stage) -> Iterator[Result]:
    """The share of a core that each process uses with no traffic."""
    deployment, seconds = stage.deployment, 4 * stage.seconds
    parts = {"worker": deployment.worker, "web process": deployment.webs[0], "PostgreSQL": deployment.postgres}
    load.wait_until_idle(list(parts.values()))
    before = {name: part.cpu_seconds() for name, part in parts.items()}
    time.sleep(seconds)
    for name, part in parts.items():
        share = (part.cpu_seconds() - before[name]) / seconds * 100
        yield Result(f"CPU of an idle {name}", share, "% of a core", at_most=2 if name == "worker" else None)
