import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.routingplane.gateway.providers import USAGE, answers, completion, fails
from tests.support.processes import eventually

SCHEMA = {"type": "json_schema", "json_schema": {"name": "s", "schema": {"type": "object", "required": ["city"]}}}


def test_a_flawed_answer_moves_up_until_one_will_do_and_each_is_paid_for(world):
    world.publish({"escalate": True})
    world.provider.script("small-model", answers(completion("")))
    world.provider.script("medium-model", answers(completion("{}")))
    world.provider.script("large-model", answers(completion('{"city": "Oslo"}')))
    answer = world.ask(response_format=SCHEMA)
    assert (answer.model, answer.choices[0].message.content) == ("auto", '{"city": "Oslo"}')
    third, second, first = world.settled()
    assert (third["id"], third["escalated_from"], second["escalated_from"]) == (
        world.decision_id,
        second["id"],
        first["id"],
    )
    assert world.headers["X-Routing-Escalated"] == "broke_json_schema"
    assert [cost for _, _, cost in world.ledger()] == [140_000, 1_400_000, 14_000_000]


def test_nothing_escalates_unless_the_rule_says_so_and_the_answer_is_flawed(world):
    world.provider.script("small-model", answers(completion("")), answers(completion("Fine.")))
    world.ask()
    world.publish({"escalate": True})
    world.ask()
    assert world.provider.models_asked == ["small-model"] * 2


def test_the_first_answer_stands_where_the_budget_has_no_room_for_a_second(world):
    world.publish({"escalate": True})
    world.cap("0.005")
    assert world.ask(response_format=SCHEMA, max_tokens=1000).choices[0].message.content == "Hello there."
    assert world.provider.models_asked == ["small-model"]


def test_the_first_answer_stands_where_the_stronger_model_fails(world):
    world.publish({"escalate": True})
    world.provider.script("medium-model", fails(400))
    assert world.ask(response_format=SCHEMA).choices[0].message.content == "Hello there."
    assert world.settlement()["item"] == world.small


def test_a_caller_cannot_cancel_or_settle_the_gateways_own_escalation(world):
    gate = threading.Event()

    async def slowly(request):
        await asyncio.to_thread(gate.wait, 20)
        return await answers(completion())(request)

    world.publish({"escalate": True})
    world.provider.script("small-model", answers(completion("")))
    world.provider.script("medium-model", slowly)
    with ThreadPoolExecutor() as threads:
        asking = threads.submit(world.ask)
        eventually(lambda: len(world.provider.received) == 2)
        (running,) = world.api.get(f"/v1/decisions?project={world.project}&status=run")["data"]
        path = f"/v1/decisions/{running['id']}"
        replies = world.api.post(f"{path}/cancel"), world.api.post(f"{path}/usage", {"usage": {"prompt_tokens": 0}})
        gate.set()
        asking.result()
    assert [reply.status for reply in replies] == [409, 409]
    assert world.settlement()["cost_usd"] == "0.0014"


def test_a_caller_that_escalates_a_gateway_call_itself_settles_it_itself(world):
    world.ask()
    stronger = world.api.post(f"/v1/decisions/{world.decision_id}/escalate")
    assert stronger["max_output_tokens"] == 1000
    assert world.api.post(f"/v1/decisions/{stronger['id']}/usage", {"usage": USAGE}).status == 200
