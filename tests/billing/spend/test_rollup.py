import threading
from collections import Counter
from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from django.db import connection, transaction

from billing.models import Entry
from billing.spend import rollup
from billing.spend.models import Progress, Sum
from billing.spend.query import Selection, totals
from routingplane.core import database
from tests.billing.spend.entries import MARCH, book

pytestmark = pytest.mark.django_db
COLUMNS = {
    "project": lambda entry: entry.project,
    "user_id": lambda entry: entry.user_id,
    "key_id": lambda entry: entry.key_id or "",
    "item": lambda entry: entry.item,
    "requested": lambda entry: entry.requested or "",
    "metadata.team": lambda entry: (entry.metadata or {}).get("team", ""),
    "day": lambda entry: entry.period_at.replace(hour=0, minute=0),
    "hour": lambda entry: entry.period_at.replace(minute=0),
}
PRICE = {"input": "3", "output": "15", "cache_read": "0.3", "cache_write": "3.75"}


def costs(selection, *by):
    return {group: sums.cost for group, sums in totals(selection, *by).items()}


@pytest.mark.parametrize("seed", range(3))
def test_any_range_and_grouping_equals_the_ledger_however_far_the_sums_have_got(seed, monkeypatch):
    monkeypatch.setattr(rollup, "BATCH", 7)
    monkeypatch.setattr(rollup, "POSTGRES_BATCH", 11)
    draw = Random(seed)

    def moment():
        days, hours, minutes = (draw.choice(each) for each in ((-29, -1, 0, 0, 1, 30, 31), (0, 1, 23), (0, 15, 45)))
        return MARCH + timedelta(days=days, hours=hours, minutes=minutes)

    for number in range(120):
        book(
            draw.randrange(1, 10**12),
            moment(),
            draw.choice(["charge", "charge", "attempt", "expiry", "hold", "grant"]),
            project=draw.choice("ab"),
            user_id=draw.choice(["", "ann", "bob"]),
            key_id=draw.choice([None, "key-1", "key-2"]),
            item=draw.choice("xy"),
            requested=draw.choice([None, "auto", "support"]),
            metadata=draw.choice([None, {"team": "搜索"}, {"team": "ads", "plan": "pro"}, {"plan": "pro", "team": ""}]),
        )
        if number in (30, 90):
            rollup.fold()
    spent = list(Entry.objects.filter(kind__in=Entry.SPENDING_KINDS))
    for _ in range(80):
        filters = draw.sample([("project", "a"), ("user_id", "ann"), ("key_id", "key-2")], draw.choice([0, 0, 1, 2]))
        selection = Selection(*sorted((moment(), moment())), **dict(filters))
        by = [*draw.sample(list(COLUMNS)[:6], draw.randrange(3)), *draw.choice([[], [], ["day"], ["hour"]])]
        expected = Counter()
        for entry in spent:
            if selection.since <= entry.period_at < selection.until and all(COLUMNS[n](entry) == v for n, v in filters):
                expected[tuple(COLUMNS[name](entry) for name in by)] += entry.cost
        assert costs(selection, *by) == expected, (selection, by)


def test_a_month_that_is_summed_is_not_read_from_the_ledger():
    book(5, metadata={"team": "ads"})
    rollup.fold()
    Sum.objects.update(cost=7)
    month = Selection(MARCH, datetime(2031, 4, 1, tzinfo=UTC))
    assert [list(costs(month, by).values()) for by in list(COLUMNS)] == [[7]] * len(COLUMNS)


def test_an_idle_turn_writes_nothing(django_assert_num_queries):
    book(), rollup.fold()
    with django_assert_num_queries(2):
        rollup.fold()
    assert rollup.backlog() == 0


def test_what_a_cache_saved_is_net_of_writing_it_and_a_switch_pays_for_the_tokens_again():
    written = {"input": 100_000, "output": 10, "cache_write": 100_000}
    book(item="first", detail={"tokens": written, "price": PRICE})
    book(item="warm", detail={"tokens": {"input": 100_000, "cache_read": 90_000}, "price": PRICE})
    book(item="switched", detail={"tokens": written, "price": PRICE, "left_cached": 80_000})
    book(None, item="unpriced", detail={"tokens": written, "left_cached": 80_000})
    found = totals(Selection(), "item")
    assert {
        item: (each.cache_saved / 1e9, each.switches, each.switch_lost / 1e9) for (item,), each in found.items()
    } == {
        "first": (-0.075, 0, 0),
        "warm": (0.243, 0, 0),
        "switched": (-0.075, 1, 0.276),
        "unpriced": (0, 1, 0),
    }


def test_a_failed_try_of_the_previous_release_counts_under_what_its_call_asked_for():
    book(2, kind="attempt", decision_id="rrt-old"), book(3, billed_as="auto", decision_id="rrt-old")
    assert costs(Selection(), "requested") == {("auto",): 5}


def test_erasing_a_user_moves_their_sums_and_leaves_no_trace():
    book(1, user_id="ann", metadata={"owner": "ann"}), book(2, user_id="bob")
    rollup.fold()
    book(4, user_id="ann", metadata={"owner": "ann"})
    Entry.objects.filter(user_id="ann").update(user_id="erased-1", metadata={"owner": "erased-1"})
    rollup.erase_user("ann", "erased-1")
    rollup.fold()
    assert costs(Selection(), "user_id") == {("erased-1",): 5, ("bob",): 2}
    assert costs(Selection(), "metadata.owner") == {("erased-1",): 5, ("",): 2}
    assert "ann" not in {text for row in Sum.objects.values_list("user_id", "value") for text in row}


@pytest.mark.django_db(transaction=True)
def test_an_entry_that_commits_after_a_later_one_is_not_passed_over(monkeypatch):
    if not database.is_postgres():
        pytest.skip("SQLite has one writer at a time")
    monkeypatch.setattr(rollup, "WAIT_FOR_WRITERS_SECONDS", 0.05)
    written, may_commit = threading.Event(), threading.Event()

    def slow_writer():
        with transaction.atomic():
            book(1)
            written.set()
            may_commit.wait()
        connection.close()

    (thread := threading.Thread(target=slow_writer)).start()
    try:
        assert written.wait(30)
        last = book(2)
        rollup.fold()
        assert costs(Selection()) == {(): 2}
    finally:
        may_commit.set()
        thread.join()
    rollup.fold()
    assert (costs(Selection()), Progress.reached()) == ({(): 3}, last.id)


def test_sums_may_pass_64_bits_on_postgresql():
    if not database.is_postgres():
        pytest.skip("SQLite's integers have 64 bits")
    for _ in range(2):
        book(2**63 - 1), rollup.fold()
    assert costs(Selection()) == {(): 2**64 - 2}
