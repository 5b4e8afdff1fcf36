"""Compares a rollout's arms from running sums, whose size does not grow with the traffic. It does no I/O.

A witness is a user, else a session, else a request. Calls are sorted into cells by arm, by step, and by whether they
continue a session. Only cells that are alike in the last two are compared, so an outage that hits both arms during one
step, or an arm that has only new sessions, makes no difference between the arms.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations_with_replacement
from math import lgamma, log, pi, sqrt
from typing import NamedTuple

import msgspec

MEASURES = ("error_rate", "score", "latency", "cost")
# Those that lie between 0 and 1. Their tolerance is absolute, and that of the others is a share.
BOUNDED = ("error_rate", "score")
ARMS = ("control", "candidate")
# The chance that a rollout of an equal candidate is ever rolled back. Its guards share it.
FALSE_ALARM = 0.05
# However many calls a witness makes in a cell, they weigh less than this many single calls.
MOST_WEIGHT = 4
# The bound is tightest at about eight times this many witnesses.
_TUNING = 5
_ONE_SIDED_95, _TWO_SIDED_95 = 1.645, 1.96
# The test for a candidate that is down: its chance of a false alarm in a step, how many witnesses must have failed, and
# by how much the error rate must pass what is tolerated.
_DOWN_FALSE_ALARM, _DOWN_WITNESSES, _DOWN_MARGIN = 0.002, 3, 0.25
# A smaller difference, as a share of the means, is the rounding of sums.
_ROUNDING = 1e-9

# A witness's count and total, by measure and cell.
Totals = dict[str, dict[str, tuple[int, float]]]


class Observation(msgspec.Struct, array_like=True):
    """What one decision adds to the count and total of each measure. A changed score adds nothing to the count."""

    witness: str
    arm: str
    percent: float
    changes: dict[str, tuple[int, float]]
    continues: bool = False
    compared: bool = True


def _cell(arm: str, percent: float, continues: bool) -> str:
    return f"{arm} {float(percent)} {continues:d}"


class Cell(msgspec.Struct, array_like=True):
    """`weight` sums the witnesses' weights, and `total` their means times their weights."""

    witnesses: int = 0
    calls: int = 0
    weight: float = 0.0
    total: float = 0.0


class Sums(msgspec.Struct):
    """Of one measure. `products` has, for two cells, the witnesses' weights and totals multiplied in all four ways."""

    cells: dict[str, Cell] = {}
    products: dict[str, list[float]] = {}

    def count(self, witness: dict[str, tuple[int, float]], sign: int) -> None:
        """Add a witness, or with a `sign` of -1 take it out."""
        weighed = []
        for name, (calls, total) in sorted(witness.items()):
            if calls > 0:
                weight = MOST_WEIGHT * calls / (MOST_WEIGHT + calls - 1)
                weighed.append((name, weight, share := weight * total / calls))
                cell = self.cells.setdefault(name, Cell())
                cell.witnesses += sign
                cell.calls += sign * calls
                cell.weight += sign * weight
                cell.total += sign * share
        for (first, w1, t1), (second, w2, t2) in combinations_with_replacement(weighed, 2):
            sums = self.products.setdefault(f"{first}, {second}", [0.0] * 4)
            for position, product in enumerate((w1 * w2, w1 * t2, t1 * w2, t1 * t2)):
                sums[position] += sign * product

    def of_arm(self, arm: str) -> dict[str, Cell]:
        return {name: cell for name, cell in self.cells.items() if cell.witnesses and name.startswith(arm)}

    def pairs(self) -> Iterator[tuple[str, str]]:
        """Each candidate cell with its control cell. A step of 100% has none, and takes that of the step before."""
        controls = sorted(self.of_arm("control"), key=lambda name: -float(name.split()[1]))
        for name in self.of_arm("candidate"):
            _, percent, continues = name.split()
            alike = [each for each in controls if each.endswith(continues)]
            if float(percent) == 100 and alike:
                yield name, max(alike[:2], key=lambda each: self.cells[each].witnesses)
            elif (control := f"control {percent} {continues}") in alike:
                yield name, control

    def scatter(self, first: str, second: str, centres: dict[str, float]) -> float:
        """The sum over witnesses of the product of their weighted distances from the centres of two cells."""
        ww, wt, tw, tt = self.products.get(f"{first}, {second}", (0, 0, 0, 0))
        return tt - centres[first] * wt - centres[second] * tw + centres[first] * centres[second] * ww

    def squared_weights(self, name: str) -> float:
        return self.products[f"{name}, {name}"][0]

    def mean(self, shares: dict[str, float]) -> float:
        return sum(share * self.cells[name].total / self.cells[name].weight for name, share in shares.items())

    def variance(self, shares: dict[str, float], centres: dict[str, float]) -> float:
        """Of `mean(shares)`. A witness counts once, however many of the cells it is in."""
        scale = {name: share / self.cells[name].weight for name, share in shares.items()}
        both = combinations_with_replacement(sorted(shares), 2)
        return max(0.0, sum((1 if a == b else 2) * scale[a] * scale[b] * self.scatter(a, b, centres) for a, b in both))


class ArmCounts(msgspec.Struct):
    """`calls` are those that have settled. `uncompared` are those of them for which the new target had no fit."""

    calls: int = 0
    errors: int = 0
    users: int = 0
    uncompared: int = 0


class Evidence(msgspec.Struct):
    arms: dict[str, ArmCounts] = msgspec.field(default_factory=lambda: {arm: ArmCounts() for arm in ARMS})
    measures: dict[str, Sums] = msgspec.field(default_factory=lambda: {name: Sums() for name in MEASURES})

    def add(self, totals: Totals, observations: list[Observation]) -> None:
        """Take in observations of one witness, whose `totals` so far are brought up to date."""
        measures = {name for each in observations for name in each.changes}
        for name in measures:
            self.measures[name].count(totals.setdefault(name, {}), -1)
        for each in observations:
            if call := each.changes.get("error_rate"):
                counts = self.arms[each.arm]
                counts.calls += 1
                counts.errors += round(call[1])
                counts.uncompared += not each.compared
                counts.users += each.compared and not any(name.startswith(each.arm) for name in totals["error_rate"])
            for name, (calls, total) in each.changes.items() if each.compared else ():
                cell = _cell(each.arm, each.percent, each.continues and name not in BOUNDED)
                before = totals[name].get(cell, (0, 0.0))
                totals[name][cell] = (before[0] + calls, before[1] + total)
        for name in measures:
            self.measures[name].count(totals[name], 1)

    def candidate_calls(self, percent: float) -> int:
        return self._candidate(percent).calls

    def _candidate(self, percent: float) -> Cell:
        return self.measures["error_rate"].cells.get(_cell("candidate", percent, False), Cell())

    def calls_lacking(self, percent: float, wanted: int) -> int:
        """For the candidate to end this step. However many have failed, one must have been served."""
        cell = self._candidate(percent)
        all_failed = cell.calls > 0 and cell.total > cell.weight - _ROUNDING
        return max(wanted - cell.calls, int(all_failed))


class Estimate(msgspec.Struct, array_like=True, frozen=True):
    """A mean with its 95% interval, and the number of calls behind it."""

    mean: float
    low: float
    high: float
    calls: int


class Point(msgspec.Struct):
    """The estimates as they stood at one moment, by measure and arm. `at` is in seconds since 1970."""

    at: float
    estimates: dict[str, dict[str, Estimate]]


class Comparison(NamedTuple):
    """`worse_by` is the candidate's worsening, and `error` its standard error."""

    control: float
    candidate: float
    worse_by: float
    error: float
    witnesses: float


def _shares(sums: Sums) -> dict[str, dict[str, float]]:
    """Each cell's share in its arm's mean. It is the same for both cells of a pair."""
    sizes = {pair: 1 / sum(1 / sums.cells[name].weight for name in pair) for pair in sums.pairs()}
    shares: dict[str, dict[str, float]] = {arm: defaultdict(float) for arm in ARMS}
    for (candidate, control), size in sizes.items():
        shares["candidate"][candidate] += (share := size / sum(sizes.values()))
        shares["control"][control] += share
    return shares


def estimates(evidence: Evidence, measure: str) -> dict[str, Estimate]:
    """For each arm that has data."""
    sums, found = evidence.measures[measure], {}
    for arm, shares in _shares(sums).items():
        if not (cells := sums.of_arm(arm)):
            continue
        whole = sum(cell.weight for cell in cells.values())
        shares = shares or {name: cell.weight / whole for name, cell in cells.items()}
        mean = max(0.0, sums.mean(shares))
        margin = _TWO_SIDED_95 * sqrt(sums.variance(shares, {name: sums.mean({name: 1}) for name in shares}))
        if measure in BOUNDED:
            # A few witnesses who all agree have no spread, yet say little. This is the rule of three.
            margin = max(margin, 3 / sum(cells[name].witnesses for name in shares))
        high = min(1.0, mean + margin) if measure in BOUNDED else mean + margin
        found[arm] = Estimate(mean, max(0.0, mean - margin), high, sum(cell.calls for cell in cells.values()))
    return found


def compare(evidence: Evidence, measure: str) -> Comparison | None:
    """None until both arms have data that can be compared."""
    sums = evidence.measures[measure]
    if not (pairs := list(sums.pairs())):
        return None
    shares, cells = _shares(sums), sums.cells
    centres: dict[str, float] = {}
    pooled = witnesses = 0.0
    for pair in pairs:
        # Distances are taken from the mean of both arms, as if the arms were equal.
        centres |= dict.fromkeys(pair, sum(cells[n].total for n in pair) / sum(cells[n].weight for n in pair))
        spread = sum(sums.scatter(n, n, centres) for n in pair) / sum(map(sums.squared_weights, pair))
        share = shares["candidate"][pair[0]]
        pooled += spread * sum(sums.squared_weights(n) * (share / cells[n].weight) ** 2 for n in pair)
        witnesses += 1 / sum(1 / cells[n].witnesses for n in pair)
    signed = shares["candidate"] | {name: -share for name, share in shares["control"].items()}
    # A small arm may not have met the rare values yet, so its own spread is not trusted where the other's is wider.
    error = sqrt(max(sums.variance(signed, centres), pooled))
    control, candidate = (sums.mean(shares[arm]) for arm in ARMS)
    worse_by = control - candidate if measure == "score" else candidate - control
    return Comparison(control, candidate, worse_by, error, witnesses)


def boundary(witnesses: float, false_alarm: float) -> float:
    """The standard errors that a difference of zero ever exceeds with at most this chance, however often one looks.

    This is the one-sided normal mixture boundary of Robbins.
    """
    size = witnesses / _TUNING
    return sqrt(2 * (1 + 1 / size) * log(1 + sqrt(size + 1) / (2 * false_alarm)))


def _log_chance(failed: float, witnesses: float) -> float:
    """Of this outcome, averaged over all error rates by Jeffreys's prior."""
    return lgamma(failed + 0.5) + lgamma(witnesses - failed + 0.5) - lgamma(witnesses + 1) - log(pi)


def _is_down(candidate: Cell, control: Cell, tolerated: float) -> bool:
    """A candidate that fails outright is cooled down after a few calls, too few for a test that relies on a mean.

    This is a likelihood ratio of two error rates against the best single one, which holds however often one looks.
    """
    arms = [
        (each.witnesses * min(1, max(0, each.total / each.weight)), each.witnesses) for each in (candidate, control)
    ]
    (failed, tried), (others_failed, others) = arms
    if failed < _DOWN_WITNESSES - _ROUNDING or failed / tried - others_failed / others < tolerated + _DOWN_MARGIN:
        return False
    counts = (failed + others_failed, tried + others - failed - others_failed)
    if_equal = sum(each * log(each / (tried + others)) for each in counts if each > 0)
    return sum(_log_chance(*each) for each in arms) - if_equal > -log(_DOWN_FALSE_ALARM)


def is_broken(evidence: Evidence, measure: str, guards: dict[str, float]) -> bool:
    """The candidate is worse by the sequential test, and by more than is tolerated with 95% confidence."""
    if not (found := compare(evidence, measure)):
        return False
    tolerated = guards[measure] * (1 if measure in BOUNDED else found.control)
    sums = evidence.measures[measure]
    if measure == "error_rate" and any(_is_down(sums.cells[a], sums.cells[b], tolerated) for a, b in sums.pairs()):
        return True
    surely = boundary(found.witnesses, FALSE_ALARM / len(guards)) * found.error
    least = max(surely, tolerated + _ONE_SIDED_95 * found.error)
    return found.worse_by > least + _ROUNDING * max(1.0, found.control, found.candidate)


def broken_guard(evidence: Evidence, guards: dict[str, float]) -> str | None:
    return next((measure for measure in guards if is_broken(evidence, measure, guards)), None)
