import pytest
from django.db.models import F

from billing import thresholds, wallets
from billing.corrections import Terms
from billing.models import Balance, Delivery, Entry, Grant
from routingplane.core.errors import Invalid
from routingplane.pipeline import erasure, repricing
from rules.engine.document import Rates
from tests.billing.world import (
    DAY,
    HOUR,
    MINUTE,
    NOW,
    ask,
    budget,
    cancel,
    differences,
    grant,
    project,
    settle,
    spend,
    standing,
    statuses,
    turn,
    usd,
    wallet,
)

WALLET = "/v1/projects/default/wallets/ann"
ANN = {"user_id": "ann"}


@pytest.fixture(autouse=True)
def prepaid(world):
    """Nothing is sent to this address: these tests only look at the deliveries that were saved."""
    project(prepaid=True, webhook_url="https://example.org/hook")


def lapses():
    return [usd(each) for each in Entry.objects.filter(kind="lapse").order_by("id").values_list("wallet", flat=True)]


def told():
    thresholds.announce_crossings(NOW)
    seen = sorted(Delivery.objects.filter(event__startswith="wallet.").values_list("event", "data__balance_credits"))
    Delivery.objects.all().delete()
    return [(event, float(balance)) for event, balance in seen]


def test_a_call_holds_its_estimate_and_pays_what_it_used():
    grant(10)
    running = ask(4, **ANN)
    assert (wallet(), wallet("bob")) == ((10, 8), (0, 0))
    settle(running, 1)
    assert wallet() == (8, 0)


def test_work_waits_for_a_grant_or_is_rejected():
    grant(1)
    waiting, hasty = ask(**ANN), ask(**ANN, wait=False)
    assert (waiting.blocked.budget, hasty.code) == ("wallet", "insufficient_credits")
    grant(1), turn()
    assert (statuses(waiting), wallet()) == (["run"], (2, 2))


def test_a_wallet_and_the_budgets_are_held_together_or_not_at_all():
    budget(3), grant(4)
    assert [ask(3, **ANN).status, ask(1, user_id="bob").status] == ["paused", "paused"]
    grant(100, "cat")
    assert ask(4, user_id="cat").status == "paused"
    assert (standing(), wallet(), wallet("cat")) == ((0, 0), (4, 0), (100, 0))


def test_a_call_needs_a_user_and_a_credit_rate():
    grant(10)
    assert ask(model="dime", **ANN).code == "unpriced_model"
    with pytest.raises(Invalid, match="user_id"):
        ask()


def test_an_overrun_is_a_debt_that_the_next_grant_pays_first():
    grant(2)
    settle(ask(1, **ANN), 3)
    assert wallet() == (-4, 0)
    grant(10, expires_at=NOW + DAY)
    wallets.lapse_due(NOW + DAY)
    assert (lapses(), wallet(now=NOW + DAY)) == ([-6], (0, 0))


def test_the_grant_that_expires_first_is_spent_first():
    grant(10), grant(10, expires_at=NOW + 2 * DAY), grant(10, expires_at=NOW + DAY)
    spend(6, **ANN)
    assert [wallet(now=NOW + days * DAY)[0] for days in (0, 1, 2)] == [18, 18, 10]
    wallets.lapse_due(NOW + 2 * DAY)
    assert lapses() == [-8]


def test_expired_credits_cannot_be_spent_though_the_job_has_not_run():
    grant(10, expires_at=NOW + DAY)
    assert (ask(1, NOW + DAY, **ANN).status, lapses()) == ("paused", [-10])


def test_credits_that_a_running_call_holds_lapse_only_when_it_ends():
    grant(10, expires_at=NOW + MINUTE)
    running = ask(3, **ANN)
    wallets.lapse_due(later := NOW + 2 * MINUTE)
    assert wallet(now=later) == (6, 6)
    settle(running, 1, later)
    wallets.lapse_due(later)
    assert (lapses(), wallet(now=later)) == ([-4, -4], (0, 0))


def test_silence_costs_the_estimate_until_a_late_report_and_cancelling_costs_nothing():
    grant(10)
    silent = ask(3, **ANN)
    cancel(ask(2, **ANN)), turn(NOW + HOUR)
    assert wallet() == (4, 0)
    settle(silent, 1, NOW + HOUR)
    assert wallet() == (8, 0)


def test_repricing_the_credits_refunds_the_wallet():
    grant(10), spend(2, **ANN)
    terms = Terms("dollar", NOW.date(), NOW.date(), credits=Rates(500, 500))
    repricing.reprice(terms, NOW + HOUR, "fay", "Too dear", NOW + HOUR)
    assert wallet() == (9, 0)


def test_low_and_empty_are_each_told_once_between_two_grants():
    grant(10), spend(3.5, **ANN)
    assert told() == []
    spend(0.5, **ANN)
    assert (told(), told()) == ([("wallet.low", 2)], [])
    spend(1, **ANN)
    assert told() == [("wallet.empty", 0)]
    grant(4), spend(2, **ANN)
    assert told() == [("wallet.empty", 0), ("wallet.low", 0)]


def test_a_project_may_say_what_low_means():
    project(prepaid=True, webhook_url="https://example.org/hook", low_credits="7")
    grant(10), spend(1.5, **ANN)
    assert told() == [("wallet.low", 7)]


def test_a_reference_is_granted_once_and_a_negative_amount_takes_back(api):
    def post(credits, reference):
        return api.post(f"{WALLET}/grants", {"credits": credits, "reference": reference})

    assert [post("5", "order-1").json()["balance_credits"] for _ in range(2)] == ["5", "5"]
    assert post("6", "order-1").status_code == 409
    assert post("-1.5", "refund-1").json()["balance_credits"] == "3.5"
    assert list(Entry.objects.order_by("id").values_list("kind", flat=True)) == ["grant", "refund"]


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"credits": 0}, "credits"),
        ({"credits": "ten"}, "credits"),
        ({"credits": "--1"}, "credits"),
        ({"credits": "0.0000000001"}, "credits"),
        ({"reference": ""}, "reference"),
        ({"expires_at": "2001-01-01T00:00:00Z"}, "expires_at"),
        ({"expires_at": "2099-01-01T00:00:00"}, "expires_at"),
        ({"credits": -1, "expires_at": "2099-01-01T00:00:00Z"}, "expires_at"),
    ],
)
def test_a_bad_grant_names_its_field_and_changes_nothing(api, body, param):
    reply = api.post(f"{WALLET}/grants", {"credits": 1, "reference": "order-1"} | body)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)
    assert (Grant.objects.count(), Entry.objects.count()) == (0, 0)


def test_verify_names_a_wallet_that_differs_from_its_entries():
    grant(10)
    Balance.objects.filter(scope="wallet").update(spent=F("spent") - 10**9)
    assert differences() == ['Project "default", user "ann": the wallet has 11 credits, but the ledger has 10.']
    Balance.objects.filter(scope="wallet").update(spent=F("spent") + 10**9)


def test_an_erased_users_wallet_keeps_its_sums_under_the_stand_in():
    grant(10, reference="gift for ann", reason="Sorry, ann"), spend(1, **ANN)
    running = ask(1, **ANN)
    erasure.erase("ann")
    settle(running)
    kept = Grant.objects.get()
    assert "ann" not in f"{kept.user_id} {kept.reference} {kept.reason}"
    assert (wallet(), wallet(kept.user_id)) == ((0, 0), (6, 0))


def test_expired_credits_that_a_call_frees_cannot_be_held_again():
    grant(8, expires_at=NOW + MINUTE)
    running = ask(4, **ANN)
    turn(NOW + 2 * MINUTE)
    cancel(running, NOW + 3 * MINUTE)
    assert ask(4, now=NOW + 3 * MINUTE, **ANN).status == "paused"
    assert lapses() == [-8]
