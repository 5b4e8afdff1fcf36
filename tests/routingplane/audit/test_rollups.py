from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import transaction

from billing.ledger import Line, Posting, post
from billing.models import Entry
from routingplane.audit import figures, results, retention, rollups, writer
from routingplane.audit.aggregate import HOUR, Cell, Sums, note
from routingplane.audit.models import Change, Refused, Result, Rollup
from routingplane.audit.record import Call, encode
from routingplane.core.threads import run_inline
from routingplane.pipeline import escalating, holds, resuming
from rules.engine.pricing import Tokens
from tests.routingplane.audit.traffic import EVER, ITEMS, NOON, all_rollups, ask, catch_up, money, rolled_up, settle

DAY = timedelta(days=1)
FIRST_DAY, NEXT_DAY = figures.last_days(1, NOON), figures.last_days(1, NOON + DAY)


@pytest.fixture(autouse=True)
def policy(set_policy):
    set_policy(items=ITEMS, rules=[{"id": "all", "target": {"model": "l", "fallbacks": ["d"]}}])


@pytest.fixture
def capped(api):
    """A project with $0.004 a day, which is one call to the default tier."""
    api.put("/v1/projects/capped", {})
    api.put("/v1/projects/capped/budgets/daily", {"cap_usd": "0.004", "period": "day"})
    return {"project": "capped", "model": "d", "input_tokens": 1000, "max_output_tokens": 0}


def reprice(record, cost, credits=None):
    line = Line("correction", cost=cost, credits=credits, item=record.choice.item, billed_as="auto")
    run_inline(post(Posting(record.id, None, record.project, "", NOON + 200 * DAY, record.period_at, [line])))
    results.correct([Entry.objects.latest("id")])


def busy_day(capped):
    settle(ask(user_id="ann"), 4000, latency_ms=250, attempts=[Call("d", "error", Tokens(100))])
    escalating.score(poor := settle(ask()), 0.2)
    settle(escalating.escalate(poor, NOON).record)
    run_inline(holds.cancel(ask(), NOON))
    ask(model="nonesuch")
    ask(**capped), ask(**capped)
    holds.expire_due(NOON + timedelta(hours=2))
    resuming.resume(NOON + DAY)
    reprice(poor, 70, 5)


def test_every_view_adds_up_to_the_ledger_and_the_table(capped):
    busy_day(capped)
    for view in ("model", "strategy", "model_hourly", "strategy_hourly"):
        sums = rolled_up(view=view)
        assert (sums.cost, sums.credits) == money(Entry) == money(Result) == (7_550_070, 480_000_005)
        assert sums.requests == Result.objects.count() == 7
    assert (sums.ran, sums.settled, sums.failed, sums.escalated, sums.resumed, sums.trial_starts) == (6, 3, 1, 1, 1, 1)
    assert rolled_up(EVER._replace(project="capped")).cost == 3_000_000


def test_a_settlement_after_midnight_counts_in_the_day_of_its_decision():
    record = ask(NOON + timedelta(hours=11, minutes=59))
    assert rolled_up(FIRST_DAY).cost == 0
    settle(record, now=NOON + 3 * DAY)
    assert rolled_up(FIRST_DAY).cost == money(Entry, FIRST_DAY)[0] == 250_000
    assert rolled_up().requests == 1


def test_a_resumed_decision_moves_to_the_day_in_which_the_ledger_counts_it(capped, api):
    settle(ask(**capped))
    paused = ask(**capped)
    assert rolled_up(FIRST_DAY).requests == 2
    resuming.resume(NOON + DAY)
    api.post(f"/v1/decisions/{paused.id}/usage", {"usage": {"input_tokens": 500, "output_tokens": 0}})
    for day, cost in ((FIRST_DAY, 3_000_000), (NEXT_DAY, 1_500_000)):
        assert (rolled_up(day).requests, rolled_up(day).cost) == (1, cost)
        assert money(Entry, day)[0] == money(Result, day)[0] == cost


def test_late_usage_replaces_the_charge_for_expiring(capped):
    record = ask(**capped)
    holds.expire_due(NOON + DAY)
    assert rolled_up().cost == 3_000_000
    settle(record, 100, now=NOON + 2 * DAY)
    assert rolled_up().cost == money(Entry)[0] == 300_000
    assert list(figures.sums_by("strategy", EVER, "status")) == ["settled"]


def test_a_score_replaces_the_one_before_and_outlives_the_settlement():
    record = ask()
    escalating.score(record, 0.25)
    escalating.score(record, 0.75)
    settle(record)
    assert (rolled_up().scored, rolled_up().score, Result.objects.get().score) == (1, 0.75, 0.75)


def test_records_written_again_and_out_of_order_count_once():
    settled = settle(first := ask())
    before = all_rollups()
    for batch in ([first], [settled], [settled, first]):
        results.write(batch)
    assert not Change.objects.exists()
    assert all_rollups() == before


def test_a_fold_that_dies_before_it_commits_counts_nothing_twice(monkeypatch):
    settle(ask())
    writer.drain()
    store = rollups._store

    def die(rows):
        store(rows)
        raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(rollups, "_store", die)
        with pytest.raises(SystemExit):
            rollups.fold()
    assert (rolled_up().requests, rolled_up().cost) == (1, 250_000)


def test_a_refused_record_is_not_counted_and_the_others_are():
    with transaction.atomic():
        good = ask()
        transaction.set_rollback(True)
    writer._write([(good.id, encode(good)), ("broken", b"{")])
    assert (rolled_up().requests, Refused.objects.get().id) == (1, "broken")


def test_a_correction_reaches_the_row_and_survives_a_later_revision(capped):
    record = ask(**capped)
    holds.expire_due(NOON + DAY)
    reprice(record, 40)
    settle(record, 100)
    assert rolled_up().cost == money(Entry)[0] == Result.objects.get().cost == 300_040


def test_a_correction_reaches_the_rollups_after_its_result_was_pruned():
    record = settle(ask())
    catch_up()
    assert retention.prune(NOON + 100 * DAY) == 1
    reprice(record, -50_000, 7)
    sums = rolled_up(FIRST_DAY)
    assert (sums.requests, sums.cost, sums.credits) == (1, *money(Entry)) == (1, 200_000, 80_000_007)
    assert figures.sums_by("model", FIRST_DAY, "item", "routed")["l", True].cost == 200_000


def test_rebuilding_gives_what_folding_gave(capped):
    busy_day(capped)
    folded = all_rollups()
    Rollup.objects.update(requests=99, cost=1)
    call_command("audit", "rebuild")
    assert all_rollups() == folded


def test_rebuilding_does_not_count_a_change_that_was_waiting_twice():
    settle(ask())
    writer.drain()
    assert rollups.rebuild(NOON.date()) == 1
    assert rolled_up().requests == 1


def test_rebuilding_leaves_pruned_days_alone():
    settle(ask()), settle(ask(NOON + 95 * DAY))
    before = all_rollups()
    retention.prune(NOON + 100 * DAY)
    call_command("audit", "rebuild")
    assert rollups.rebuild(NOON.date()) is None
    assert all_rollups() == before
    with pytest.raises(CommandError, match="pruned"):
        call_command("audit", "rebuild", "--since", "2026-03-10")


def test_a_percent_rule_knows_who_was_outside_its_share(set_policy):
    rule = {"id": "canary", "condition": {"percent": 50, "tasks": ["sum"]}, "target": {"model": "c"}}
    set_policy(items=ITEMS, rules=[rule])
    inside = sum(bool(ask(user_id=f"u{n}", task="sum").decision.rule) for n in range(20))
    ask(user_id="u1", task="other"), ask(task="sum"), ask(user_id="u1", task="sum", available=["l"])
    assert 0 < inside < 20
    assert (rolled_up(view="rule").requests, rolled_up(view="outside").requests) == (inside, 20 - inside)
    assert figures.rule_hits(EVER) == {"canary": inside}
    assert figures.sums_by("strategy", EVER, "scene", "strategy")["chat", "rule_based"].requests == inside


def test_a_batch_costs_the_same_queries_whatever_its_size(django_assert_max_num_queries):
    with transaction.atomic():
        records = [ask() for _ in range(40)]
        transaction.set_rollback(True)
    results.write(records)
    assert Change.objects.count() == 1
    with django_assert_max_num_queries(20):
        rollups.fold()


def test_a_sum_that_a_later_release_adds_is_ignored():
    cell, sums = Cell(int(NOON.timestamp() // HOUR), "default", "chat", "run"), Sums(requests=1)
    note({cell: sums})
    note({cell: (*sums, 7)})
    rollups.fold()
    assert set(Rollup.objects.values_list("requests", flat=True)) == {2}
