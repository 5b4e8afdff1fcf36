import json
from urllib.parse import urlencode

import pytest
from django.http import QueryDict

from routingplane.core.errors import Invalid
from rules import publish
from rules.admin.previewing import document_with
from rules.learning.models import Router
from rules.models import Rule
from tests.rules.admin.pages import ITEMS, act, errors, inputs, live_entry, said, start_review, submit, version

pytestmark = pytest.mark.one_database
ADD, EDIT = "/admin/rules/rule/add/", "/admin/rules/rule/r/change/"
EVERY_FLAT_CONDITION = {
    "toolsetInventoryKeys": ["fal_image"],
    "inAutoModelTrial": True,
    "users": ["Doe, Jane", 'a "b"', "<b>"],
    "projects": ["default"],
    "agents": ["Plan", "CLI"],
    "tasks": ["classify"],
    "tiers": ["lite", "craft"],
    "minInputTokens": 0,
    "maxInputTokens": 9000,
    "promptRegex": " (?i)a,b ",
    "metadata": {"plan": ["pro", "team"], "region": ["eu"]},
    "percent": 12.5,
    "activeFrom": "2027-01-01T09:00:00Z",
    "activeUntil": "2099-01-01T09:00:30Z",
    "budgetUsedAbove": 80,
}
OPTIONS = {"fallbacks": ["sonnet", "flash"], "sticky": "user", "effort": "none", "summary": "concise"}


@pytest.fixture
def with_rule(set_policy):
    def publish_rule(condition=None, target=None):
        set_policy(items=ITEMS, rules=[{"id": "r", "condition": condition, "target": target or {"model": "haiku"}}])

    return publish_rule


def test_a_weighted_rule_is_built_without_json_and_is_one_version(operator, api):
    before = version()
    reply = submit(
        operator,
        ADD,
        name="Trial images",
        when_inAutoModelTrial="on",
        when_toolsetInventoryKeys="fal_image, fal_video,",
        unless_users="vip",
        kind="weights",
        weights__model=["haiku", "flash", ""],
        weights__weight=["70", "0", ""],
        note="Cheaper trials",
    )
    assert live_entry("rules", "trial-images") == {
        "id": "trial-images",
        "name": "Trial images",
        "condition": {
            "toolsetInventoryKeys": ["fal_image", "fal_video"],
            "inAutoModelTrial": True,
            "not": {"users": ["vip"]},
        },
        "target": {"weights": [{"model": "haiku", "weight": 70}, {"model": "flash", "weight": 0}]},
    }
    assert version() == before + 1
    assert f'Added rule "Trial images": live as version {before + 1}.' in said(reply)
    newest = publish.newest()
    assert (newest.author, newest.note) == (operator.user.username, 'Cheaper trials (Added rule "Trial images")')
    assert api.route(model="auto", user_id="u", toolsets=["fal_video"])["selected"]["item"] == "haiku"


@pytest.mark.parametrize(
    "condition",
    [
        EVERY_FLAT_CONDITION,
        {"not": EVERY_FLAT_CONDITION},
        {"percent": 0},
        {"percent": 10.0},
    ],
)
def test_flat_conditions_and_their_negation_need_no_json(operator, with_rule, condition):
    with_rule(condition)
    before = version()
    assert inputs(operator.get(EDIT))["nested"][0].strip() == ""
    assert submit(operator, EDIT).status_code == 302
    assert version() == before


@pytest.mark.parametrize(
    "condition",
    [
        {"agents": ["a"], "anyOf": [{"users": ["é"]}, {"not": {"anyOf": [{"tasks": ["t"]}, {}]}}]},
        {"not": {"users": ["u"], "not": {"percent": 5}}},
        {"not": {}},
        {"anyOf": []},
        {"users": []},
        {"users": [" padded "], "agents": ["two\nlines"], "promptRegex": "a\nb"},
        {"metadata": {"plan": []}},
        {"metadata": {"plan": ["", "pro"]}},
        {"activeFrom": "2027-01-01T09:00:00.250000Z"},
    ],
)
def test_what_no_field_can_hold_survives_a_save(operator, with_rule, condition):
    with_rule(condition)
    submit(operator, EDIT, priority="7")
    assert live_entry("rules", "r")["priority"] == 7
    assert live_entry("rules", "r")["condition"] == condition


@pytest.mark.parametrize(
    "target",
    [
        {"model": "haiku", "allowReasoning": True, "escalate": True, **OPTIONS},
        {"models": ["sonnet", "haiku"]},
        {"weights": [{"model": "haiku", "weight": 0.5}, {"model": "flash", "weight": 3}]},
        {"tier": "auto"},
        {"cheapest": True},
        {"cheapest": ["haiku", "flash"]},
        {"fastest": True},
        {"fastest": ["sonnet"]},
        {"learned": {"router": "hard@1", "weak": "haiku", "strong": "sonnet", "strongShare": 0.07}},
        {"learned": {"router": "hard@1", "weak": "haiku", "strong": "sonnet", "strongShare": 0.0}},
    ],
)
def test_every_kind_of_target_comes_from_a_link_and_survives_a_save(operator, target):
    Router.objects.create(name="hard", version=1, artifact={}, report={})
    # In review mode nothing loads the router, which is only a name here.
    start_review()
    submit(operator, f"{ADD}?{urlencode({'id': 'r', 'scene': 'agent', 'target': json.dumps(target)})}")
    assert (Rule.objects.get().scene, Rule.objects.get().target) == ("agent", target)
    submit(operator, EDIT, shadow="on")
    assert (Rule.objects.get().shadow, Rule.objects.get().target) == (True, target)


def test_a_broken_link_gives_an_empty_form_and_says_why(operator):
    assert "rule could not be read" in operator.get(ADD, {"target": '{"modle": 1}'}).text


@pytest.mark.parametrize(
    ("typed", "field", "words"),
    [
        ({"name": ""}, "name", "Give the rule a name"),
        ({"model": ""}, "model", "required"),
        ({"model": "gone"}, "__all__", 'No item has the id or model "gone"'),
        ({"model": "auto"}, "__all__", "A real model is needed"),
        ({"priority": str(10**12)}, "priority", "<"),
        ({"when_promptRegex": "(?=a)"}, "when_promptRegex", "not a valid RE2"),
        ({"when_percent": "101"}, "when_percent", "100"),
        ({"when_percent": "nan"}, "when_percent", "number"),
        ({"when_users": '"open'}, "when_users", "double quote"),
        ({"when_users": "a\0"}, "when_users", "Null characters"),
        ({"when_activeFrom": "0001-01-01T00:00+05:00"}, "when_activeFrom", "valid date"),
        ({"nested": "[1]"}, "nested", "JSON object"),
        ({"nested": "[" * 100_000}, "nested", "JSON"),
        ({"nested": '{"anyof": []}'}, "nested", "Unknown field"),
        ({"nested": '{"not": {}}', "unless_users": "u"}, "nested", "both here and"),
        ({"kind": "weights", "weights__model": "haiku", "weights__weight": "-1"}, "weights", "Row 1, Weight"),
        ({"kind": "weights", "weights__model": "haiku", "weights__weight": "0"}, "weights", "above zero"),
        ({"kind": "models"}, "models", "at least one"),
    ],
)
def test_a_refusal_is_a_form_error_and_nothing_is_saved(operator, typed, field, words):
    before = version()
    found = errors(submit(operator, ADD, **{"name": "New", "model": "haiku"} | typed))
    assert words in found[field].replace("less than", "<")
    assert (version(), Rule.objects.count()) == (before, 0)


def test_what_was_typed_under_another_kind_of_target_is_ignored(operator):
    submit(operator, ADD, id="r", kind="tier", tier="lite", model="haiku", weights__weight="oops")
    assert live_entry("rules", "r")["target"] == {"tier": "lite"}


def test_adding_never_replaces_a_rule_of_the_same_id_or_name(operator, with_rule):
    with_rule()
    assert "already exists" in errors(submit(operator, ADD, id="r", model="flash"))["id"]
    submit(operator, ADD, name="R", model="flash")
    assert {rule.id: rule.target["model"] for rule in Rule.objects.all()} == {"r": "haiku", "r-2": "flash"}


def test_the_second_of_two_editors_gets_a_conflict_and_may_then_insist(operator, staff, with_rule):
    with_rule()
    opened = operator.get(EDIT)
    submit(staff("operator"), EDIT, priority="9")
    refused = submit(operator, EDIT, opened, model="flash")
    assert "Someone else changed this rule" in errors(refused)["__all__"]
    assert "Priority" in errors(refused)["__all__"]
    assert (Rule.objects.get().priority, Rule.objects.get().target) == (9, {"model": "haiku"})
    submit(operator, EDIT, refused)
    assert (Rule.objects.get().priority, Rule.objects.get().target) == (0, {"model": "flash"})


def test_saving_a_rule_that_was_deleted_meanwhile_does_not_bring_it_back(operator, with_rule, set_policy):
    with_rule()
    opened = operator.get(EDIT)
    set_policy(items=ITEMS)
    assert 'There is no rule "r"' in said(submit(operator, EDIT, opened))
    assert not Rule.objects.exists()


def test_in_review_mode_a_save_goes_to_the_draft(operator):
    start_review()
    before = version()
    assert "saved to the draft" in said(submit(operator, ADD, id="r", model="haiku"))
    assert (version(), Rule.objects.count()) == (before, 1)
    assert "not live yet" in operator.get("/admin/rules/rule/").text


def test_a_save_warns_of_what_lint_finds(operator, with_rule):
    with_rule()
    assert 'Hidden by "r"' in said(submit(operator, ADD, id="late", priority="-1", model="flash"))


def test_a_row_broken_by_plain_sql_is_listed_and_can_be_mended(operator, with_rule):
    with_rule()
    Rule.objects.update(target={"nonsense": 1})
    assert "not a valid rule" in operator.get("/admin/rules/rule/").text
    submit(operator, EDIT, model="flash")
    assert live_entry("rules", "r")["target"] == {"model": "flash"}


def test_an_unsaved_form_becomes_a_document_and_words_with_nothing_written(operator, with_rule):
    with_rule()
    data = inputs(operator.get(EDIT)) | {"model": ["flash"], "when_agents": ["Plan"]}
    document = document_with(QueryDict(urlencode(data, doseq=True)))
    assert [(rule.id, rule.target.model) for rule in document.rules] == [("r", "flash")]
    assert operator.post("/admin/rules/rule/words/", data).json() == {"words": "agent is Plan → Flash"}
    assert Rule.objects.get().target == {"model": "haiku"}
    with pytest.raises(Invalid, match="Model: This is required"):
        document_with(QueryDict(urlencode(data | {"model": [""]}, doseq=True)))


def test_a_save_warns_of_the_rules_that_it_hides_but_not_of_old_findings(operator, set_policy):
    rules = [{"id": f"r{n}", "condition": {"users": [str(n)]}, "target": {"model": "haiku"}} for n in range(5)]
    set_policy(items=ITEMS, rules=rules)
    warned = said(submit(operator, ADD, id="all", priority="9", model="flash"))
    assert 'Rule r0: Hidden by "all"' in warned
    assert "And 2 more" in warned
    operator.get("/admin/rules/rule/")
    assert "Hidden" not in said(submit(operator, ADD, id="first", priority="10", model="flash", shadow="on"))


def test_disabling_a_model_warns_of_the_rule_that_names_it(operator, with_rule):
    with_rule()
    assert "Rule r: Haiku is disabled" in said(act(operator, "/admin/catalog/item/", "disable", "haiku", post="yes"))


def test_in_review_mode_no_reason_is_asked_for_since_a_draft_keeps_none(operator):
    assert "note" in inputs(operator.get(ADD))
    start_review()
    assert "note" not in inputs(operator.get(ADD)) | inputs(operator.get("/admin/catalog/virtualmodel/auto/change/"))


def test_a_rule_that_changed_after_delete_was_chosen_is_kept(operator, with_rule):
    with_rule()
    url = "/admin/rules/rule/r/delete/"
    seen = operator.get(url).context["seen"]
    with_rule(target={"model": "flash"})
    assert "Someone else changed" in said(operator.post(url, {"post": "yes", "seen": seen}))
    operator.post(url, {"post": "yes", "seen": operator.get(url).context["seen"]})
    assert not Rule.objects.exists()


def test_a_form_that_is_sent_twice_makes_one_rule_unless_a_second_is_confirmed(operator):
    url, typed = "/admin/rules/rule/add/", {"name": "Once", "model": "flash"}
    assert submit(operator, url, **typed).status_code == 302
    again = submit(operator, url, **typed)
    assert "exists already" in again.text
    assert (bool(live_entry("rules", "once")), live_entry("rules", "once-2")) == (True, None)
    submit(operator, url, confirm=again.context["form"].confirmation(), **typed)
    assert live_entry("rules", "once-2")
