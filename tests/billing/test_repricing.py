import io
from datetime import timedelta
from itertools import count

import pytest
from django.core.management import CommandError, call_command
from django.db.models import Sum

from billing import corrections, statements
from billing.corrections import Terms
from billing.models import Entry, Repricing
from routingplane.audit import figures, retention, rollups
from routingplane.audit.models import Result
from routingplane.core.errors import Invalid, Stale
from routingplane.pipeline import repricing, settling
from rules.engine.document import Rates
from tests.billing.world import (
    DAY,
    HOUR,
    ITEMS,
    NOW,
    ask,
    budget,
    item,
    kinds,
    settle,
    spend,
    standing,
    tokens,
    turn,
    usd,
)

pytestmark = pytest.mark.usefixtures("world")
LATER = NOW + 2 * DAY
_seconds = count()


def terms(item="dollar", price=None, credits=None):
    return Terms(item, NOW.date(), NOW.date(), *(each and Rates(each, each) for each in (price, credits)))


def reprice(*what, **rates):
    now = LATER + timedelta(seconds=next(_seconds))
    return repricing.reprice(terms(*what, **rates), now, "fay", "Wrong price", now)


def totals():
    """Cost and credits, which the ledger, the rollups and the statement must agree on."""
    turn()
    rollups.fold()
    ledger = Entry.objects.aggregate(cost=Sum("cost", default=0), credits=Sum("credits", default=0))
    rolled = figures.total(figures.sums_by("model", figures.last_days(10, LATER), "item").values())
    (line,) = statements.lines(NOW.date(), "project")
    assert tuple(ledger.values()) == (rolled.cost, rolled.credits) == (line["cost_usd"], line["credits_billed"])
    return usd(rolled.cost), usd(rolled.credits)


def test_a_preview_books_nothing_and_confirming_books_what_it_showed(monkeypatch):
    monkeypatch.setattr(corrections, "BATCH", 2)
    budget(100, period="day")
    budget(100, "each", per_user=True)
    chosen = [spend(1, user_id=user) for user in ("ann", "ann", "bob", "bob", "bob")]
    spend(1, NOW - DAY, user_id="ann"), spend(1, NOW + 12 * HOUR, user_id="ann"), spend(1, model="dime", user_id="ann")
    originals = list(Entry.objects.order_by("id").values())
    seen = repricing.preview(terms(price=400), LATER).total
    assert (seen.decisions, usd(seen.cost), usd(seen.new_cost), standing()) == (5, 5, 2, (5.1, 0))
    assert reprice(price=400).cost == seen.more_cost
    assert list(Entry.objects.exclude(kind="correction").order_by("id").values()) == originals
    assert (standing(), standing(now=NOW - DAY), standing("each", user_id="bob")) == ((2.1, 0), (1, 0), (1.2, 0))
    assert totals() == (4.1, 14)
    assert usd(Result.objects.get(id=chosen[0].id).cost) == 0.4
    assert Entry.objects.filter(detail__author="fay", detail__reason="Wrong price").count() == 5


def test_confirming_twice_books_once_even_after_another_repricing():
    spend()
    first = repricing.reprice(terms(price=400), NOW, "fay", "Wrong", NOW + HOUR)
    assert reprice(price=400) is None
    reprice(price=700)
    assert repricing.reprice(terms(price=400), NOW, "fay", "Wrong", LATER + DAY) == first
    assert (totals(), Repricing.objects.count()) == ((0.7, 2), 2)


def test_a_preview_that_another_repricing_has_overtaken_is_refused():
    spend()
    reprice(price=700)
    with pytest.raises(Stale):
        repricing.reprice(terms(price=400), NOW, "fay", "Wrong", LATER + DAY)


def test_a_call_settled_after_the_preview_is_left_for_the_next():
    spend()
    settle(ask(), now=NOW + 2 * HOUR)
    assert repricing.reprice(terms(price=400), NOW + HOUR, "fay", "Wrong", LATER).decisions == 1


def test_credits_follow_the_item_that_was_billed_and_not_the_one_that_served():
    spend(), spend(model="auto")
    reprice(credits=3000)
    assert totals() == (2, 3.08)
    reprice("auto", credits=10)
    assert totals() == (2, 3.01)


def test_corrected_credits_are_rounded_up_where_that_version_did(world):
    world(items=ITEMS, billing={"round_credits_up": True})
    spend()
    world(items=ITEMS)
    reprice(credits=2500)
    assert totals() == (1, 3)


def test_attempts_are_repriced_and_keep_their_correction_when_another_item_is():
    settle(ask(model="auto"), item="dime", attempts=[settling.Attempt("dollar", usage=tokens(500))])
    reprice(price=400)
    assert totals() == (0.3, 0.08)
    reprice("dime", price=50)
    assert totals() == (0.25, 0.08)


def test_a_call_with_no_price_gets_one_and_a_later_budget_counts_it():
    spend(model="unpriced")
    assert [line["unpriced_calls"] for line in statements.lines(NOW.date(), "project")] == [1]
    reprice("unpriced", price=300)
    reprice("unpriced", price=200)
    budget(1)
    assert (totals(), standing()) == ((0.2, 0), (0.2, 0))
    assert [line["unpriced_calls"] for line in statements.lines(NOW.date(), "project")] == [0]


def test_an_expired_estimate_is_repriced_and_a_late_report_keeps_the_new_price():
    budget(10)
    silent = ask(4)
    turn(NOW + HOUR)
    reprice(price=500)
    assert (totals(), standing()) == ((2, 0), (2, 0))
    settle(silent, 1, NOW + HOUR)
    assert (kinds(silent)[2:], standing()) == (["correction", "reversal", "charge"], (0.5, 0))
    assert reprice(price=500) is None
    assert (totals(), standing()) == ((0.5, 2), (0.5, 0))


def test_corrections_reach_the_rollups_after_their_results_are_pruned():
    budget(10)
    spend(), ask(2)
    turn(NOW + HOUR)
    retention.prune(NOW + 30 * DAY, 1)
    assert not Result.objects.exists()
    reprice(price=400, credits=1000)
    assert totals() == (1.2, 1)


def test_a_repricing_that_fails_half_way_books_nothing(monkeypatch):
    monkeypatch.setattr(corrections, "BATCH", 1)
    spend(1), spend(1000, NOW + HOUR)
    with pytest.raises(Invalid, match="10,000,000"):
        reprice(price=10**9)
    assert (totals(), Repricing.objects.count()) == ((1001, 2002), 0)


def command(*arguments):
    call_command("ledger", "reprice", *arguments, stdout=(out := io.StringIO()))
    return out.getvalue()


def test_the_command_previews_at_the_present_rates_and_books_only_when_told(world):
    past = NOW.replace(year=2020)
    spend(1, past)
    world(items=[item("dollar", 400)])
    days = ("dollar", "--from", "2020-03-01", "--to", "2020-03-12")
    assert "cost 1 -> 0.4 USD" in command(*days)
    with pytest.raises(CommandError, match="--reason"):
        command(*days, "--confirm")
    assert not Repricing.objects.exists()
    assert "Booked" in command(*days, "--confirm", "--reason", "Typo", "--author", "fay")
    assert "Nothing to correct" in command(*days, "--confirm", "--reason", "Typo")
    with pytest.raises(Invalid, match="both input and output"):
        command(*days, "--price", '{"input": 1}')
