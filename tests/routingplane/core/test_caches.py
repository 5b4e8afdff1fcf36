import pytest
from django.db import transaction

from billing import projects
from routingplane.access import keys
from routingplane.core import caches
from routingplane.core.errors import Unauthenticated
from routingplane.core.threads import run_inline
from rules import preferences, snapshot
from tests.routingplane.core.test_queues import together

pytestmark = pytest.mark.django_db


@pytest.fixture
def table(monkeypatch):
    monkeypatch.setattr(caches, "_all", [])
    rows, loads = {"a": 1, "b": 2}, []

    def load(wanted):
        loads.append(wanted)
        return {key: value for key, value in rows.items() if wanted is None or key in wanted}

    cached = caches.CachedRows("table", load)
    cached.fresh()
    loads.clear()
    return rows, loads, cached


def test_a_change_that_names_its_rows_loads_only_those(table):
    rows, loads, cached = table
    rows.update(b=20, c=3)
    del rows["a"]
    caches.touch("table", "a", "b")
    caches.touch("table", "c")
    assert (cached.fresh(), loads) == ({"b": 20, "c": 3}, [{"a", "b", "c"}])


def test_a_change_that_names_no_rows_loads_everything_even_between_two_that_do(table):
    rows, loads, cached = table
    caches.touch("table", "a")
    rows["b"] = 20
    caches.touch("table")
    caches.touch("table", "a")
    assert (cached.fresh(), loads) == ({"a": 1, "b": 20}, [None])


def test_a_change_that_was_rolled_back_is_forgotten(table):
    rows, _, cached = table
    with transaction.atomic():
        rows["c"] = 3
        caches.touch("table", "c")
        assert "c" in cached.fresh()
        transaction.set_rollback(True)
    del rows["c"]
    assert "c" not in cached.fresh()


def test_a_flood_of_unknown_keys_shares_one_look_at_the_database(api, monkeypatch):
    known, looks = keys._callers.fresh(), []
    monkeypatch.setattr(caches, "_polled", True)
    monkeypatch.setattr(keys._callers, "fresh", lambda: looks.append(1) or known)
    outcomes = together(*(keys.authenticate(f"rp-unknown-{n}") for n in range(100)), keys.authenticate(api.key))
    assert ([type(each) for each in outcomes[:-1]], outcomes[-1].role) == ([Unauthenticated] * 100, "operator")
    assert len(looks) == 1


def test_editing_one_project_keeps_the_others_as_they_were():
    projects.save_project("other", projects.ProjectTerms())
    other = projects.payer("other")
    projects.save_project("default", projects.ProjectTerms(required_tags=["eu"]))
    assert (projects.payer("default").required_tags, projects.payer("other") is other) == (["eu"], True)


def test_one_users_preference_keeps_the_others_in_memory(set_policy):
    set_policy(items=[{"id": name, "provider": "acme"} for name in "xy"])
    for user in ("ann", "bob"):
        preferences.save(user, preferences.Choices({"chat": "x"}))
        run_inline(preferences.for_request(user, "chat"))
    preferences.save("ann", preferences.Choices({"chat": "y"}))
    assert list(preferences._known.get().users) == ["bob"]
    assert run_inline(preferences.for_request("ann", "chat")).default == "y"


def test_exported_values_fill_a_process_that_has_none(api, set_policy, monkeypatch):
    set_policy(items=[{"id": "x", "provider": "acme"}])
    caches.refresh({})
    exported = caches.export_all()
    for each in caches._all:
        monkeypatch.setattr(each, "value", None)
    monkeypatch.setattr(caches, "_polled", True)
    caches.import_all(exported)
    assert "x" in snapshot.live.value.items
    assert together(keys.authenticate(api.key))[0].role == "operator"
