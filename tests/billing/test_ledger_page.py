import csv
import io
import re

import pytest

from billing.admin import ledger, ledger_filters
from billing.models import Delivery, Entry
from billing.spend import rollup
from tests.billing.world import DAY, NOW, ask, budget, grant, project, settle, spend, usd

LEDGER = "/admin/billing/entry/"


@pytest.fixture
def analyst(staff, world):
    """The first call is reported a day late, and still counts on the day of its hold."""
    project("other"), budget(100), grant(5, "=ann")
    settle(ask(1, user_id="=ann", metadata={"team": "ads"}), 1, NOW + DAY)
    rollup.fold()
    spend(2, NOW + DAY), spend(4, NOW + DAY, project="other")
    return staff("analyst")


@pytest.mark.parametrize(
    ("query", "entries", "cost"),
    [
        ({}, 6, 7),
        ({"until": "2031-03-12"}, 3, 1),
        ({"since": "2031-03-13", "until": "9999-12-31"}, 3, 6),
        ({"since": "2031-03-13", "project": "other"}, 1, 4),
        ({"kind": "charge", "project": "default"}, 2, 3),
        ({"q": "=ann"}, 3, 1),
        ({"q": "nobody at all"}, 0, 0),
    ],
)
def test_the_list_its_total_and_its_file_follow_the_filters(analyst, monkeypatch, query, entries, cost):
    monkeypatch.setattr(ledger_filters, "_BATCH", 2)
    page = analyst.get(LEDGER, query).context
    assert (len(page["entries"]), usd(page["totals"]["cost_sum"])) == (entries, cost)
    text = b"".join(analyst.get(LEDGER, query | {"export": "csv"}).streaming_content).decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert (len(rows), sum(float(row["cost_usd"]) for row in rows)) == (entries, cost)
    assert {row["user_id"] for row in rows} <= {"", "'=ann"}


def test_it_is_searched_by_the_short_id_that_it_shows(analyst):
    shown, newest = re.search("<code>(…[^<]+)</code>", analyst.get(LEDGER).text)[1], Entry.objects.latest("id")
    for typed in (shown, shown[1:], newest.decision_id):
        assert analyst.get(LEDGER, {"q": typed}).context["entries"] == [newest]


def test_later_pages_keep_the_total_and_every_entry_opens(analyst, monkeypatch):
    monkeypatch.setattr(ledger, "PAGE", 4)
    first = analyst.get(LEDGER).context
    second = analyst.get(LEDGER, {"before": first["older"]}).context
    assert first["entries"] + second["entries"] == list(Entry.objects.order_by("-id"))
    assert (second["older"], second["totals"]) == (None, first["totals"])
    assert {analyst.get(f"{LEDGER}{each.pk}/change/").status_code for each in Entry.objects.all()} == {200}


@pytest.mark.parametrize("query", [{"since": "2031-03-13", "until": "2031-03-12"}, {"q": "x" * 256}, {"before": "x"}])
def test_a_bad_filter_is_explained_and_exports_nothing(analyst, query):
    page = analyst.get(LEDGER, query | {"export": "csv"})
    assert ("errorlist" in page.text, "entries" in page.context) == (True, False)


def test_deliveries_are_filtered_by_event_and_state_and_found_by_their_user(staff):
    for id, event, more in (
        ("sent", "wallet.low", {"delivered_at": NOW}),
        ("due", "wallet.low", {"next_attempt_at": NOW}),
        ("lost", "decision.paused", {}),
    ):
        data = {"user_id": f"user-{id}"}
        Delivery.objects.create(id=id, project_id="default", event=event, data=data, created_at=NOW, **more)
    client = staff("analyst")

    def listed(**query):
        return sorted(each.id for each in client.get("/admin/billing/delivery/", query).context["cl"].result_list)

    assert [listed(state=state) for state in ("delivered", "waiting", "given_up")] == [["sent"], ["due"], ["lost"]]
    assert (listed(event="wallet.low"), listed(q="user-lost")) == (["due", "sent"], ["lost"])
