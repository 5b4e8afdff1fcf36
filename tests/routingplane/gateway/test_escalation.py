from tests.routingplane.gateway.providers import answers, completion, fails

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
