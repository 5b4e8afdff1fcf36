import pytest

from rules.catalog.models import Item
from rules.models import Version

POLICY = {
    "format": 1,
    "providers": [{"id": "acme"}],
    "items": [{"id": "a", "provider": "acme", "model": "a-1"}, {"id": "b", "provider": "acme", "enabled": False}],
    "rules": [{"id": "r", "target": {"model": "a-1"}}],
}


def test_what_is_read_can_be_put_back_and_changes_nothing(api):
    version = api.put("/v1/policy", POLICY).json()["version"]
    assert api.put("/v1/policy", api.get("/v1/policy").json()).json()["version"] == version


def test_a_stale_etag_changes_nothing(api):
    etag = api.get("/v1/policy")["ETag"]
    assert api.call("PUT", "/v1/policy", POLICY, **{"If-Match": f"W/{etag}"}).status_code == 200
    for stale in (etag, "nonsense"):
        assert api.call("PUT", "/v1/policy", {"format": 1}, **{"If-Match": stale}).status_code == 412
    assert api.route()["selected"]["item"] == "a"


def test_an_item_left_out_is_retired_and_can_come_back(api):
    api.put("/v1/policy", POLICY)
    api.put("/v1/policy", {"format": 1})
    assert api.route(model="a")["code"] == "unknown_model"
    assert Item.objects.get(id="a").retired
    api.put("/v1/policy", POLICY)
    assert api.route(model="a")["status"] == "run"


@pytest.mark.parametrize(
    ("change", "param"),
    [
        ({"tiers": {"craft": "nothing"}}, "tiers.craft"),
        ({"agents": {"Plan": {"tier": "lite"}, "CLI": {"tier": "best"}}}, "agents.CLI.tier"),
        ({"tasks": {"plan": "best"}}, "tasks.plan"),
        ({"items": [{"id": "lite", "provider": "acme"}]}, "items[0].id"),
        ({"providers": [{"id": "acme", "api_key_env": "DATABASE_URL"}]}, "providers[0].api_key_env"),
    ],
)
def test_a_refused_policy_says_where_and_leaves_no_trace(api, change, param):
    reply = api.put("/v1/policy", POLICY | change)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)
    assert (Version.objects.count(), Item.objects.count()) == (1, 1)


def test_models_are_listed_with_auto_first_and_without_the_disabled(api):
    api.put("/v1/policy", POLICY)
    listed = api.get("/v1/models").json()
    assert (listed["object"], [each["id"] for each in listed["data"]]) == ("list", ["auto", "a"])
