import pytest
from django.utils import timezone

from routingplane.core.load import Load
from routingplane.pipeline import capacity, resuming
from tests.support.inprocess import Api

USAGE = {"input_tokens": 10, "output_tokens": 5}


@pytest.fixture
def pool(set_policy, either_store, name):
    """`pool(target, east's limits, west's limits)` publishes the virtual model "pool", and gives its two items."""

    def publish(kind, east=(), west=()):
        ids = [f"east-{name}", f"west-{name}"]
        usual = {"provider": "acme", "price": {"input": 1, "output": 1}}
        items = [{"id": id, **usual, **dict(limits)} for id, limits in zip(ids, (east, west), strict=True)]
        set_policy(items=[*items, {"id": "pool", "provider": "system", "target": {kind: ids}}])
        return ids

    return publish


def after_a_raise(api, *decisions):
    api.put("/v1/projects/default/budgets/main", {"cap_usd": 100})
    resuming.resume(timezone.now())
    return [api.get(f"/v1/decisions/{each['id']}").json() for each in decisions]


def settle(api, decision, **report):
    assert api.post(f"/v1/decisions/{decision['id']}/usage", {"usage": USAGE, **report}).status_code == 200


def test_a_pool_fills_each_item_and_then_is_at_capacity(api, pool):
    east, west = pool("models", {"rpm": 2}, {"rpm": 3})
    assert api.route(model="pool", dry_run=True)["status"] == "run"
    made = [api.route(model="pool") for _ in range(6)]
    assert sorted(each["selected"]["item"] for each in made[:5]) == [east] * 2 + [west] * 3
    assert (made[4]["fallbacks"], made[5]["code"]) == ([], "at_capacity")


@pytest.mark.parametrize("end", ["usage", "cancel"])
def test_a_place_is_free_again_when_its_decision_ends(api, pool, end):
    east, _ = pool("models", {"max_parallel": 1})
    first = api.route(model=east)
    assert api.route(model=east)["code"] == "at_capacity"
    api.post(f"/v1/decisions/{first['id']}/{end}", {"usage": USAGE} if end == "usage" else None)
    assert api.route(model=east)["status"] == "run"


def test_least_busy_keeps_the_running_calls_even(api, pool):
    east, west = pool("leastBusy")
    made = [api.route(model="pool") for _ in range(6)]
    assert [each.running for each in capacity.loads([east, west]).values()] == [3, 3]
    for each in made:
        if each["selected"]["item"] == west:
            settle(api, each)
    assert [api.route(model="pool")["selected"]["item"] for _ in range(3)] == [west] * 3


def test_a_reported_fallback_counts_on_the_item_that_served(api, pool):
    ids = pool("models", {"tpm": 10_000}, {"tpm": 10_000})
    made = api.route(model="pool", input_tokens=500, max_output_tokens=100)
    chosen, fallback = made["selected"]["item"], made["fallbacks"][0]["item"]
    assert capacity.loads(ids) == {chosen: Load(1, 600, 1), fallback: Load(0, 0, 0)}
    settle(api, made, item=fallback)
    assert capacity.loads(ids) == {chosen: Load(1, 0, 0), fallback: Load(1, 15, 0)}


def test_a_paused_decision_takes_no_room(api, pool):
    east, _ = pool("models", {"rpm": 1})
    api.put("/v1/projects/default/budgets/none", {"cap_usd": 0})
    assert (api.route(model=east)["status"], capacity.loads([east])[east]) == ("paused", Load(0, 0, 0))


def test_a_keys_tokens_count_at_the_estimate_until_they_are_reported(pool):
    east, _ = pool("models")
    limited, asked = (
        Api("service", token_limit=1000, id=900_001),
        {"model": east, "input_tokens": 600, "max_output_tokens": 0},
    )
    assert limited.route(model="unknown", input_tokens=900)["status"] == "rejected"
    first, refused = limited.route(**asked), limited.post("/v1/route", asked)
    assert (refused.status_code, 1 <= int(refused["Retry-After"]) <= 60) == (429, True)
    settle(limited, first)
    last = limited.route(**asked)
    assert last["status"] == "run"
    limited.post(f"/v1/decisions/{last['id']}/cancel")


def test_a_call_larger_than_one_items_limit_goes_to_another(api, pool):
    east, west = pool("models", {"tpm": 3000}, {"tpm": 900_000})
    assert {api.route(model="pool", input_tokens=50_000)["selected"]["item"] for _ in range(12)} == {west}
    assert api.route(model=east, input_tokens=50_000)["status"] == "run"


def test_a_pool_under_a_budget_passes_over_a_member_with_no_price(api, pool):
    _, west = pool("models", {"price": None})
    api.put("/v1/projects/default/budgets/main", {"cap_usd": 100})
    assert {api.route(model="pool")["selected"]["item"] for _ in range(12)} == {west}


def test_paused_work_whose_item_is_full_resumes_on_another(api, pool):
    ids = pool("models", {"max_parallel": 1}, {"max_parallel": 1})
    api.put("/v1/projects/default/budgets/main", {"cap_usd": 0})
    api.put("/v1/projects/free", {})
    paused = api.route(model="pool")
    ids.remove(api.route(model=paused["waiting"]["item"], project="free")["selected"]["item"])
    assert [each["selected"]["item"] for each in after_a_raise(api, paused)] == ids


def test_paused_work_keeps_to_its_key(api, pool):
    east, west = pool("models")
    api.put("/v1/projects/default/budgets/main", {"cap_usd": 0})
    revoked, narrowed, limited = Api("service"), Api("service"), Api("service", token_limit=2000, id=900_002)
    paused = [each.route(model=east, input_tokens=500) for each in (revoked, narrowed, limited, limited)]
    api.call("delete", f"/v1/keys/{paused[0]['key']['id']}")
    api.call("patch", f"/v1/keys/{paused[1]['key']['id']}", {"models": [west]})
    assert [each["status"] for each in after_a_raise(api, *paused)] == ["paused", "paused", "run", "paused"]


def test_an_escalation_counts_towards_the_keys_tokens_and_a_report_is_never_refused(pool):
    east, _ = pool("models", {"tier": "lite"}, {"tier": "craft"})
    limited = Api("service", token_limit=2000, rate_limit=2, id=900_003)
    made = limited.route(model=east, input_tokens=500)
    assert "tokens a minute" in limited.post(f"/v1/decisions/{made['id']}/escalate").json()["error"]["message"]
    assert "requests a minute" in limited.post("/v1/route").json()["error"]["message"]
    settle(limited, made)
