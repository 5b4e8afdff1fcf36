import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from rules import publish, snapshot
from rules.models import Rule
from tests.rules.admin.pages import ITEMS, act, inputs, live, said, submit, version

pytestmark = pytest.mark.one_database
LIST = "/admin/rules/rule/"
SPLIT = {"weights": [{"model": "haiku", "weight": 7}, {"model": "flash", "weight": 3}]}


def rule(key, **more):
    return {"id": key, "condition": {"users": [key]}, "target": {"model": "haiku"}, **more}


@pytest.fixture
def three(operator, set_policy):
    set_policy(items=ITEMS, rules=[rule("a"), rule("b"), rule("c")])


def test_a_scene_lists_its_rules_in_the_order_the_engine_tries_them(operator, set_policy):
    rules = [rule("a"), rule("B"), rule("_c", scene="agent"), rule("z", priority=5), rule("chat", scene="chat")]
    set_policy(items=ITEMS, rules=[*rules, rule("off", priority=9, enabled=False)])
    listed = operator.get(LIST, {"scene": "agent"}).context["cl"].result_list
    assert [each.id for each in listed] == [each.rule.id for each in snapshot.live.fresh().rulebooks["agent"].rules]
    assert [(each.id, each.turn) for each in listed] == [("off", None), ("z", 1), ("B", 2), ("_c", 3), ("a", 4)]


def test_rules_are_in_words_with_their_findings_and_names_stay_text(operator, set_policy):
    first = rule("a", name="<i>x", condition={"inAutoModelTrial": True, "users": ["<u>"]}, target=SPLIT)
    set_policy(items=ITEMS, rules=[first, rule("never", condition={"percent": 0})])
    text = operator.get(LIST).text
    assert "in trial and user is &lt;u&gt; →" in text
    assert "Haiku 70%, Flash 30%" in text
    assert "It can never match" in text
    assert "<i>x" not in text
    assert [each.id for each in operator.get(LIST, {"warnings": "yes"}).context["cl"].result_list] == ["never"]


def test_the_list_makes_no_more_queries_for_more_rules(operator, set_policy):
    counts = []
    for size in (2, 90):
        set_policy(items=ITEMS, rules=[rule(f"r{number}") for number in range(size)])
        operator.get(LIST)
        with CaptureQueriesContext(connection) as queries:
            operator.get(LIST)
        counts.append(sum("rules_rule" in each["sql"] or "catalog_" in each["sql"] for each in queries))
    assert counts[0] == counts[1]


@pytest.mark.parametrize(
    ("action", "column", "value"), [("disable", "enabled", False), ("make_shadow", "shadow", True)]
)
def test_a_bulk_action_is_one_version(operator, three, action, column, value):
    before = version()
    assert f"live as version {before + 1}" in said(act(operator, LIST, action, "a", "b"))
    assert [each.get(column) for each in live()["rules"]] == [value, value, None]
    assert 'rules "a" and "b"' in publish.newest().note
    act(operator, LIST, {"disable": "enable", "make_shadow": "stop_shadow"}[action], "a", "b")
    assert [each.get(column) for each in live()["rules"]] == [None] * 3


def test_deleting_asks_first_and_is_one_version(operator, three):
    before = version()
    assert "Yes, delete" in act(operator, LIST, "delete_selected", "a", "b").text
    assert version() == before
    act(operator, LIST, "delete_selected", "a", "b", post="yes")
    assert (version(), [each["id"] for each in live()["rules"]]) == (before + 1, ["c"])
    operator.post(f"{LIST}c/delete/", {"post": "yes"})
    assert (version(), publish.newest().note) == (before + 2, 'Deleted rule "c"')


def reorder(client, page, **priorities):
    typed = {f"to.{key}": value for key, value in priorities.items()}
    return client.post(LIST, inputs(page, "positions") | typed | {"_positions": ""})


def test_priorities_edited_in_the_list_are_one_version_and_spare_other_rows(operator, staff, three):
    opened = operator.get(LIST)
    submit(staff("operator"), f"{LIST}a/change/", priority="1")
    before = version()
    reorder(operator, opened, b="5", c="9")
    assert version() == before + 1
    assert [(each["id"], each["priority"]) for each in live()["rules"]] == [("c", 9), ("b", 5), ("a", 1)]


def test_a_list_edit_that_conflicts_or_is_invalid_changes_nothing(operator, staff, three):
    opened = operator.get(LIST)
    submit(staff("operator"), f"{LIST}c/change/", priority="1")
    assert 'Someone else changed "c"' in said(reorder(operator, opened, a="5", c="9"))
    assert "Enter a whole number" in said(reorder(operator, opened, a="5", b="high"))
    assert dict(Rule.objects.values_list("id", "priority")) == {"a": 0, "b": 0, "c": 1}


def test_an_id_with_awkward_characters_can_be_opened_and_deleted(operator, set_policy):
    set_policy(items=ITEMS, rules=[rule("a/b_2F?#")])
    url = f"{LIST}a_2Fb_5F2F_3F_23/"
    assert f"{url}change/" in operator.get(LIST).text
    submit(operator, f"{url}change/", priority="3")
    assert Rule.objects.get().priority == 3
    operator.post(f"{url}delete/", {"post": "yes"})
    assert not Rule.objects.exists()
