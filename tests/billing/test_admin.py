import csv
import io

import pytest
from django.contrib.admin.models import LogEntry
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from billing import thresholds
from billing.models import Budget, CapChange, Delivery, Entry, Project, Repricing
from tests.billing.world import ask, budget, project, spend, statuses, turn, usd

PAUSED, REPRICE, STATEMENTS = (f"/admin/money/{name}/" for name in ("paused", "reprice", "statements"))
SECRET = "/admin/billing/project/secret/"
HOOK = "http://127.0.0.1:9/a-private-path"
NAME = '=HYPERLINK("<b>x</b>")'


@pytest.fixture
def waiting(world):
    project(webhook_url=HOOK)
    budget(3, period="month")
    budget(50, "each", per_user=True)
    spend(2, timezone.now(), user_id=NAME)
    return ask(2, timezone.now(), user_id=NAME)


def preview(client, **rates):
    today = timezone.now().date()
    query = {"item": "dollar", "first_day": today, "last_day": today, "correct_price": "on", "preview": ""}
    return client.get(REPRICE, query | {"price_input": "400", "price_output": "400"} | rates)


def test_an_analyst_sees_every_page_but_no_secret_and_users_text_stays_text(staff, waiting):
    delivery = Delivery.objects.create(id="msg_1", project_id="default", data={"u": NAME}, created_at=timezone.now())
    rows = [Project.objects.get(), *Budget.objects.all(), Entry.objects.last(), CapChange.objects.last(), delivery]
    lists = [f"/admin/billing/{row._meta.model_name}/" for row in rows]
    client = staff("analyst")
    for url in (
        *lists,
        *(f"{url}{row.pk}/change/" for url, row in zip(lists, rows, strict=True)),
        PAUSED,
        REPRICE,
        STATEMENTS,
    ):
        reply = client.get(url)
        assert reply.status_code == 200, url
        assert not [each for each in ("whsec_", "a-private-path", "<b>x") if each in reply.text], url


def test_an_analyst_changes_nothing_and_finance_no_project(staff, waiting):
    cap = Budget.objects.first().pk
    for_operators = ["/admin/billing/project/add/", "/admin/billing/project/default/change/", SECRET]
    for_finance = [
        PAUSED,
        REPRICE,
        "/admin/billing/budget/add/",
        f"/admin/billing/budget/{cap}/change/",
        f"/admin/billing/budget/{cap}/delete/",
    ]
    for role, urls in (("analyst", for_operators + for_finance), ("finance", for_operators)):
        client = staff(role)
        assert {client.post(url, {"project": "default", "cancel": waiting.id}).status_code for url in urls} == {403}


def test_the_ledger_is_read_only_for_all_and_is_never_counted(staff, waiting):
    client, entry = staff("operator"), Entry.objects.last()
    assert {client.post(f"/admin/billing/entry/{entry.pk}/{verb}/").status_code for verb in ("change", "delete")} == {
        403
    }
    with CaptureQueriesContext(connection) as queries:
        reply = client.get("/admin/billing/entry/", {"q": NAME, "project": "default"})
    assert [each.kind for each in reply.context["entries"]] == ["charge", "hold"]
    assert not [each for each in queries if "billing_entry" in each["sql"] and "COUNT(" in each["sql"]]


def test_an_operator_reveals_and_rotates_the_secret_and_history_never_has_it(staff, waiting):
    client, old = staff("operator"), Project.objects.get().webhook_secret
    assert old not in client.get("/admin/billing/project/default/change/").text
    assert old in client.post(SECRET, {"project": "default"}).text
    client.post(SECRET, {"project": "default", "rotate": ""})
    assert Project.objects.get().webhook_secret != old
    assert LogEntry.objects.count() == 2
    assert "whsec_" not in str(list(LogEntry.objects.values()))


def test_a_project_is_checked_as_the_api_checks_it(staff, world):
    client, form = staff("operator"), {"id": "web", "required_tags": "eu, zdr", "on_expiry": "release"}
    assert "http or https" in client.post("/admin/billing/project/add/", form | {"webhook_url": "ftp://x"}).text
    client.post("/admin/billing/project/add/", form)
    assert Project.objects.get(id="web").required_tags == ["eu", "zdr"]
    assert ask(project="web").decision.code == "model_does_not_fit"


def test_finance_adds_changes_and_deletes_a_budget_and_each_is_logged(staff, world):
    client = staff("finance")
    form = {"project": "default", "name": "team", "cap_usd": "2.5", "period": "day", "timezone": "Asia/Tokyo"}
    assert "9 decimals" in client.post("/admin/billing/budget/add/", form | {"cap_usd": "0.0000000001"}).text
    client.post("/admin/billing/budget/add/", form)
    assert "already exists" in client.post("/admin/billing/budget/add/", form | {"cap_usd": "9"}).text
    url = f"/admin/billing/budget/{Budget.objects.get().pk}"
    seen = client.get(f"{url}/change/").context["form"].initial["seen"]
    client.post(f"{url}/change/", form | {"cap_usd": "4", "seen": seen})
    client.post(f"{url}/delete/", {"post": "yes"})
    logged = CapChange.objects.filter(author=client.user.username).order_by("id").values_list("old_cap", "new_cap")
    assert list(logged) == [(None, 25 * 10**8), (25 * 10**8, 4 * 10**9), (4 * 10**9, None)]


def test_finance_raises_the_cap_by_the_amount_needed_once(staff, waiting):
    client = staff("finance")
    assert "$1.00 short" in client.get(PAUSED).text
    for _ in range(2):
        client.post(PAUSED, {"raise": waiting.id})
    assert (statuses(waiting), usd(Budget.objects.get(name="cap").cap)) == (["run"], 4)


def test_finance_frees_all_paused_work_at_once_and_no_threshold_is_told_again(staff, waiting):
    more = [ask(3, timezone.now(), user_id="ann") for _ in range(3)]
    thresholds.announce_crossings(timezone.now())
    client = staff("finance")
    for _ in range(2):
        client.post(PAUSED, {"raise_all": "default"})
    turn(timezone.now())
    assert (statuses(waiting, *more), usd(Budget.objects.get(name="cap").cap)) == (["run"] * 4, 13)
    thresholds.announce_crossings(timezone.now())
    client.post(PAUSED, {"raise": ask(1, timezone.now(), user_id="ann").id})
    thresholds.announce_crossings(timezone.now())
    assert sorted(each.data["percent"] for each in Delivery.objects.filter(event="budget.threshold")) == [50, 80, 100]


def test_the_queue_cancels_paused_work_but_not_what_has_resumed_meanwhile(staff, waiting):
    client, large = staff("finance"), ask(20, timezone.now(), user_id="ann")
    budget(4, period="month")
    turn(timezone.now())
    for each in (waiting, large):
        client.post(PAUSED, {"cancel": each.id})
    assert statuses(waiting, large) == ["run", "cancelled"]


def test_finance_previews_and_books_a_repricing(staff, waiting):
    client = staff("finance")
    assert client.get(REPRICE, {"item": "dollar"}).context["form"].initial["price_input"] == "1000"
    assert "both input and output" in preview(client, price_output="").text
    assert "is very low" in preview(client, price_input="0.000003").text
    previewed = preview(client).context["previewed"]
    for form in ({"previewed": previewed, "reason": " "}, {"previewed": "forged", "reason": "Typo"}):
        client.post(REPRICE, form)
    assert not Repricing.objects.exists()
    for _ in range(2):
        client.post(REPRICE, {"previewed": previewed, "reason": "Typo"})
    assert [(usd(each.cost), each.author) for each in Repricing.objects.all()] == [(-1.2, client.user.username)]


def test_a_statement_is_safe_in_a_spreadsheet_and_its_negative_amounts_stay_numbers(staff, waiting):
    client = staff("finance")
    client.post(REPRICE, {"previewed": preview(client).context["previewed"], "reason": "Typo"})
    text = b"".join(client.get(STATEMENTS, {"csv": "user"}).streaming_content).decode("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(text))
    month = f"{timezone.now():%Y-%m}"
    assert list(row.values())[:11] == [month, "default", f"'{NAME}", "1", "0", "2000", "0", "0.8", "-1.2", "4", "0"]
    assert client.get(STATEMENTS, {"csv": "user", "month": "9999-12"}).context["form"].errors
