from collections import defaultdict
from math import inf
from statistics import median

import pytest

from benchmarks.rollouts import NO_TOLERANCE, Scenario, calls_until_rollback
from trials.rollouts.statistics import Evidence, Observation, broken_guard, compare, estimates


class Sample:
    def __init__(self):
        self.evidence, self.totals = Evidence(), defaultdict(dict)

    def add(self, arm, users, measure, value, *, calls=1, percent=50, continues=False):
        for user in users:
            each = Observation(user, arm, percent, {measure: (1, value)}, continues)
            self.evidence.add(self.totals[user], [each] * calls)


def named(prefix, count):
    return [f"{prefix}{n}" for n in range(count)]


def test_an_equal_candidate_is_rarely_rolled_back_even_by_guards_that_tolerate_nothing():
    scenario = Scenario(steps=(25, 50), calls_a_step=150, guards=NO_TOLERANCE)
    assert sum(calls_until_rollback(scenario, seed) < inf for seed in range(40)) <= 2


@pytest.mark.parametrize("worse", [{"more_errors": 0.09}, {"lower_score": 0.15}])
def test_a_worse_candidate_is_caught_within_400_calls_at_the_median(worse):
    assert median(calls_until_rollback(Scenario(**worse), seed) for seed in range(21)) <= 400


def test_one_users_thousand_failures_are_not_a_thousand_witnesses():
    one, many = Sample(), Sample()
    for sample in (one, many):
        sample.add("control", named("c", 100), "error_rate", 0)
        sample.add("candidate", named("n", 100), "error_rate", 0)
    one.add("candidate", ["heavy"], "error_rate", 1, calls=1000)
    many.add("candidate", named("light", 25), "error_rate", 1)
    assert broken_guard(one.evidence, {"error_rate": 0}) is None
    assert estimates(one.evidence, "error_rate")["candidate"].mean == pytest.approx(4 / 104, abs=0.001)
    assert broken_guard(many.evidence, {"error_rate": 0.02}) == "error_rate"


def test_the_same_users_in_several_steps_are_not_more_witnesses():
    once, thrice = Sample(), Sample()
    for sample, steps in ((once, [10]), (thrice, [10, 20, 30])):
        for percent in steps:
            sample.add("control", named("c", 50), "error_rate", 0, percent=percent)
            sample.add("candidate", named("n", 45), "error_rate", 0, percent=percent)
            sample.add("candidate", named("unlucky", 5), "error_rate", 1, percent=percent)
    assert compare(thrice.evidence, "error_rate").error == pytest.approx(compare(once.evidence, "error_rate").error)


def test_an_outage_of_both_arms_in_a_later_step_is_no_difference_between_them():
    sample = Sample()
    sample.add("control", named("c", 950), "error_rate", 0, percent=5)
    sample.add("candidate", named("n", 50), "error_rate", 0, percent=5)
    sample.add("control", named("later-c", 200), "error_rate", 1)
    sample.add("candidate", named("later-n", 200), "error_rate", 1)
    assert compare(sample.evidence, "error_rate").worse_by == pytest.approx(0)


def test_a_step_of_100_percent_is_compared_with_the_control_of_the_step_before():
    sample = Sample()
    sample.add("control", named("c", 50), "error_rate", 0)
    sample.add("candidate", named("n", 50), "error_rate", 0)
    sample.add("candidate", named("c", 50), "error_rate", 1, percent=100)
    assert broken_guard(sample.evidence, {"error_rate": 0.02}) == "error_rate"


def test_new_sessions_are_compared_with_new_sessions_only():
    sample = Sample()
    sample.add("control", named("warm", 200), "cost", 0.001, continues=True)
    sample.add("control", named("c", 50), "cost", 0.01)
    sample.add("candidate", named("n", 50), "cost", 0.01)
    assert broken_guard(sample.evidence, {"cost": 0}) is None
    sample.add("candidate", named("n", 50), "cost", 0.01, continues=True)
    assert broken_guard(sample.evidence, {"cost": 0.25}) == "cost"


@pytest.mark.parametrize(("latency", "broken"), [(500, None), (1200, None), (1500, "latency")])
def test_a_worsening_that_is_certain_but_tolerated_breaks_no_guard(latency, broken):
    sample = Sample()
    sample.add("control", named("c", 300), "latency", 1000)
    sample.add("candidate", named("n", 300), "latency", latency)
    assert broken_guard(sample.evidence, {"latency": 0.25}) == broken


def test_a_few_users_who_agree_get_a_wide_interval():
    sample = Sample()
    sample.add("candidate", named("n", 10), "error_rate", 0)
    assert compare(sample.evidence, "error_rate") is None
    assert estimates(sample.evidence, "error_rate")["candidate"].high == pytest.approx(0.3)
