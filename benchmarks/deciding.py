"""The engine alone, beside the call with which LiteLLM's router picks a deployment."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec

from benchmarks import load, peers
from benchmarks.policies import policy, route_requests
from benchmarks.report import Result
from benchmarks.stage import Stage
from rules.engine.decide import decide
from rules.engine.document import parse
from rules.engine.policy import Policy
from rules.engine.request import Facts, Request
from rules.engine.resolve import resolve


def engine(stage: Stage) -> Iterator[Result]:
    """One decision among 100 rules and 20 items, with the search of its prompt, against a pick among 20 deployments."""
    compiled, now = Policy(resolve(parse(policy(100, 20)))), datetime.now(UTC)
    asked = [(body.pop("prompt"), msgspec.convert(body, Request)) for body in route_requests()] * stage.seconds

    def ours() -> float:
        started = time.perf_counter()
        for number, (prompt, request) in enumerate(asked):
            decide(
                compiled, request, Facts(str(number), now, had_prompt=True, patterns=compiled.patterns.matches(prompt))
            )
        return (time.perf_counter() - started) / len(asked) * 1e6

    command = [peers.litellm_python(), peers.HERE / "litellm_router.py"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=peers.LITELLM_ENVIRONMENT) as router:

        def theirs() -> float:
            assert router.stdin and router.stdout  # noqa: PT018
            print(len(asked), file=router.stdin, flush=True)
            return float(router.stdout.readline())

        theirs()  # its start would otherwise run beside our first round
        mine, litellm = map(
            statistics.median, load.interleave(stage.rounds, {"ours": ours, "litellm": theirs}).values()
        )
    basis = f"{mine:.1f} µs against {litellm:.1f} µs"
    yield Result("Time of one decision, to LiteLLM's router's", mine / litellm, at_most=1, basis=basis)
