"""Impact replay beside the bare engine, on the same stored decisions. Run it as `python -m benchmarks.replay`.

It measures this process's CPU time, on the embedded database, so that reading the rows counts too.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice

import django
import msgspec
from django.core.management import call_command

from benchmarks.policies import policy, route_requests
from benchmarks.report import Result, report
from rules.engine.decide import decide
from rules.engine.document import parse
from rules.engine.policy import Policy
from rules.engine.pricing import Tokens
from rules.engine.request import Facts, Request
from rules.engine.resolve import resolve


def fill(live: Policy, count: int) -> list[tuple[Request, Facts]]:
    """Stores settled decisions, and returns what the engine was given for each."""
    from routingplane.audit import results
    from routingplane.audit.record import Call, Record, Settlement, new_id

    bodies = [(body.pop("prompt"), msgspec.convert(body, Request)) for body in route_requests(project="default")]
    start, asked, batch = datetime.now(UTC) - timedelta(1), [], []
    for number, (prompt, request) in enumerate(islice(cycle(bodies), count)):
        now, turn = start + timedelta(milliseconds=number), number % 97 + 1
        facts = Facts(new_id(now), now, turn <= live.trial_count, had_prompt=True)
        facts.patterns = live.patterns.matches(prompt)
        decision = decide(live, request, facts)
        assert decision.selected
        call = Call(decision.selected.item, "ok", Tokens(request.input_tokens or 0, 300), 900)
        record = Record(facts.seed, request, facts, decision, "settled", live.version, now, trial_number=turn)
        record.settlement = Settlement(call, "auto", decision.estimate, decision.estimate, now)
        asked.append((request, facts))
        batch.append(record)
        if len(batch) == 1000 or number == count - 1:
            results.write(batch)
            batch.clear()
    return asked


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(count: int, rounds: int) -> Iterator[Result]:
    from routingplane.workbench.replay.comparing import replay
    from rules import publish, snapshot

    plain = policy(100, 20)
    publish.apply(parse(plain), "benchmark")
    asked = fill(snapshot.live.fresh(), count)
    plain["rules"][-1]["target"]["weights"][0]["weight"] = 20
    candidate = resolve(parse(plain))
    compiled = Policy(candidate)

    def engine() -> None:
        for request, facts in asked:
            decide(compiled, request, facts)

    def beside_engine(measure: str, at_least: float | None) -> Result:
        pairs = [(cpu_seconds(engine), cpu_seconds(lambda: replay(candidate, limit=count))) for _ in range(rounds)]
        bare, whole = (statistics.median(side) / count * 1e6 for side in zip(*pairs, strict=True))
        ratio = statistics.median(one / other for one, other in pairs)
        return Result(measure, ratio, at_least=at_least, basis=f"{whole:.1f} µs a request against {bare:.1f} µs")

    impact = replay(candidate, limit=count)
    assert impact.replayed == count
    yield beside_engine(f"Rate of replay to the engine's, {impact.changed:,} of {count:,} changing", 0.5)
    few, many = (peak_bytes(lambda limit=limit: replay(candidate, limit=limit)) for limit in (count // 10, count))
    basis = f"{many / 2**20:.1f} MiB against {few / 2**20:.1f} MiB"
    yield Result("Peak memory of replay, to that of a tenth as many", many / few, at_most=1.1, basis=basis)

    plain["rules"][-1]["target"]["weights"][0]["weight"] = 60
    publish.apply(parse(plain), "benchmark")
    yield beside_engine("Rate on an older version's traffic, which is decided twice", None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=100_000, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(ROUTINGPLANE_HOME=home, DATABASE_URL="", REDIS_URL="")
        os.environ["DJANGO_SETTINGS_MODULE"] = "routingplane.settings"
        django.setup()
        call_command("migrate", verbosity=0)
        return report(measure(options.decisions, options.rounds))


if __name__ == "__main__":
    sys.exit(main())
