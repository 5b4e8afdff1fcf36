import pytest

from billing import projects, thresholds
from billing.models import Balance, Delivery
from billing.webhooks import retries
from tests.billing.world import DAY, HOUR, NOW, ask, budget, cancel, project, spend, turn


@pytest.fixture
def hooked(world):
    """Nothing is sent to this address: these tests only look at the deliveries that were saved."""
    return project(webhook_url="https://example.org/hook")


def crossed(now=NOW):
    """The thresholds announced since the last look. Their deliveries are then gone, as if pruned."""
    thresholds.announce_crossings(now)
    seen = sorted(
        (each.data["percent"], each.data["user_id"]) for each in Delivery.objects.filter(event="budget.threshold")
    )
    Delivery.objects.all().delete()
    return seen


def test_each_threshold_is_announced_once_for_a_period_and_cap(hooked):
    budget(10, period="day")
    spend(4.999)
    assert crossed() == []
    held = ask(3.001)
    assert crossed() == [(50, None), (80, None)]
    cancel(held)
    spend(5.001)
    assert crossed() == [(100, None)]
    budget(20, period="day")
    assert crossed() == [(50, None)]
    spend(10, NOW + DAY)
    assert (crossed(NOW + DAY), crossed(NOW + DAY)) == ([(50, None)], [])


@pytest.mark.parametrize(
    "change",
    [
        lambda cap: budget(100),
        lambda cap: projects.raise_cap(cap.id, cap.cap * 10, "tests"),
        lambda cap: projects.delete_budget(cap, "tests"),
    ],
)
def test_a_cap_that_was_reached_is_announced_though_it_is_changed_at_once(hooked, change):
    cap = budget(10)
    spend(10)
    change(cap)
    assert crossed() == [(50, None), (80, None), (100, None)]


def test_a_balance_that_moves_while_it_is_checked_is_checked_again(hooked, monkeypatch):
    budget(10)
    spend(1)
    with monkeypatch.context() as patch:
        patch.setattr(thresholds, "_check_balance", lambda *_: spend(5))
        assert crossed() == []
    assert crossed() == [(50, None)]
    assert not Balance.objects.filter(changed=True).exists()


def test_a_per_user_budget_announces_each_user(hooked):
    budget(10, per_user=True)
    spend(4, user_id="ann"), spend(4, user_id="bob"), spend(5, user_id="cat")
    assert crossed() == [(50, "cat")]
    spend(1, user_id="ann")
    assert crossed() == [(50, "ann")]


def test_pausing_resuming_and_expiring_are_announced_and_old_deliveries_are_pruned(hooked):
    budget(0)
    waiting = ask()
    budget(1)
    turn(), turn(NOW + HOUR)
    told = [(each.event, each.data["id"], each.data["status"]) for each in Delivery.objects.all()]
    states = {"decision.paused": "paused", "decision.resumed": "run", "decision.expired": "expired"}
    assert sorted(told) == sorted((event, waiting.id, status) for event, status in states.items())
    Delivery.objects.update(next_attempt_at=None)
    retries.prune(NOW + 30 * DAY + HOUR / 2)
    assert Delivery.objects.get().event == "decision.expired"
