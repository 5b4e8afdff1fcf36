import html

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from routingplane.workbench import decision_path
from routingplane.workbench.playground.forms import values_of
from routingplane.workbench.replay import runs
from rules import draft
from tests.routingplane.workbench.scenery import cap, go_live, send
from tests.rules.admin.pages import live_entry, said, submit
from tests.rules.policies import document, item, rule

pytestmark = [pytest.mark.django_db, pytest.mark.one_database]
URL = "/admin/playground/"
RULES = (
    rule("long", "sonnet", 9, minInputTokens=50_000, users=["ann"]),
    rule("sql", "flash", 8, promptRegex="^select\nfrom"),
    rule("trial", "sonnet", 7, inAutoModelTrial=True),
    rule("everyone", "haiku"),
)


@pytest.fixture
def analyst(staff):
    go_live(*RULES)
    return staff("analyst")


def ask(client, url=URL, **fields):
    return client.post(url, {"model": "auto", "scene": "chat", "project": "default", **fields})


def chosen(response):
    return response.context["tried"].path.chosen.id


def test_it_shows_each_condition_each_dropped_model_and_the_prices(analyst):
    found = ask(analyst, user_id="ann", input_tokens=20_000, max_output_tokens=1000).context["tried"].path
    assert [(step.name, step.verdict) for step in found.rules] == [
        ("long", "No match"),
        ("sql", "No match"),
        ("trial", "Applied"),
    ]
    assert [(each.words, each.holds, each.found) for each in found.rules[0].clauses] == [
        ("user is ann", True, ""),
        ("at least 50,000 input tokens", False, "it has 20,000"),
    ]
    assert [(model.id, why) for model, why in found.dropped] == [
        ("haiku", "holds 10,000 tokens, and the request needs 21,000")
    ]
    assert [(each.model.id, each.estimate, each.role) for each in found.offers[:2]] == [
        ("flash", "$0.0480", ""),
        ("sonnet", "$0.0750", "Chosen"),
    ]
    assert found.not_reached == 1


def test_it_writes_nothing_even_under_a_budget(analyst):
    cap("team", 1)
    with CaptureQueriesContext(connection) as queries:
        response = ask(analyst, project="team", user_id="ann", prompt="select\r\nfrom")
    assert chosen(response) == "flash"
    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}
    assert "no-store" in response["Cache-Control"]


def test_a_budget_with_no_room_is_named(analyst):
    cap("team", "0.001")
    page = html.unescape(ask(analyst, project="team").text)
    assert 'haiku needs $0.005, but budget "grant" has $0.001 left' in page
    assert "No room" in page


def test_a_prompt_in_the_address_is_not_read(analyst):
    response = analyst.get(URL, {"model": "auto", "scene": "chat", "project": "default", "prompt": "a secret"})
    assert response.context["tried"] is None
    assert "a secret" not in response.text


def test_the_trial_can_be_switched_either_way(analyst):
    assert chosen(ask(analyst, trial="in")) == "sonnet"
    assert chosen(ask(analyst, user_id="new", trial="out")) == "haiku"


def test_the_draft_can_be_tried_before_it_is_live(analyst):
    draft.write(document(rule("everyone", "flash")))
    assert (chosen(ask(analyst, policy="live")), chosen(ask(analyst, policy="draft"))) == ("haiku", "flash")


def test_a_past_decision_keeps_its_facts_until_it_is_edited(analyst):
    past = send(prompt="select\nfrom", metadata={"a": "1", "b": "2"}, toolsets=["x", "y"], needs={"vision": True})
    url, values = f"{URL}?decision={past.id}", {k: v for k, v in values_of(past.request).items() if v is not None}
    assert chosen(analyst.get(url)) == chosen(analyst.post(url, values)) == "flash"
    assert chosen(analyst.post(url, values | {"user_id": "new"})) == "sonnet"


def test_a_past_decision_opens_as_it_was_decided_whatever_is_live_now(analyst):
    url = f"{URL}?decision={(past := send()).id}"
    go_live(rule("everyone", "flash"))
    values = {name: value for name, value in values_of(past.request).items() if value is not None}
    assert chosen(analyst.get(url)) == "haiku"
    assert chosen(analyst.post(url, values | {"policy": "live"})) == "flash"
    assert chosen(analyst.post(url, values | {"policy": "then", "model": "sonnet"})) == "haiku"


@pytest.mark.parametrize(("typed", "counted"), [(1000, range(1, 50)), (777, [777])])
def test_a_new_prompt_is_counted_afresh_unless_a_count_is_typed_too(analyst, typed, counted):
    url = f"{URL}?decision={send(input_tokens=1000).id}"
    response = ask(analyst, url, policy="live", prompt="A short prompt", input_tokens=typed)
    assert response.context["tried"].path.record.request.input_tokens in counted


def test_a_rule_made_from_a_request_decides_it_and_takes_a_free_id(analyst, staff):
    operator, request = staff("operator"), {"user_id": "ann", "toolsets": "web", "trial": "in"}
    assert "Make a rule" not in analyst.get(URL).text
    saved = submit(operator, ask(operator, policy="rule", **request).url, name="Trial", model="flash")
    assert "Hidden" not in said(saved)
    made = live_entry("rules", "trial-2")
    assert (made["priority"], made["condition"]) == (8, {"users": ["ann"], "toolsetInventoryKeys": ["web"]})
    assert chosen(ask(operator, **request)) == "flash"


def test_a_replays_example_opens_on_the_policy_that_it_tried_and_says_what_is_not_known(analyst):
    past = send(prompt="hello")
    url = runs.start(document(rule("new", "sonnet", 5, promptRegex="hello"), rule("all", "flash")), "ann", "A try")
    number = url.split("/")[-2]
    assert url == reverse("workbench:replay", args=[number])
    response = analyst.get(URL, {"decision": past.id, "replay": number})
    assert chosen(response) == "flash"
    assert "was not tested then" in response.text


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"metadata": "plan"}, '"plan" needs the form key=value'),
        ({"metadata": "\n".join(f"k{n}=v" for n in range(65))}, "limit of 64"),
        ({"toolsets": "x" * 256}, "limit of 255"),
        ({"input_tokens": -1}, "greater than or equal to 0"),
        ({"project": "nowhere"}, "nowhere is not one of"),
        ({"url": f"{URL}?decision=rrt-1"}, 'No decision has the id "rrt-1"'),
    ],
)
def test_bad_input_is_named(analyst, fields, message):
    assert message in html.unescape(ask(analyst, **fields).text)


def test_a_callers_text_stays_text(analyst):
    assert "<i>" not in ask(analyst, model="<i>", prompt="</textarea><i>").text + ask(analyst, user_id="<i>").text


def test_staff_with_no_role_are_refused(staff):
    assert staff().get(URL).status_code == ask(staff()).status_code == 403


def test_a_very_long_path_is_cut_but_keeps_what_was_chosen(monkeypatch):
    monkeypatch.setattr(decision_path, "SHOWN", 2)
    misses = [rule(f"miss-{n}", "m0", 5, users=["bob"]) for n in range(5)]
    go_live(*misses, rule("hit", "m4"), items=[item(f"m{n}", (n + 1, 1)) for n in range(5)])
    found = decision_path.path_of(send())
    assert ([step.name for step in found.rules], found.more_rules) == (["miss-0", "miss-1", "hit"], 3)
    assert ([each.model.id for each in found.offers], found.more_offers) == (["m0", "m1", "m4"], 2)
