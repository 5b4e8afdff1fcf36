"""A posting reads its own rows alone, whatever PostgreSQL knew of the tables when it made its plans."""

import pytest
from django.db import connection, transaction

from billing import ledger
from billing.ledger import Line, Overtaken, Posting
from billing.models import Balance, Entry, Ticket
from billing.payers import payers
from billing.scopes import Spender
from routingplane.core import database
from tests.billing.world import DAY, NOW, ask, budget, grant, project

pytestmark = [
    pytest.mark.skipif(not database.is_postgres(), reason="needs PostgreSQL"),
    pytest.mark.usefixtures("world"),
]
SPAN = {"starts": NOW - DAY, "ends": NOW + DAY}
PAGES = """
SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class WHERE oid = %(table)s::regclass
    OR oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = %(table)s::regclass)
"""


def paused(name):
    return Ticket(name, project="default", status="paused", revision=0, amount=1, policy_version=1, queue=name, needs=1)


CROWDS = {
    "users": lambda name: Balance(project="default", user_id=name, **SPAN),
    "wallets": lambda name: Balance(project="default", scope="wallet", holder=name, **SPAN),
    "projects": lambda name: Balance(project=name, user_id="", **SPAN),
    "paused work": paused,
}


def sql(statement, **parameters):
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters or None)
        return cursor.description and cursor.fetchone()[0]


def add(crowd, names):
    rows = [CROWDS[crowd](f"other-{name}") for name in names]
    type(rows[0]).objects.bulk_create(rows)
    return rows[0]._meta.db_table


def pages_read_by_a_hold(table):
    limits = payers.fresh()["default"].limits_for(Spender("ann", None, None))
    hold = Posting("rrt-new", 0, "default", "ann", NOW, NOW, [Line("hold", 1, held_credits=1)], prepaid=True)
    with transaction.atomic():
        before = sql(PAGES, table=table)
        assert ledger.post_all([(hold, limits)]) == [None]
        pages = sql(PAGES, table=table) - before
        transaction.set_rollback(True)
    return pages


@pytest.mark.parametrize("crowd", CROWDS)
@pytest.mark.parametrize("known", [None, 1, 30], ids=["no statistics", "one project", "thirty projects"])
def test_a_hold_reads_no_more_in_a_crowd(crowd, known):
    # Rows that earlier tests rolled back would still fill pages.
    sql("TRUNCATE billing_balance, billing_ticket")
    project(prepaid=True)
    budget(10), budget(10, "each", per_user=True)
    grant(10)
    ask(user_id="ann")
    table = add(crowd, ["first"])
    if known:
        add("projects", range(-known, 0))
        sql("ANALYZE billing_balance, billing_ticket")
    sql("DISCARD PLANS")
    pages_read_by_a_hold(table)  # makes the plans
    alone = pages_read_by_a_hold(table)
    add(crowd, range(10_000))
    # Each index that is used has grown a level or two.
    assert pages_read_by_a_hold(table) <= 2 * alone + 10


@pytest.mark.parametrize("analysed", [False, True])
def test_a_repeated_posting_reads_no_more_of_a_long_ledger(analysed):
    # Truncating the ledger is refused. Like the test's rows, this is rolled back.
    sql("ALTER TABLE billing_entry DISABLE TRIGGER USER")
    sql("TRUNCATE billing_entry CASCADE")
    repeat = Posting("rrt-once", 0, "default", "", NOW, NOW, [Line("hold", 0)])

    def pages_read():
        before = sql(PAGES, table="billing_entry")
        assert type(ledger.post_all([(repeat, ())])[0]) is Overtaken
        return sql(PAGES, table="billing_entry") - before

    assert ledger.post_all([(repeat, ())]) == [None]
    if analysed:
        sql("ANALYZE billing_entry")
    sql("DISCARD PLANS")
    pages_read()  # makes the plans
    short = pages_read()
    alike = {"created_at": NOW, "period_at": NOW, "project": "other", "revision": 0, "line": 0, "kind": "hold"}
    Entry.objects.bulk_create(Entry(decision_id=f"other-{n}", held=0, cost=0, **alike) for n in range(10_000))
    assert pages_read() <= 2 * short + 10
