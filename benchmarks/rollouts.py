"""A seeded simulation of rollouts through the guards' own test. It starts no server, and times nothing.

`python -m benchmarks.rollouts [ROLLOUTS]` runs it alone.
"""

import statistics
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from math import inf
from random import Random

from benchmarks.report import Result, report
from rules.engine.parts.rollout import DEFAULT_GUARDS
from trials.rollouts.statistics import Evidence, Observation, Totals, broken_guard

USERS = 2000
# Zipf's law: the heaviest user makes 12% of the calls, and 2,000 times as many as the lightest.
_SIZES = list(accumulate(1 / rank for rank in range(1, USERS + 1)))
BATCH = 50
ERRORS, SCORE = 0.01, 0.8
NO_TOLERANCE = {"error_rate": 0.0, "score": 0.0}


@dataclass
class Scenario:
    """Users differ in their own error rates and scores. A score is 0 or 1, which is the noisiest kind."""

    more_errors: float = 0
    lower_score: float = 0
    steps: tuple[float, ...] = (50,)
    calls_a_step: int = 1500
    guards: dict[str, float] = field(default_factory=DEFAULT_GUARDS.copy)


def calls_until_rollback(scenario: Scenario, seed: int) -> float:
    """The candidate's calls, all of them scored, when a guard broke. The guards are checked after every batch."""
    chance, evidence = Random(seed), Evidence()
    totals: dict[int, Totals] = defaultdict(dict)
    users: dict[int, tuple[float, float, float]] = {}
    for percent in scenario.steps:
        while evidence.candidate_calls(percent) < scenario.calls_a_step:
            batch = defaultdict(list)
            for user in chance.choices(range(USERS), cum_weights=_SIZES, k=BATCH):
                if user not in users:
                    users[user] = chance.random() * 100, chance.expovariate(1 / ERRORS), chance.uniform(SCORE - 0.2, 1)
                draw, errors, score = users[user]
                if candidate := draw < percent:
                    errors, score = errors + scenario.more_errors, score - scenario.lower_score
                changes = {"error_rate": (1, 1.0 * (chance.random() < errors))}
                changes["score"] = (1, 1.0 * (chance.random() < score))
                batch[user].append(Observation(str(user), "candidate" if candidate else "control", percent, changes))
            for user, observations in batch.items():
                evidence.add(totals[user], observations)
            if broken_guard(evidence, scenario.guards):
                return evidence.arms["candidate"].calls
    return inf


def simulate(scenario: Scenario, seeds: Iterable[int]) -> list[float]:
    with ProcessPoolExecutor() as pool:
        return list(pool.map(partial(calls_until_rollback, scenario), seeds, chunksize=5))


def _rolled_back(name: str, outcomes: list[float], count: int, at_most: float | None = None) -> Result:
    broken = sum(each < inf for each in outcomes)
    return Result(f"Rolled back: {name}", 100 * broken / count, "%", at_most=at_most, basis=f"{broken} of {count:,}")


def rollouts(stage: object = None, count: int = 1000) -> Iterator[Result]:
    """How often the guards roll back an equal candidate, and how soon a worse one, in simulated rollouts."""
    equal, seeds = Scenario(steps=(5, 25, 50), calls_a_step=200), range(count)
    strict = simulate(replace(equal, guards=NO_TOLERANCE), seeds)
    yield _rolled_back("equal, with guards that tolerate nothing", strict, count, 5)
    # A guard that tolerates more can only break where one that tolerates nothing does.
    suspects = [seed for seed in seeds if strict[seed] < inf]
    yield _rolled_back("equal, with the default guards", simulate(equal, suspects), count, 5)
    slightly = simulate(replace(equal, more_errors=0.01, lower_score=0.025), seeds[::4])
    yield _rolled_back("worse by half of what the default guards tolerate", slightly, len(slightly))
    for percent in (5, 50):
        for name, scenario in (
            ("errors from 1% to 10%", Scenario(more_errors=0.09, steps=(percent,))),
            ("a score lower by 0.15", Scenario(lower_score=0.15, steps=(percent,))),
        ):
            outcomes = simulate(scenario, seeds)
            caught = f"{sum(each < inf for each in outcomes):,} of {count:,} caught in {scenario.calls_a_step:,}"
            measure = f"Median candidate calls to catch {name}, at {percent}%"
            yield Result(measure, statistics.median(outcomes), "", at_most=400, basis=caught)


if __name__ == "__main__":
    sys.exit(report(list(rollouts(count=int(sys.argv[1]) if sys.argv[1:] else 1000))))
