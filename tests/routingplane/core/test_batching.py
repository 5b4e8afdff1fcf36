import pytest
from django.db import transaction

from routingplane.core.batching import Batched, run_together


def outcomes_of(calls):
    deliveries = []
    run_together(calls, deliveries.append)
    return deliveries


def halving(trips, cost=1):
    def for_all(numbers):
        trips.append(numbers)
        return [ValueError(number) if number % 2 else number // 2 for number in numbers]

    return Batched(for_all, cost)


def test_calls_that_run_together_share_each_round_trip_and_keep_their_own_answers():
    trips = []
    halve = halving(trips)
    deliveries = outcomes_of([(lambda n: halve(halve(n)), (n,)) for n in (4, 6, 8)])
    assert trips == [[4, 6, 8], [2, 3, 4]]
    assert {position: repr(outcome) for position, outcome in deliveries[0]} == {0: "1", 1: "ValueError(3)", 2: "2"}


def test_a_quick_call_is_answered_before_a_slow_round_trip_begins():
    slow, quick = halving([], cost=2), halving([], cost=1)
    assert outcomes_of([(slow, (2,)), (quick, (4,)), (str, (5,))]) == [[(2, "5")], [(1, 2)], [(0, 1)]]


def test_a_failed_round_trip_is_raised_in_every_caller():
    broken = Batched(lambda arguments: 1 / 0, cost=1)
    assert [type(outcome) for _, outcome in outcomes_of([(broken, (1,)), (broken, (2,))])[0]] == [ZeroDivisionError] * 2
    with pytest.raises(ZeroDivisionError):
        broken(3)


@pytest.mark.django_db
def test_a_transaction_never_shares_its_connection_with_another_call():
    trips = []
    halve = transaction.atomic(halving(trips).__call__)
    outcomes_of([(halve, (2,)), (halve, (4,))])
    assert trips == [[2], [4]]
