import pytest

from routingplane.core.errors import Invalid
from rules import publish, snapshot
from rules.catalog import service
from rules.catalog.models import Item, Provider
from rules.models import Rule, Version
from rules.tasks import refresh_policy


@pytest.fixture(autouse=True)
def _one_rule(set_policy):
    items = [{"id": "a", "provider": "acme", "model": "a-1"}, {"id": "b", "provider": "acme"}]
    set_policy(items=items, rules=[{"id": "r", "target": {"model": "a-1"}}])


def test_several_changes_in_one_edit_are_one_version(api):
    before = Version.objects.count()
    with publish.editing("someone", "An upgrade") as edit:
        Item.objects.filter(id="a").update(model="a-2")
        Rule.objects.update(name="Renamed")
    assert (Version.objects.count(), edit.published) == (before + 1, True)
    made = api.route(model="auto")
    assert (made["selected"]["model"], made["rule"]["name"], made["policy_version"]) == ("a-2", "Renamed", edit.version)


def test_an_edit_that_breaks_a_rule_is_undone():
    with pytest.raises(Invalid, match=r"rules\[0\].target.model"), publish.editing("someone"):
        Item.objects.filter(id="a").update(retired=True)
    assert not Item.objects.get(id="a").retired


def test_the_refresh_publishes_rows_changed_by_plain_sql(api):
    Rule.objects.update(target={"model": "b"})
    assert api.route(model="auto")["selected"]["item"] == "a"
    refresh_policy()
    assert api.route(model="auto")["selected"]["item"] == "b"


def test_the_last_good_policy_stays_when_a_refresh_fails(api):
    good = snapshot.live.get().version
    with publish.editing("someone"):
        Rule.objects.update(name="Renamed")
    Version.objects.filter(number=good + 1).update(document="not a policy")
    assert api.route(model="auto")["policy_version"] == good


def test_the_servers_variables_are_recorded_and_outlive_an_edit_from_a_bare_shell(api, monkeypatch):
    monkeypatch.setenv("DEFAULT_MODEL_CHAT", "b")
    publish.adopt_environment()
    monkeypatch.delenv("DEFAULT_MODEL_CHAT")
    with publish.editing("someone"):
        Rule.objects.update(name="Renamed")
    assert publish.newest().environment == {"DEFAULT_MODEL_CHAT": "b"}
    assert api.route()["selected"]["item"] == "b"
    publish.adopt_environment()
    assert api.route()["selected"]["item"] == "b"
    publish.use_own_environment("someone")
    assert api.route()["routed"]


def test_a_new_value_applies_at_a_restart_and_a_node_that_was_left_behind_does_not_undo_it(monkeypatch):
    for value in "aba":
        monkeypatch.setenv("DEFAULT_MODEL_CHAT", value)
        warnings = publish.adopt_environment()
    assert publish.newest().environment == {"DEFAULT_MODEL_CHAT": "b"}
    assert [each.partition(".")[0] for each in warnings] == [
        'DEFAULT_MODEL_CHAT is "a" here, but the live policy has "b"'
    ]


def test_a_provider_out_of_service_takes_its_items_with_it_and_needs_no_version(api):
    before = publish.newest().number
    service.switch(Provider, ["acme"], in_service=False)
    made = api.route(model="auto")
    assert (made["code"], made["policy_version"]) == ("no_model_fits", before)
