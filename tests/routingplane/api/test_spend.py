from datetime import timedelta

import pytest

from billing.spend import rollup
from tests.billing.spend.entries import MARCH, book
from tests.support.inprocess import Api


@pytest.fixture
def ledger(api):
    api.put("/v1/projects/shop", {})
    book(1, credits=7, project="shop", user_id="ann", key_id="key-1", requested="auto", metadata={"team": "search"})
    book(20, project="shop", user_id="bob", item="dollar", requested="dollar")
    rollup.fold()
    book(3 * 10**9, MARCH + timedelta(hours=30), user_id="ann", requested="auto", metadata={"team": "ads"})
    book(None, MARCH + timedelta(hours=30), item="unpriced", requested="auto")


def spend(api, query):
    return [(each["group"], each["cost_usd"]) for each in api.get(f"/v1/spend?{query}").json()["data"]]


def test_groups_come_dearest_first_and_calls_without_a_value_are_null(api, ledger):
    assert api.get("/v1/spend?group_by=metadata.team").json()["data"] == [
        {"group": "ads", "calls": 1, "cost_usd": "3", "credits": "0", "unpriced_calls": 0},
        {"group": None, "calls": 2, "cost_usd": "0.00000002", "credits": "0", "unpriced_calls": 1},
        {"group": "search", "calls": 1, "cost_usd": "0.000000001", "credits": "0.000000007", "unpriced_calls": 0},
    ]
    names = ("project", "user", "key", "item", "requested", "day")
    assert {by: [group for group, _ in spend(api, f"group_by={by}")] for by in names} == {
        "project": ["default", "shop"],
        "user": ["ann", "bob", None],
        "key": [None, "key-1"],
        "item": ["dime", "dollar", "unpriced"],
        "requested": ["auto", "dollar"],
        "day": ["2031-03-02", "2031-03-01"],
    }


@pytest.mark.parametrize(
    ("query", "projects"),
    [
        ("", ["default", "shop"]),
        ("since=2031-03-02", ["default"]),
        ("until=2031-03-02T06:00:00Z", ["shop"]),
        ("until=2031-03-02T07:00:01%2B01:00", ["default", "shop"]),
        ("project=shop", ["shop"]),
        ("since=0001-01-01&until=9999-12-31", ["default", "shop"]),
        ("since=9999-12-31", []),
    ],
)
def test_a_range_or_project_narrows_it(api, ledger, query, projects):
    assert [group for group, _ in spend(api, query)] == projects


@pytest.mark.parametrize(
    ("query", "param"),
    [
        ("group_by=team", "group_by"),
        ("group_by=metadata.", "group_by"),
        ("group_by=metadata.%00", "group_by"),
        ("since=soon", "since"),
        ("until=0001-01-01T00:00:00%2B09:00", "until"),
        ("since=2031-03-02&until=2031-03-01", "until"),
        ("project=nonesuch", "project"),
        ("groupby=user", "groupby"),
    ],
)
def test_bad_input_names_its_field(api, query, param):
    reply = api.get(f"/v1/spend?{query}")
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)


@pytest.mark.parametrize("role", ["service", "analyst"])
def test_a_bound_key_sees_only_its_own_project_and_user(ledger, role):
    shop, ann = Api(role, "shop"), Api(role, "shop", user_id="ann")
    assert [group for group, _ in spend(shop, "group_by=user")] == ["bob", "ann"]
    assert shop.get("/v1/spend?project=default").status_code == 403
    for by in ("project", "user", "key", "item", "requested", "day", "metadata.team"):
        assert [cost for _, cost in spend(ann, f"group_by={by}")] == ["0.000000001"]
