"""Sending load and reading processes. wrk sends it, since a Python client would take a core from what is measured."""

import contextlib
import http.client
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.report import Result
from tests.support.processes import Process

CONNECTIONS = 32
Reading = TypeVar("Reading")


@dataclass
class Target:
    """What to send where. `processes` are all that work on it, servers behind it included."""

    port: int
    path: str
    bodies: Sequence[Any] = ()
    headers: dict[str, str] = field(default_factory=dict)
    processes: Sequence[Process] = ()

    def __post_init__(self) -> None:
        self.headers = {"Content-Type": "application/json", **self.headers}


@dataclass
class Rate:
    requests: int
    per_second: float
    cpu_ms: float
    p99_ms: float
    # For a median, the rate of each round.
    rounds: Sequence[float] = ()

    def __str__(self) -> str:
        return f"{self.per_second:,.0f}/s ({self.cpu_ms:.2f} CPU ms)"


def rate(target: Target, seconds: int, connections: int = CONNECTIONS) -> Rate:
    """Work that is left for later, such as writing the audit, is awaited and counted in the CPU time."""
    if not shutil.which("wrk"):
        raise SystemExit("The benchmarks need wrk: apt-get install wrk, or brew install wrk.")
    command = [
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{seconds}",
        "--timeout=30",
        f"-s{Path(__file__).with_suffix('.lua')}",
    ]
    command += [f"-H{name}: {value}" for name, value in target.headers.items()]
    before = cpu_seconds(target.processes)
    with tempfile.NamedTemporaryFile("w") as bodies:
        bodies.writelines(f"{json.dumps(body)}\n" for body in target.bodies)
        bodies.flush()
        output = subprocess.check_output([*command, f"http://127.0.0.1:{target.port}{target.path}", "--", bodies.name])
    totals = json.loads(output.splitlines()[-1])
    if totals["failures"] or not totals["requests"]:
        logs = "\n".join(process.log[-1500:] for process in target.processes[:1])
        raise SystemExit(f"{totals['failures']} of {totals['requests']} requests to {target.path} failed.\n{logs}")
    wait_until_idle(target.processes)
    count = totals["requests"]
    cpu_ms = (cpu_seconds(target.processes) - before) / count * 1000
    return Rate(count, count / totals["microseconds"] * 1e6, cpu_ms, totals["p99"] / 1000)


def latencies(target: Target, count: int) -> list[float]:
    """Milliseconds for each of `count` requests, sent one after another on one connection."""
    bodies, times = [json.dumps(body).encode() for body in target.bodies], []
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", target.port, timeout=60)) as connection:
        for number in range(count):
            started = time.perf_counter()
            connection.request("POST", target.path, bodies[number % len(bodies)], target.headers)
            response = connection.getresponse()
            text = response.read()
            times.append((time.perf_counter() - started) * 1000)
            if response.status != 200:
                raise SystemExit(f"{target.path} answered {response.status}: {text[:500]!r}")
    wait_until_idle(target.processes)
    return times


def interleave(rounds: int, contenders: dict[str, Callable[[], Reading]]) -> dict[str, list[Reading]]:
    """Each round runs every contender once, so that a drift in the machine's speed falls on all alike."""
    readings: dict[str, list[Reading]] = {name: [] for name in contenders}
    for number in range(rounds):
        print(f"  round {number + 1} of {rounds}", flush=True)
        for name, run in contenders.items():
            readings[name].append(run())
    return readings


def median_rate(rates: list[Rate]) -> Rate:
    return Rate(
        sum(each.requests for each in rates),
        statistics.median(each.per_second for each in rates),
        statistics.median(each.cpu_ms for each in rates),
        statistics.median(each.p99_ms for each in rates),
        [each.per_second for each in rates],
    )


def ratio(measure: str, first: Rate, second: Rate, at_least: float | None = None) -> Result:
    basis = f"{first} against {second}{spread(first.rounds, second.rounds)}"
    return Result(measure, first.per_second / second.per_second, at_least=at_least, basis=basis)


def spread(firsts: Sequence[float], seconds: Sequence[float]) -> str:
    """The range of the rounds' own ratios."""
    ratios = [first / second for first, second in zip(firsts, seconds, strict=True)]
    return f"; rounds {min(ratios):.2f} to {max(ratios):.2f}" if ratios else ""


def cpu_seconds(processes: Sequence[Process]) -> float:
    return sum(process.cpu_seconds() for process in processes)


def wait_until_idle(processes: Sequence[Process], seconds: int = 60) -> None:
    """So that one contender's backlog is not charged to the next."""
    for _ in range(2 * seconds if processes else 0):
        before = cpu_seconds(processes)
        time.sleep(0.5)
        if cpu_seconds(processes) - before < 0.08:
            return


def megabytes(process: Process) -> list[float]:
    """The resident memory of a server's processes, largest first."""
    return sorted((member.memory_info().rss / 1e6 for member in process.family()), reverse=True)
