import pytest
from django.core.management import call_command
from django.db import connection
from django.db.models import F

from billing import balances
from billing.models import Balance, Entry, Ticket
from tests.billing.world import DAY, ITEMS, NOW, ask, budget, differences, settle, spend, standing


@pytest.fixture
def running(set_policy):
    set_policy(items=ITEMS)
    budget(10)
    budget(5, "each", period="day", per_user=True)
    spend(2, user_id="ann")
    record = ask(1, user_id="bob")
    assert differences() == []
    return record


def test_a_wrong_balance_is_named(running):
    Balance.objects.filter(user_id="").update(held=0)
    Balance.objects.filter(user_id="ann").update(spent=F("spent") + 1)
    assert differences() == [
        'Project "default", all time: the balance has 0 USD held, but the ledger has 1.',
        'Project "default", user "ann", 2031-03-12 00:00 to 2031-03-13 00:00 UTC: '
        "the balance has 2.000000001 USD spent, but the ledger has 2.",
    ]


def test_an_entry_that_no_balance_has_heard_of_is_found(running):
    Entry.objects.create(created_at=NOW, period_at=NOW, project="default", decision_id="x", kind="charge", cost=5)
    assert len(differences()) == 1


def test_a_hold_that_nothing_would_free_is_named(running):
    Ticket.objects.filter(id=running.id).delete()
    assert differences() == [f"Decision {running.id} holds 0 USD, but the ledger holds 1 for it."]


def test_a_ticket_with_no_hold_behind_it_is_named(running):
    settle(running)
    Ticket.objects.filter(id=running.id).update(status="run", amount=10**9)
    assert differences() == [f"Decision {running.id} holds 1 USD, but the ledger holds 0 for it."]


def test_old_balances_are_forgotten_unless_they_hold_money(running):
    balances.forget_old(NOW + 50 * DAY)
    assert sorted(Balance.objects.values_list("user_id", flat=True)) == ["", "bob"]
    assert standing("each", user_id="ann") == (2, 0)


def test_the_command_exits_with_one_on_a_difference(embedded):
    embedded.publish({"providers": [{"id": "acme"}], "items": ITEMS})
    embedded.api.put("/v1/projects/default/budgets/cap", {"cap_usd": 10})
    embedded.api.route(model="dollar")
    embedded.sql("UPDATE billing_balance SET held = 0")
    verified = embedded.run("ledger", "verify", check=False)
    assert (verified.returncode, 'Project "default"' in verified.stdout) == (1, True)


def test_an_empty_ledger_is_named_since_it_may_be_the_wrong_one(db, capsys):
    call_command("ledger", "verify")
    assert f"The ledger in {connection.settings_dict['NAME']} is empty" in capsys.readouterr().err
