import pytest
from django.utils import timezone

from billing.models import Grant, Wallet
from tests.billing.world import ask, grant, project, statuses, turn, wallet

pytestmark = pytest.mark.one_database
LIST = "/admin/billing/wallet/"
OPEN = f"{LIST}open/?project=default&user=ann"
FORM = {"action": "grant", "credits": "5", "reason": "Goodwill", "reference": "ticket-7"}


@pytest.fixture(autouse=True)
def prepaid(world):
    project(prepaid=True)


def test_finance_grants_credits_with_a_reason_once_and_paused_work_resumes(staff):
    client, waiting = staff("finance"), ask(1, timezone.now(), user_id="ann")
    assert "2 credits short" in client.get("/admin/money/paused/").text
    page = client.get(OPEN)
    assert page.context["paused"] == 1
    form = FORM | {"reference": page.context["form"].initial["reference"]}
    assert "Added 5 credits" in client.post(OPEN, form, follow=True).text
    assert "not booked again" in client.post(OPEN, form, follow=True).text
    assert Grant.objects.values_list("author", "reason").get() == (client.user.username, "Goodwill")
    turn(timezone.now())
    client.post(OPEN, FORM | {"action": "refund", "credits": "1.5"})
    assert (statuses(waiting), wallet()) == (["run"], (3.5, 2))


@pytest.mark.parametrize(
    ("wrong", "field"),
    [
        ({"reason": " "}, "reason"),
        ({"credits": "0"}, "credits"),
        ({"credits": "-5"}, "credits"),
        ({"expires_at": "2001-01-01T00:00"}, "expires_at"),
        ({"action": "refund", "expires_at": "2099-01-01T00:00"}, "expires_at"),
        ({"reference": "taken"}, "reference"),
    ],
)
def test_a_mistake_is_shown_beside_its_field_and_nothing_is_booked(staff, wrong, field):
    grant(1, reference="taken")
    assert list(staff("operator").post(OPEN, FORM | wrong).context["form"].errors) == [field]
    assert wallet() == (1, 0)


def test_an_analyst_finds_a_wallet_but_grants_nothing_and_users_text_stays_text(staff):
    grant(3, "<b>x</b> & y", reason="<b>x"), grant(4)
    client = staff("analyst")
    (row,) = client.get(LIST, {"q": "<b>"}).context["cl"].result_list
    page = client.get(f"{LIST}{row.pk}/change/", follow=True)
    assert page.context["wallet"].balance == 3 * 10**9
    assert not [each for each in ("<b>x", "Book it") if each in page.text]
    assert client.post(OPEN, FORM).status_code == 403
    assert "Select a valid choice" in client.get(f"{LIST}open/?project=nonesuch&user=ann").text
    assert Wallet.objects.filter(scope="wallet").count() == 2
