from datetime import UTC, datetime, timedelta

import pytest

from routingplane.audit.models import Result
from routingplane.core.threads import run_inline
from routingplane.pipeline.routing import RouteRequest, route
from tests.support.inprocess import Api

USAGE = {"usage": {"input_tokens": 1000, "output_tokens": 500}}


@pytest.fixture(autouse=True)
def _three_tiers(set_policy):
    set_policy(
        items=[
            {"id": name, "provider": "acme", "tier": tier, "price": {"input": price, "output": price}}
            for name, tier, price in [("l", "lite", 1), ("d", "default", 3), ("c", "craft", 10)]
        ],
        rules=[{"id": "all", "target": {"model": "l"}}],
    )


def test_a_decision_is_explained_by_the_version_that_made_it(api, set_policy):
    made = api.route(model="auto")
    set_policy(items=[{"id": "other", "provider": "acme"}])
    read = api.get(f"/v1/decisions/{made['id']}").json()
    assert [(rule["id"], rule["reason"]) for rule in read["trace"]["rules"]] == [("all", "matched")]
    assert made.items() <= read.items()


def test_a_dry_run_leaves_nothing_behind(api):
    made = api.route(dry_run=True, explain=True, user_id="u", action_result_id="a")
    assert made["trace"]["fits"][0]["item"] == "l"
    assert api.get(f"/v1/decisions/{made['id']}").status_code == 404
    assert not Result.objects.exists()


def test_the_prompt_gives_the_size_and_is_not_kept(api):
    made = api.route(model="l", prompt="marker" * 500, max_output_tokens=0, action_result_id="a")
    assert made["estimate_usd"] == "0.001"
    assert "marker" not in str(list(Result.objects.values()))


def test_a_repeat_gets_the_decision_as_it_now_stands(api):
    first = api.route(action_result_id="a", metadata={"x": "1", "y": "2"})
    api.post(f"/v1/decisions/{first['id']}/usage", USAGE)
    again = api.call("POST", "/v1/route", {"metadata": {"y": "2", "x": "1"}}, **{"Idempotency-Key": "a"})
    assert (again.status_code, again.json()["id"], again.json()["status"]) == (200, first["id"], "settled")
    assert Result.objects.count() == 1


def test_another_prompt_under_the_same_action_is_a_conflict(api):
    api.route(action_result_id="a", prompt="one")
    assert api.route(action_result_id="a", prompt="two")["error"]["code"] == "idempotency_conflict"


def test_an_action_belongs_to_its_project_and_a_rejection_does_not_use_it_up(api):
    api.put("/v1/projects/other", {})
    assert api.route(action_result_id="a", model="nothing")["status"] == "rejected"
    made = [api.route(action_result_id="a", project=project) for project in ("default", "other")]
    assert [each["status"] for each in made] == ["run", "run"]
    assert made[0]["id"] != made[1]["id"]


def test_a_projects_tags_are_needed_by_all_its_requests(api):
    api.put("/v1/projects/eu", {"required_tags": ["eu"]})
    assert api.route(project="eu", model="l")["code"] == "model_does_not_fit"
    assert api.get("/v1/users/u/models?project=eu").json()["titleGeneration"] is None


def test_decisions_are_paged_newest_first(api):
    made = [api.route(user_id="u")["id"] for _ in range(5)]
    api.route(user_id="someone else")
    seen, cursor = [], ""
    while cursor is not None:
        page = api.get(f"/v1/decisions?user_id=u&limit=2&cursor={cursor}").json()
        seen, cursor = seen + [each["id"] for each in page["data"]], page["next_cursor"]
    assert seen == made[::-1]


def test_since_is_inclusive_and_until_is_not(api):
    midnight = datetime(2026, 3, 1, tzinfo=UTC)
    made = [run_inline(route(RouteRequest(), now=midnight + timedelta(days))).record.id for days in (-1, 0, 1)]
    assert [each["id"] for each in api.get("/v1/decisions?since=2026-03-01&until=2026-03-02").json()["data"]] == [
        made[1]
    ]


@pytest.mark.parametrize("query", ["since=soon", "status=done", "limit=0", "cursor=%FF", "user=u", "user_id=%00"])
def test_a_bad_filter_is_named(api, query):
    reply = api.get(f"/v1/decisions?{query}")
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, query.split("=")[0])


@pytest.mark.parametrize("body", [b"{", b"[]", b'{"model": "\xff"}', b"[" * 100_000])
def test_a_body_that_is_no_json_object_is_a_400(api, body):
    assert api.post("/v1/route", body).status_code == 400


def test_a_score_is_kept_through_a_later_settlement(api):
    path = f"/v1/decisions/{api.route()['id']}"
    assert api.post(f"{path}/feedback", {"score": 1.5}).json()["error"]["param"] == "score"
    api.post(f"{path}/feedback", {"score": 0.25})
    api.post(f"{path}/usage", USAGE)
    assert api.get(path).json()["score"] == 0.25


def test_escalation_climbs_a_tier_at_a_time_and_still_bills_as_auto(api):
    chain = [api.route(model="auto")]
    for _ in range(3):
        chain.append(api.post(f"/v1/decisions/{chain[-1]['id']}/escalate").json())
    assert [each["selected"] and each["selected"]["item"] for each in chain] == ["l", "d", "c", None]
    assert (chain[3]["status"], chain[3]["code"]) == ("rejected", "no_model_fits")
    assert [each["escalated_from"] for each in chain[1:]] == [each["id"] for each in chain[:3]]
    assert api.post(f"/v1/decisions/{chain[2]['id']}/usage", USAGE).json()["billed_as"] == "auto"


def test_escalating_twice_gives_one_decision_under_the_same_budget(api):
    api.put("/v1/projects/default/budgets/all", {"cap_usd": "0.002"})
    parent = api.route(model="auto")["id"]
    first, second = (api.post(f"/v1/decisions/{parent}/escalate") for _ in range(2))
    assert (first.status_code, first.json()["waiting"]["item"]) == (202, "d")
    assert second.json()["id"] == first.json()["id"] == api.get(f"/v1/decisions/{parent}").json()["escalated_to"]
    assert api.post(f"/v1/decisions/{first.json()['id']}/escalate").status_code == 409


def test_decisions_are_listed_by_key(api):
    other = Api("service")
    made, _ = other.route(), api.route()
    assert [each["id"] for each in api.get(f"/v1/decisions?key={made['key']['id']}").json()["data"]] == [made["id"]]
