from concurrent.futures import ThreadPoolExecutor

import pytest

from routingplane.audit.models import Result
from tests.support.processes import eventually
from trials import counter

POLICY = {"providers": [{"id": "acme"}], "items": [{"id": "m", "provider": "acme"}], "trial": {"count": 2}}


def in_trial(api, user, times):
    return [api.route(model="auto", user_id=user)["in_trial"] for _ in range(times)]


def test_a_reset_starts_the_trial_again(api, set_policy):
    set_policy(**POLICY)
    assert in_trial(api, "u", 3) == [True, True, False]
    counter.reset("u")
    assert in_trial(api, "u", 3) == [True, True, False]


def test_pruning_results_and_raising_the_count_keep_it_exact(api, set_policy):
    set_policy(**POLICY)
    in_trial(api, "u", 4)
    Result.objects.all().delete()
    set_policy(**POLICY | {"trial": {"count": 5}})
    assert in_trial(api, "u", 2) == [True, False]


def test_a_request_that_gets_no_decision_does_not_count(api, set_policy, monkeypatch):
    set_policy(**POLICY | {"items": [{"id": "m", "provider": "acme", "price": {"input": 1, "output": 1}}]})
    api.put("/v1/projects/default/budgets/all", {"cap_usd": 0})
    monkeypatch.setattr("routingplane.pipeline.admission.MAX_PAUSED", 0)
    assert api.route(model="auto", user_id="u")["error"]["code"] == "too_many_paused"
    assert counter.used("u") == 0


def test_the_embedded_count_survives_a_kill(embedded):
    embedded.publish(POLICY)
    assert in_trial(embedded.api, "killed", 1) == [True]
    embedded.webs[0].kill()
    embedded.webs[0].start()
    assert in_trial(embedded.client(embedded.key), "killed", 2) == [True, False]


def stored(production, user, used):
    eventually(lambda: production.sql(f"select used from trials_trial where user_id = '{user}'") == [(used,)])


def test_rejected_requests_do_not_use_up_a_trial(deployment):
    deployment.publish(POLICY)
    api = deployment.client(deployment.key, web=deployment.webs[0])
    api.put("/v1/projects/no-room", {})
    api.put("/v1/projects/no-room/budgets/all", {"cap_usd": 0})
    for fields in ({"available": []}, {"project": "no-room"}, {"available": [], "action_result_id": "refused"}):
        assert api.route(model="auto", user_id="refused", **fields)["status"] == "rejected"
    eventually(lambda: len(api.get("/v1/decisions?user_id=refused")["data"]) == 3)
    assert deployment.sql("select used from trials_trial where user_id = 'refused' and used > 0") == []
    assert in_trial(api, "refused", 3) == [True, True, False]


def test_of_simultaneous_requests_to_two_processes_exactly_the_first_are_in_trial(production):
    production.publish(POLICY | {"trial": {"count": 10}})
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: in_trial(production.client(production.key), "crowd", 4), range(8)))
    assert sum(map(sum, answers)) == 10
    stored(production, "crowd", 32)


def test_an_emptied_redis_is_rebuilt_from_the_table_even_with_no_results_left(production):
    production.publish(POLICY)
    assert in_trial(production.api, "emptied", 1) == [True]
    assert production.redis.client.ttl("routingplane:trial:emptied") == pytest.approx(30 * 86_400, abs=60)
    stored(production, "emptied", 1)
    production.sql("delete from audit_result returning id")
    production.redis.empty()
    assert in_trial(production.api, "emptied", 2) == [True, False]


def test_a_reset_holds_in_redis_and_after_it_is_emptied(production):
    production.publish(POLICY)
    in_trial(production.api, "reset", 3)
    production.python("from trials import counter; counter.reset('reset')")
    assert in_trial(production.api, "reset", 1) == [True]
    stored(production, "reset", 1)
    production.redis.empty()
    assert in_trial(production.api, "reset", 2) == [True, False]


def test_with_redis_down_nobody_is_in_trial_and_decisions_are_still_readable(production):
    production.publish(POLICY)
    production.redis.kill()
    try:
        made = production.api.route(model="auto", user_id="meanwhile")
        assert (made["status"], made["in_trial"]) == ("run", False)
        assert production.api.get(f"/v1/decisions/{made['id']}").status == 200
    finally:
        production.redis.start()
    eventually(lambda: production.api.route(model="auto", user_id="after", dry_run=True)["in_trial"])
