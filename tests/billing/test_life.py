"""A decision's life under budgets."""

import pytest
from django.db import DatabaseError, transaction

from billing import projects
from billing.models import CapChange, Entry, Ticket
from routingplane.core.errors import Conflict, Invalid, TooMany
from routingplane.core.threads import run_inline
from routingplane.pipeline import admission, holds, raising, settling
from tests.billing.world import (
    DAY,
    HOUR,
    ITEMS,
    MINUTE,
    NOW,
    ask,
    budget,
    cancel,
    found,
    item,
    kinds,
    project,
    settle,
    spend,
    standing,
    statuses,
    tokens,
    turn,
    usd,
)

pytestmark = pytest.mark.usefixtures("world")


def test_a_cap_may_be_filled_exactly_and_no_further():
    budget(3)
    assert [ask(2).status, ask(1).status, ask(0.001).status] == ["run", "run", "paused"]
    assert standing() == (0, 3)


def test_usage_above_the_hold_is_booked_whole():
    budget(3)
    settle(ask(1), 5)
    assert standing() == (5, 0)


def test_silence_is_charged_its_estimate_and_a_late_report_replaces_that():
    budget(10)
    silent = ask(4, ttl_seconds=60)
    turn(NOW + MINUTE / 2)
    assert statuses(silent) == ["run"]
    turn(NOW + MINUTE)
    assert (statuses(silent), standing()) == (["expired"], (4, 0))
    settle(silent, 1, NOW + HOUR)
    assert (kinds(silent), standing()) == (["hold", "expiry", "reversal", "charge"], (1, 0))


def test_a_project_may_have_expired_holds_freed_and_a_late_report_still_counts():
    project(on_expiry="release")
    budget(10)
    silent = ask(4)
    turn(NOW + HOUR)
    assert (statuses(silent), standing()) == (["expired"], (0, 0))
    settle(silent, 3, NOW + HOUR)
    assert standing() == (3, 0)


def test_a_decision_that_cannot_be_moved_holds_up_no_other(caplog):
    for name in ("a", "b"):
        project(name)
        budget(1, project=name)
    broken = [ask(1, project="a", ttl_seconds=1), ask(0, project="a", ttl_seconds=2), ask(2, project="a")]
    silent, waiting = ask(1, project="b"), ask(1, project="b")
    for name in ("a", "b"):
        budget(5, project=name)
    Ticket.objects.filter(id__in=[broken[0].id, broken[2].id]).update(record="{}", audited=True)
    turn(NOW + HOUR)
    assert statuses(broken[1], silent, waiting) == ["expired", "expired", "run"]
    assert {each.decision for each in caplog.records} == {broken[0].id, broken[2].id}


def test_a_report_made_from_a_stale_record_is_booked_once():
    budget(10)
    stale = ask(4)
    turn(NOW + HOUR)
    for _ in range(2):
        run_inline(settling.report(stale, settling.Report(tokens(1000)), NOW + HOUR))
    assert standing() == (1, 0)
    with pytest.raises(Conflict, match="different report"):
        run_inline(settling.report(stale, settling.Report(tokens(2000)), NOW + HOUR))


def test_paused_work_expires_after_seven_days_at_no_cost_and_cannot_be_settled():
    budget(1)
    waiting = ask(2)
    turn(NOW + 7 * DAY - MINUTE)
    assert statuses(waiting) == ["paused"]
    turn(NOW + 7 * DAY)
    assert (statuses(waiting), standing()) == (["expired"], (0, 0))
    with pytest.raises(Conflict, match="expired while it was paused"):
        settle(waiting)


def test_cancelling_twice_frees_once_and_other_moves_are_refused():
    budget(3)
    cancelled, settled, _, waiting = ask(1), spend(1), ask(1), ask(5)
    run_inline(holds.cancel(cancelled, NOW))
    run_inline(holds.cancel(cancelled, NOW))
    assert standing() == (1, 1)
    for move, record in ((settle, cancelled), (settle, waiting), (cancel, settled)):
        with pytest.raises(Conflict):
            move(record)


def test_work_resumes_oldest_first_passing_over_what_is_too_large():
    budget(5)
    running = ask(5)
    waiting = [ask(dollars, NOW + n * MINUTE) for n, dollars in enumerate([6, 3, 3, 2, 1])]
    cancel(running)
    turn(NOW + 10 * MINUTE)
    assert statuses(*waiting) == ["paused", "run", "paused", "run", "paused"]
    assert found(waiting[1]).expires_at == NOW + 10 * MINUTE + HOUR


def test_deleting_the_budget_resumes_its_work():
    cap = budget(0)
    waiting = ask(1)
    projects.delete_budget(cap, "tests")
    turn()
    assert usd(settle(waiting, 2).settlement.cost) == 2


def test_resumed_work_takes_the_present_policy_and_its_prices(world):
    budget(1)
    waiting = ask(2)
    world(items=[item("dollar", 400)])
    turn()
    assert (found(waiting).policy_version, standing()) == (waiting.policy_version + 1, (0, 0.8))
    assert usd(settle(waiting, 1).settlement.cost) == 0.4


def test_work_whose_model_has_gone_is_decided_afresh_or_goes_on_waiting(world):
    budget(1)
    routed, direct = ask(2, model="auto"), ask(2)
    world(items=ITEMS[1:])
    turn()
    assert statuses(routed, direct) == ["run", "paused"]
    assert found(routed).decision.selected.item == "dime"


def test_running_work_settles_at_the_prices_of_its_own_version(world):
    running = ask(1)
    world(items=[item("dollar", 5000)])
    assert usd(settle(running, 1).settlement.cost) == 1


def test_each_user_has_a_per_user_cap_to_themselves():
    budget(2, per_user=True)
    first, waiting, other = ask(2, user_id="ann"), ask(1, user_id="ann"), ask(2, user_id="bob")
    cancel(other)
    turn()
    assert statuses(waiting) == ["paused"]
    settle(first, 1)
    turn()
    assert (standing(user_id="ann"), standing(user_id="bob")) == ((1, 1), (0, 0))
    with pytest.raises(Invalid, match="user_id"):
        ask(1)


def test_a_hold_is_taken_from_every_budget_or_from_none():
    budget(10, "daily", period="day")
    budget(3, "each", per_user=True)
    budget(5, "total")
    asked = [ask(3, user_id="ann"), ask(1, user_id="ann"), ask(3, user_id="bob"), ask(2, user_id="bob")]
    assert [each.blocked and each.blocked.budget for each in asked] == [None, "each", "total", None]
    assert [standing("daily"), standing("total"), standing("each", user_id="bob")] == [(0, 5), (0, 5), (0, 2)]


def test_a_model_with_no_price_is_neither_run_nor_offered_under_a_budget():
    budget(10)
    assert ask(model="unpriced").code == "unpriced_model"
    with pytest.raises(Invalid, match="not among"):
        settle(ask(model="auto"), item="unpriced")


def test_failed_attempts_add_to_the_cost_but_not_to_the_credits():
    budget(10)
    failed = [settling.Attempt("dollar", "error", tokens(500))]
    booked = settle(ask(model="auto"), 1, item="dime", attempts=failed).settlement
    assert (usd(booked.cost), booked.billed_as, usd(booked.credits)) == (0.6, "auto", 0.08)
    assert standing() == (0.6, 0)


@pytest.mark.parametrize(("attempts", "count", "nanos"), [(0, 1, 0), (0, 3, 2), (0, 5, 2), (2, 1, 2), (3, 1, 2)])
def test_a_decision_is_rounded_half_even_once(world, attempts, count, nanos):
    world(items=[item("dollar", "0.0005")])
    failed = [settling.Attempt(usage=tokens(1))] * attempts
    settled = settle(ask(), count / 1000, attempts=failed)
    assert settled.settlement.cost == nanos == sum(Entry.objects.values_list("cost", flat=True))


def test_a_project_may_have_ten_thousand_paused_decisions():
    budget(0)
    row = Ticket.objects.values().get(id=ask().id)
    Ticket.objects.bulk_create(Ticket(**row | {"id": f"copy-{n}"}) for n in range(admission.MAX_PAUSED - 2))
    assert ask().status == "paused"
    with pytest.raises(TooMany, match="10,000 paused"):
        ask()
    assert ask(wait=False).code == "budget_exhausted"


def test_making_room_raises_each_cap_by_just_enough_and_runs_that_decision_alone():
    budget(4, "daily", period="day")
    budget(3, "total")
    budget(50, "wide")
    spend(3)
    older, chosen = ask(1), ask(2, NOW + MINUTE)
    raised = raising.make_room(chosen, "fay", NOW + MINUTE)
    turn(NOW + MINUTE)
    assert {name: usd(cap) for name, cap in raised.items()} == {"daily": 5, "total": 5}
    assert statuses(older, chosen) == ["paused", "run"]
    with pytest.raises(Conflict):
        raising.make_room(chosen, "fay", NOW + MINUTE)
    assert CapChange.objects.filter(author="fay").count() == 2


def test_the_database_refuses_to_change_or_delete_an_entry():
    spend()
    for tamper in (lambda: Entry.objects.update(cost=0), lambda: Entry.objects.all().delete()):
        with pytest.raises(DatabaseError, match="append-only"), transaction.atomic():
            tamper()
