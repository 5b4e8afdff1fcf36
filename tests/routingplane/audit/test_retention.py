from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command

from billing.models import Balance, Entry
from routingplane.audit import retention
from routingplane.audit.models import Refused, Result
from tests.routingplane.audit.traffic import ITEMS, NOON, all_rollups, ask, catch_up, rolled_up, settle
from trials import counter

DAY = timedelta(days=1)


@pytest.fixture(autouse=True)
def policy(set_policy, api):
    set_policy(items=ITEMS)
    api.put("/v1/projects/capped", {})
    api.put("/v1/projects/capped/budgets/all", {"cap_usd": "1"})


def test_pruning_changes_no_balance_ledger_rollup_or_trial():
    for _ in range(3):
        settle(ask(project="capped", user_id="ann"))

    def kept():
        return all_rollups(), list(Balance.objects.values()), list(Entry.objects.values()), counter.used("ann")

    before = kept()
    assert retention.prune(NOON + 91 * DAY) == 3
    assert kept() == before
    assert (before[-1], Result.objects.count()) == (3, 0)


def test_ninety_whole_days_are_kept_besides_today():
    ask(NOON - timedelta(hours=12, microseconds=1))
    kept = ask(NOON - timedelta(hours=12))
    assert retention.prune(NOON + 90 * DAY) == 1
    assert (Result.objects.get().id, retention.pruned_before()) == (kept.id, NOON.date())


def test_a_retention_of_zero_keeps_everything(settings):
    settings.RETENTION_DAYS = 0
    ask()
    assert (retention.prune(NOON + 9000 * DAY), retention.pruned_before()) == (0, None)


def test_a_decision_that_may_still_be_settled_stays_and_blocks_no_other(monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    running = [ask(project=project, ttl_seconds=200 * 86_400) for project in ("capped", "default")]
    for _ in range(3):
        ask(NOON + timedelta(seconds=1))
    catch_up()
    assert retention.prune(NOON + 100 * DAY) == 3
    for record in running:
        settle(record)
    assert (rolled_up().requests, rolled_up().settled) == (5, 2)


def test_a_turn_with_no_time_left_deletes_one_batch(monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    for _ in range(5):
        ask()
    assert [retention.prune(NOON + 100 * DAY, seconds=0) for _ in range(4)] == [2, 2, 1, 0]


def test_old_refused_records_go_too():
    Refused.objects.bulk_create([Refused(name, b"{", "broken") for name in ("old", "new")])
    Refused.objects.filter(id="old").update(created_at=NOON - 91 * DAY)
    retention.prune(NOON)
    assert Refused.objects.get().id == "new"


def test_the_command_refuses_to_keep_no_day():
    with pytest.raises(CommandError, match="--days"):
        call_command("audit", "prune", "--days", "0")
