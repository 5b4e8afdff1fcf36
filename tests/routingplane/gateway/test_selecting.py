from tests.routingplane.gateway.providers import answers, completion

ASKED = {
    "query": "Which coffee does Ann like?",
    "candidates": [{"id": "m1", "text": "Ann rides a bike"}, {"id": "m2", "text": "Ann's coffee is black"}],
    "limit": 1,
}


def test_a_lite_model_picks_among_the_candidates_with_no_tools(world):
    world.provider.script("small-model", answers(completion('{"ids": ["other", "m2", "m1"]}')))
    reply = world.post("/v1/select", **ASKED)
    assert reply["ids"] == ["m2"]
    assert (reply["decision"]["id"], reply["decision"]["status"]) == (world.decision_id, "settled")
    assert set(world.provider.received[0].body) == {"model", "messages"}
    assert world.deployment.sql(f"select agent from audit_result where id = '{world.decision_id}'") == [
        ("memorySelector",)
    ]


def test_the_policy_may_give_the_selector_another_tier(world):
    world.publish(agents={"memorySelector": {"tier": "default"}})
    assert world.post("/v1/select", **ASKED)["ids"] == []
    assert world.provider.models_asked == ["medium-model"]


def test_no_model_is_asked_about_no_candidates_or_with_tools(world):
    assert world.post("/v1/select", **ASKED | {"candidates": []}).json == {"ids": [], "decision": None}
    assert world.post("/v1/select", **ASKED, tools=[{"type": "function"}]).status == 400
    assert world.provider.received == []


def test_the_simulated_provider_picks_by_shared_words(world):
    world.publish(small={"provider": "simulated"})
    assert world.post("/v1/select", **ASKED)["ids"] == ["m2"]
