from datetime import UTC, datetime, timedelta

import pytest

from billing.periods import span_at
from tests.billing.world import DAY, HOUR, MINUTE, NOW, ask, budget, settle, spend, standing, statuses, turn


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("moment", "period", "zone", "starts", "hours"),
    [
        ("2026-11-01 12:00", "day", "America/New_York", "2026-11-01 04:00", 25),
        ("2026-11-02 04:30", "day", "America/New_York", "2026-11-01 04:00", 25),
        ("2027-03-14 12:00", "day", "America/New_York", "2027-03-14 05:00", 23),
        ("2026-09-06 12:00", "day", "America/Santiago", "2026-09-06 04:00", 23),
        ("2026-12-27 23:59", "week", "UTC", "2026-12-21 00:00", 168),
        ("2026-12-27 23:59", "week", "Asia/Kolkata", "2026-12-27 18:30", 168),
        ("2028-02-29 23:00", "month", "UTC", "2028-02-01 00:00", 29 * 24),
        ("2026-12-31 15:00", "month", "Asia/Tokyo", "2026-12-31 15:00", 31 * 24),
    ],
)
def test_a_period_runs_from_local_midnight_to_local_midnight(moment, period, zone, starts, hours):
    assert span_at(utc(moment), period, zone) == (utc(starts), utc(starts) + timedelta(hours=hours))


def test_a_total_never_resets():
    assert span_at(NOW, "total", "UTC").resets_at is None


def test_the_twenty_fifth_hour_of_a_new_york_day_is_still_that_day(world):
    budget(1, period="day", timezone="America/New_York")
    spend(1, utc("2026-11-01 04:00"))
    assert ask(1, utc("2026-11-02 04:59"), wait=False).code == "budget_exhausted"
    assert ask(1, utc("2026-11-02 05:00")).status == "run"


def test_a_new_budget_counts_what_its_period_has_spent(world):
    spend(5, NOW - DAY)
    spend(2, NOW - HOUR, user_id="ann")
    budget(3, period="day")
    budget(100, "each", per_user=True)
    assert [ask(2, user_id="bob").status, ask(1, user_id="bob").status] == ["paused", "run"]
    assert standing() == (2, 1)
    assert standing("each", user_id="ann") == (2, 0)


def test_a_budget_whose_period_is_changed_counts_its_new_period(world):
    budget(10, period="day")
    spend(4, NOW - DAY)
    held = ask(1)
    budget(10, period="month")
    ask(2)
    settle(held, 3)
    assert standing() == (7, 2)
    budget(10, period="day")
    assert standing() == (3, 2)


def test_spend_belongs_to_the_period_of_its_hold(world):
    budget(10, period="day")
    midnight = NOW + 12 * HOUR
    late = ask(4, midnight - MINUTE)
    assert standing(now=midnight) == (0, 0)
    settle(late, 6, midnight + MINUTE)
    assert (standing(), standing(now=midnight)) == ((6, 0), (0, 0))


def test_paused_work_resumes_when_its_period_turns_and_counts_in_the_new_one(world):
    budget(2, period="day")
    spend(2)
    waiting = ask(1)
    turn(NOW + 12 * HOUR - MINUTE)
    assert statuses(waiting) == ["paused"]
    turn(NOW + 12 * HOUR)
    settle(waiting, 1, NOW + 12 * HOUR)
    assert (standing(), standing(now=NOW + DAY)) == ((2, 0), (1, 0))
