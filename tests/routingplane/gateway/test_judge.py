"""The judge in a running server."""

import json
import threading
from decimal import Decimal

import pytest
from aiohttp import web

from routingplane.client import Client, RoutingplaneError
from tests.routingplane.gateway.conftest import ENVIRONMENT, HI, PROTOCOLS, World
from tests.routingplane.gateway.providers import answers, completion, fails, stalls, streams
from tests.routingplane.gateway.speakers import speaks
from tests.rules.learning.samples import EASY, HARD, examples
from tests.support.deployment import Deployment
from tests.support.processes import eventually

VERDICT = '{"reason": "Fine.", "score": 7}'
DOORS = {
    "/v1/chat/completions": {"messages": HI},
    "/v1/responses": {"input": "Hi"},
    "/v1/messages": {"messages": HI, "max_tokens": 50},
}


def turn_on(world, **terms):
    """The large model is the judge."""
    world.provider.script("large-model", answers(completion(VERDICT)))
    reply = world.api.put(
        f"/v1/projects/{world.project}/judge", {"model": world.large, "cap_usd": 50, "percent": 100} | terms
    )
    assert reply.status == 200, reply


def report(world, count, step="scoring"):
    def ended():
        found = world.api.get(f"/v1/projects/{world.project}/judge").json
        return found[step]["done"] + sum(found[step]["skipped"].values()) >= count and found

    return eventually(ended, what=f"{count} samples have ended")


def shown_to_judge(world):
    asked = [each.body for each in world.provider.received if each.model == "large-model"]
    return [json.loads(body["messages"][-1]["content"]) for body in asked]


def publish_with_protocols(world):
    policy = world.api.get("/v1/policy").json
    for name in PROTOCOLS:
        policy["providers"].append({"id": name, "base_url": world.provider.url, "protocol": name})
        price = {"input": 1, "output": 1}
        policy["items"].append({"id": f"by-{name}", "provider": name, "price": price, "capabilities": ["tools"]})
    world.deployment.publish({name: policy[name] for name in ("providers", "items", "rules")})


def test_an_answer_is_scored_through_every_door_from_every_protocol_streamed_or_not(world):
    publish_with_protocols(world)
    turn_on(world, rubric="Be brief.")
    said = []
    for protocol in PROTOCOLS:
        for path, body in DOORS.items():
            for stream in (False, True):
                said.append(f"Answer {len(said)}")
                world.provider.script(f"by-{protocol}", speaks(protocol, said[-1]))
                assert said[-1] in world.post(path, model=f"by-{protocol}", stream=stream, **body).text
    assert report(world, len(said))["scoring"] == {"done": len(said), "skipped": {}}
    assert sorted(each["answer"] for each in shown_to_judge(world)) == sorted(said)
    decision = world.decision()
    assert (decision["judge_score"], decision["judged_by"], decision["score"]) == (0.7, world.large, None)
    asked = next(each for each in world.provider.received if each.model == "large-model")
    assert asked.body["messages"][0]["content"].endswith("Be brief.")
    assert not any(name in asked.raw for name in (b"by-chat", b"real-name"))
    metrics = world.api.get("/metrics").text
    assert f'judge_samples_total{{outcome="done",project="{world.project}",step="score"}} 30' in metrics


def test_the_judge_may_be_on_a_provider_of_any_protocol(world):
    publish_with_protocols(world)
    for protocol in PROTOCOLS:
        world.provider.script(f"by-{protocol}", speaks(protocol, VERDICT))
        turn_on(world, model=f"by-{protocol}")
        world.ask()
        eventually(lambda: f"by-{protocol}" in world.provider.models_asked, what="the judge is asked")  # noqa: B023
    assert report(world, 5)["scoring"] == {"done": 5, "skipped": {}}


def test_its_call_is_audited_and_booked_to_the_project_and_never_to_the_user(world):
    world.publish(large={"credits": {"input": 9, "output": 9}}, small={"credits": {"input": 1000, "output": 1000}})
    project = f"/v1/projects/{world.project}"
    world.api.put(project, {"prepaid": True})
    world.api.post(f"{project}/wallets/ann/grants", {"credits": 100, "reference": "gift"})
    world.api.put(f"{project}/budgets/each", {"cap_usd": 1, "per_user": True})
    world.cap(10)
    turn_on(world)
    world.ask(world.small, user="ann", max_tokens=50)
    assert report(world, 1)["spent_usd"] == "0.014"
    own = world.settled()[0]
    assert (own["judging"], own["user_id"], own["settlement"]["credits"]) == (world.decision_id, None, None)
    assert world.budget() == ("0.01414", "0")
    assert world.api.get(f"{project}/budgets/each?user_id=ann")["spent_usd"] == "0.00014"
    assert world.api.get(f"{project}/wallets/ann")["balance_credits"] == "99.88"


def test_it_skips_and_says_why_while_every_caller_is_served(world):
    world.publish(small={"tags": ["eu"]})
    turn_on(world)
    world.ask(extra_body={"routing": {"needs": {"tags": ["eu"]}}})
    world.provider.script("large-model", answers(completion("Lovely.")), fails(400))
    world.ask()
    world.ask()
    report(world, 3)
    turn_on(world, cap_usd=0)
    world.ask()
    report(world, 4)
    world.api.delete(f"/v1/projects/{world.project}/budgets/judge")
    world.ask()
    skipped = dict.fromkeys(("no_model", "unreadable", "failed", "cap", "no_cap"), 1)
    assert report(world, 5)["scoring"] == {"done": 0, "skipped": skipped}
    assert world.provider.models_asked.count("large-model") == 2


def test_no_call_waits_for_the_judge_and_at_zero_percent_none_is_sampled(world):
    turn_on(world, percent=0)
    world.ask()
    turn_on(world)
    world.provider.script("large-model", streams(freed := threading.Event(), json.dumps(completion(VERDICT)).encode()))
    assert [world.ask().choices[0].message.content for _ in range(2)] == ["Hello there."] * 2
    freed.set()
    assert report(world, 2)["scoring"] == {"done": 2, "skipped": {}}


def test_an_answer_that_was_escalated_is_scored_as_well_as_the_one_that_replaced_it(world):
    world.publish({"escalate": True})
    turn_on(world)
    world.provider.script("small-model", answers(completion(" ")))
    world.ask()
    assert {each["item"] for each in report(world, 2)["scores"]} == {world.small, world.medium}


def test_only_a_plain_request_that_one_of_the_pair_answered_is_sent_again(world):
    turn_on(world, learning={"weak": world.small, "strong": world.medium})
    world.ask(world.large)
    world.ask(web_search_options={"search_context_size": "low"})
    list(world.ask(world.medium, stream=True))
    found = report(world, 3, "comparing")
    assert found["comparing"] == {"done": 1, "skipped": {"not_in_pair": 1, "not_repeatable": 1}}
    assert [world.provider.models_asked.count(name) for name in ("small-model", "medium-model")] == [2, 1]
    costs = "select weak_cost, strong_cost, strong_served from judge_example where project = %s"
    assert world.deployment.sql(costs, (world.project,)) == [(140_000, 1_400_000, True)]


def test_the_client_manages_a_judge(world):
    judge = Client(world.url, world.deployment.key).judge
    pair = {"weak": world.small, "strong": world.medium}
    assert judge.put(world.project, world.large, Decimal("1.5"), percent=100, learning=pair).cap_usd == Decimal("1.5")
    world.provider.script("large-model", answers(completion(VERDICT)))
    world.ask()
    assert eventually(lambda: judge.get(world.project).sources)[0].rule == "usual"
    with pytest.raises(RoutingplaneError, match="has collected 1"):
        judge.train(world.project)
    assert judge.delete_examples(world.project) == 1
    judge.delete(world.project)
    assert world.api.get(f"/v1/projects/{world.project}/judge").status == 404


def test_a_server_that_stops_settles_the_judges_calls_and_writes_its_scores(provider):
    with Deployment(env=ENVIRONMENT, direct=True) as deployment:
        turn_on(world := World(deployment, provider))
        provider.script("large-model", stalls, answers(completion(VERDICT)))
        world.ask()
        world.ask()
        eventually(lambda: provider.models_asked.count("large-model") == 2, what="the judge is asked twice")
        world.close()
        deployment.webs[0].stop()
        assert deployment.sql("select distinct status from audit_result") == [("settled",)]
        assert deployment.sql("select outcome, number from judge_count order by 1") == [("done", 1), ("failed", 1)]


async def _weak(request):
    return web.json_response(completion("Wrong." if HARD in await request.text() else "Right."))


async def _fair(request):
    return web.json_response(completion(json.dumps({"score": 0 if "Wrong." in await request.text() else 10})))


def test_live_traffic_trains_a_router_that_a_rollout_serves_and_no_text_is_kept(production, provider):
    world = World(production, provider)
    world.publish({"model": world.medium, "fallbacks": None})
    turn_on(world, learning={"weak": world.small, "strong": world.medium})
    provider.script("small-model", _weak)
    provider.script("large-model", _fair)
    for prompt, _, _ in examples(40):
        world.ask(messages=[{"role": "user", "content": prompt}], user="ann")
    assert report(world, 40, "comparing")["sources"] == [{"rule": "usual", "virtual_model": None, "examples": 40}]
    assert world.api.post(f"/v1/projects/{world.project}/judge/train").status == 202
    trained = eventually(lambda: (each := report(world, 40)["trainings"][0])["router"] and each, 120, "it is trained")
    assert (trained["apgr"], trained["offer"]["saving"]) == (0.75, 0.54)
    rollout = world.api.post("/v1/rollouts", {"rule": "usual", "target": trained["offer"]["target"]})
    assert world.api.post(f"/v1/rollouts/{rollout['id']}/promote").status == 200
    assert world.api.route(prompt=f"{EASY} okay thanks", dry_run=True)["selected"]["item"] == world.small
    tables = production.sql("select tablename from pg_tables where schemaname = 'public'")
    stored = str([production.sql(f"select each::text from {name} each") for (name,) in tables]) + production.logs
    assert not any(word in stored for word in ("torsion", b"torsion".hex(), "Wrong."))
    assert "training examples" in production.run("erase_user", "ann").stdout
    assert report(world, 40)["sources"] == []
    world.close()
