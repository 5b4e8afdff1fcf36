from datetime import timedelta

import pytest
from django.contrib.auth.models import User

from routingplane.audit.models import Refused, Result
from routingplane.audit.record import Call
from routingplane.workbench.decisions import list_page
from tests.routingplane.audit.traffic import ITEMS, NOON, ask, catch_up, settle

TABLE = "/admin/audit/result/"
RULE = {"id": "tools", "name": "Tools", "condition": {"toolsetInventoryKeys": ["fal"]}, "target": {"model": "c"}}


@pytest.fixture
def analyst(staff, set_policy):
    set_policy(items=ITEMS, rules=[RULE])
    return staff("analyst")


def listed(reply):
    return [each["row"].id for each in reply.context["rows"]]


@pytest.mark.parametrize(
    "query",
    [
        {"since": "2026-03-10T12:00", "until": "2026-03-10T12:01"},
        *({name: value} for name, value in {"project": "p", "user_id": "ann", "scene": "agent"}.items()),
        *({name: value} for name, value in {"agent": "CLI", "strategy": "rule_based", "rule": "tools"}.items()),
        *({name: value} for name, value in {"item": "c", "status": "settled", "policy_version": 3}.items()),
        {"q": " ann "},
        {"q": "act-1"},
    ],
    ids=str,
)
def test_each_filter_finds_the_one_decision(analyst, api, set_policy, query):
    ask(NOON - timedelta(seconds=1), user_id="anna"), ask(NOON + timedelta(minutes=1))
    set_policy(items=ITEMS, rules=[RULE | {"priority": 1}])
    api.put("/v1/projects/p", {})
    asked = {"project": "p", "user_id": "ann", "scene": "agent", "agent": "CLI", "action_result_id": "act-1"}
    wanted = settle(ask(model="auto", toolsets=["fal"], **asked))
    catch_up()
    assert listed(analyst.get(TABLE, query)) == [wanted.id]


def test_search_finds_an_id_and_a_rejected_action_and_lists_each_once(analyst):
    rejected = ask(model="nonesuch", action_result_id="same")
    both = ask(NOON + timedelta(1), action_result_id="same", user_id="same")
    assert listed(analyst.get(TABLE, {"q": "same"})) == [both.id, rejected.id]
    assert listed(analyst.get(TABLE, {"q": rejected.id})) == [rejected.id]


def test_paging_goes_both_ways_without_a_count_or_an_offset(analyst, monkeypatch, django_assert_max_num_queries):
    monkeypatch.setattr(list_page, "PAGE", 2)
    ids = sorted((ask().id for _ in range(5)), reverse=True)
    with django_assert_max_num_queries(16) as queries:
        first = analyst.get(TABLE)
    second = analyst.get(TABLE, {"before": first.context["older"]})
    last = analyst.get(TABLE, {"before": second.context["older"]})
    assert [listed(each) for each in (first, second, last)] == [ids[:2], ids[2:4], ids[4:]]
    assert (first.context["newer"], last.context["older"]) == (None, None)
    assert listed(analyst.get(TABLE, {"after": last.context["newer"]})) == ids[2:4]
    assert not [each for each in queries.captured_queries if "COUNT(" in each["sql"] or "OFFSET" in each["sql"]]


def test_bad_filters_are_explained_and_export_nothing(analyst):
    for query in ({"since": "soon"}, {"q": "a" * 256}, {"policy_version": "9" * 30}, {"status": "x", "export": "csv"}):
        assert b"errorlist" in analyst.get(TABLE, query).content
    assert analyst.get(TABLE, {"before": "nonsense"}).status_code == 400


def test_a_decision_shows_its_tries_its_ledger_lines_and_the_rule_as_it_was(analyst, set_policy):
    record = settle(ask(toolsets=["fal"], user_id="<b>"), attempts=[Call("c", "error", note="it timed out")])
    set_policy(items=ITEMS, rules=[RULE | {"condition": {"toolsetInventoryKeys": ["other"]}}])
    reply = analyst.get(f"{TABLE}{record.id}/")
    page = reply.content.decode()
    assert "fal" in reply.context["rule"]["words"]
    assert [entry.kind for entry, *_ in reply.context["entries"]] == ["attempt", "charge"]
    for expected in ("Changed since", "it timed out", "$0.015", f"playground/?decision={record.id}"):
        assert expected in page
    assert "<b>" not in page
    assert [(entry.kind, unit) for entry, item, unit, words in reply.context["rates"]][-2:] == [
        ("charge", "USD"),
        ("charge", "credits"),
    ]
    assert reply.context["rates"][-2][3].startswith("input ")


def test_a_models_score_is_shown_as_a_models(analyst):
    record = settle(ask())
    catch_up()
    Result.objects.filter(id=record.id).update(judge_score=0.75, judged_by="c")
    page = analyst.get(f"{TABLE}{record.id}/").text
    assert 'A model, c, scored the answer <span class="rp-strong">0.75</span>' in page
    assert "The answer was scored" not in page


def test_a_rejection_opens_and_an_unknown_id_is_explained(analyst):
    assert b"unknown_model" in analyst.get(f"{TABLE}{ask(model='nonesuch').id}/").content
    missing = analyst.get(f"{TABLE}rrt-0/")
    assert (missing.status_code, b"No decision has the id" in missing.content) == (404, True)


def test_the_audit_needs_a_role_and_nobody_can_change_it(analyst, staff):
    record, nobody = ask(), staff()
    Refused.objects.create(id="broken", record=b"<b>\xff", reason="DecodeError")
    for path in (TABLE, f"{TABLE}?export=csv", f"{TABLE}{record.id}/", "/admin/audit/refused/"):
        assert nobody.get(path).status_code == 403
    User.objects.update(is_superuser=True)
    assert analyst.post(f"{TABLE}{record.id}/delete/", {"post": "yes"}).status_code == 404
    assert analyst.post("/admin/audit/refused/broken/delete/", {"post": "yes"}).status_code == 403
    assert b"&lt;b&gt;" in analyst.get("/admin/audit/refused/broken/change/").content
    assert b"/admin/audit/refused/" in analyst.get(TABLE).content
