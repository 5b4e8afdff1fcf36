from datetime import timedelta

import pytest
from django.utils import timezone

from routingplane.workbench.models import Replay
from routingplane.workbench.replay import runs
from rules import workflow
from tests.routingplane.workbench.scenery import go_live, send
from tests.rules.policies import ITEMS, document, item, rule

pytestmark = pytest.mark.django_db
CANDIDATE = document(rule("everyone", "flash"))


@pytest.fixture(autouse=True)
def some_traffic(db):
    go_live(rule("everyone", "haiku"))
    send(), send()


def test_a_long_run_is_deferred_and_its_page_shows_progress_and_then_the_result(staff, monkeypatch):
    deferred, client = [], staff("analyst")
    monkeypatch.setattr(runs, "AT_ONCE", 1)
    monkeypatch.setattr(runs, "defer", lambda *call: deferred.append(call))
    url = runs.start(CANDIDATE, "ann", "A try")
    assert "Starting to replay 2 requests" in client.get(url).text

    Replay.objects.update(done=1, touched_at=timezone.now() - timedelta(minutes=5))
    part = client.get(url, headers={"HX-Request": "true"}).text
    assert "Replayed 1 of 2" in part
    assert "Check that a worker is running" in part

    ((function, number),) = deferred
    send()
    function(number)
    assert "100.0% of 2 replayed" in client.get(url).text


def test_a_run_that_fails_says_so(staff, monkeypatch):
    monkeypatch.setattr(runs, "replay", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        runs.start(CANDIDATE, "ann", "A try")
    assert "This replay failed" in staff("operator").get(f"/admin/replays/{Replay.objects.get().pk}/").text


def test_a_run_is_reused_until_the_traffic_or_the_live_policy_moves():
    first = runs.start(CANDIDATE, "ann", "A try")
    assert runs.start(CANDIDATE, "ann", "A try") == first
    send()
    second = runs.start(CANDIDATE, "ann", "A try")
    go_live(rule("everyone", "sonnet"))
    assert len({first, second, runs.start(CANDIDATE, "ann", "A try")}) == 3


def test_old_and_surplus_runs_are_pruned(monkeypatch):
    monkeypatch.setattr(runs, "KEPT_RUNS", 2)
    for title in "abc":
        runs.start(CANDIDATE, "ann", title)
    assert sorted(Replay.objects.values_list("title", flat=True)) == ["b", "c"]
    runs.prune(timezone.now() + timedelta(8))
    assert not Replay.objects.exists()


@pytest.mark.parametrize(("role", "status"), [("operator", 302), ("analyst", 403), ("finance", 403)])
def test_only_an_operator_may_ask_for_a_larger_run(staff, role, status):
    url = runs.start(CANDIDATE, "ann", "A try")
    assert staff(role).post(url, {"days": 30, "limit": 100_000}).status_code == status
    assert Replay.objects.filter(limit=100_000).exists() == (role == "operator")


def test_models_are_shown_by_name(staff):
    candidate = document(rule("everyone", "pi-1"), items=[{"id": "pi-1", "provider": "p", "name": "Newcomer"}])
    text = staff("analyst").get(runs.start(candidate, "ann", "A try")).text
    assert 'Newcomer <small class="rp-muted">pi-1</small>' in text
    assert "Haiku → Newcomer" in text


def test_a_preview_says_when_it_includes_other_changes_in_the_draft(staff):
    def title():
        form = {"name": "New", "priority": 9, "kind": "model", "model": "flash"}
        return staff("operator").post("/admin/preview-rule/", form, follow=True).context["title"]

    workflow.configure(enabled=True, second_person=False)
    assert title() == 'Impact of the unsaved rule "New"'
    go_live(rule("everyone", "sonnet"))
    assert title() == 'Impact of the unsaved rule "New", with the rest of the draft'


def test_run_again_replays_afresh_though_nothing_has_moved(staff):
    first = runs.start(CANDIDATE, "ann", "A try")
    assert staff("operator").post(first, {"days": 7, "limit": 10_000}).url != first
    assert Replay.objects.exclude(impact="").count() == 2


def test_a_move_to_a_model_with_no_price_is_not_shown_as_no_change(staff):
    candidate = document(rule("everyone", "new"), items=[*ITEMS, item("new", None)])
    page = staff("analyst").get(runs.start(candidate, "ann", "A try")).text
    assert "<strong>Unknown</strong>" in page
    assert "without 2 unpriced" in page
