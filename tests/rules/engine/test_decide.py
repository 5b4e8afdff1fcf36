import pytest

from rules.engine.request import Preferences
from tests.rules.engine.asking import ask, outcome
from tests.rules.policies import ITEMS, item, policy, rule


def test_the_default_is_the_first_that_fits_of_override_preference_policy_and_list():
    given = policy(defaults={"chat": "sonnet"})
    both = Preferences(override="haiku", default="flash")
    assert outcome(given, preferences=both) == ("haiku", "scene_default")
    assert outcome(given, preferences=both, needs={"vision": True}) == ("flash", "scene_default")
    assert outcome(given, preferences=both, needs={"tools": True}) == ("sonnet", "scene_default")
    assert outcome(given, preferences=both, needs={"reasoning": True}) == ("thinker", "fallback_first_available")


def test_copilot_falls_back_to_the_default_of_chat_and_agent_does_not():
    given = policy(defaults={"chat": "sonnet"})
    assert outcome(given, mode="copilot_agent") == ("sonnet", "scene_default")
    assert ask(given, mode="node_agent").requested.item == "auto"


def test_auxiliary_scenes_are_never_routed_even_when_auto_is_named():
    given = policy(rule("all", "sonnet"), items=[*ITEMS, item("painter", category="image")])
    assert outcome(given, scene="titleGeneration", model="auto") == ("haiku", "scene_default")
    assert outcome(given, scene="image", model="auto") == ("painter", "scene_default")
    assert outcome(given, scene="video") == "no_model_fits"


@pytest.mark.parametrize(
    ("fields", "fitting", "failing"),
    [
        ({}, {"out_of_service": frozenset("x")}, {"out_of_service": frozenset("m")}),
        ({"only_for": {"users": ["a"]}}, {"user_id": "a"}, {"project": "a"}),
        ({"only_for": {"projects": ["a"]}}, {"project": "a"}, {}),
        ({"model": "m-1"}, {"available": ["m-1"]}, {"available": []}),
        ({"category": "audio"}, {"scene": "audio"}, {}),
        ({}, {"needs": {"tier": "medium"}}, {"needs": {"tier": "craft"}}),
        ({"capabilities": ["tools"]}, {"needs": {"tools": True}}, {"needs": {"tools": True, "vision": True}}),
        ({"tags": ["eu"]}, {"needs": {"tags": ["eu"]}}, {"needs": {"tags": ["eu", "hipaa"]}}),
        ({"context_window": 100}, {"input_tokens": 100}, {"input_tokens": 100, "max_output_tokens": 1}),
        ({"max_output": 100}, {"max_output_tokens": 100}, {"max_output_tokens": 101}),
    ],
)
def test_a_named_model_is_returned_as_asked_or_rejected(fields, fitting, failing):
    given = policy(items=[item("m", **fields), item("spare", tier="craft")])
    assert outcome(given, model="m", **fitting) == ("m", "direct")
    assert outcome(given, model="m", **failing) == "model_does_not_fit"


def test_an_unknown_name_is_never_guessed_at():
    assert outcome(policy(), model="Haiku") == "unknown_model"


def test_a_shared_model_id_means_the_first_that_fits_with_the_rest_as_fallbacks():
    items = [item(key, model="m", order=n, enabled=key != "z") for n, key in enumerate("zyxwvu")]
    decision = ask(policy(items=items), model="m")
    assert [each.item for each in (decision.selected, *decision.fallbacks)] == list("yxwv")


def test_a_tier_gives_the_users_item_then_the_policys_then_the_cheapest_at_or_above():
    given = policy(rule("all", "sonnet"), tiers={"lite": "haiku"})
    assert outcome(given, model="small", preferences=Preferences(tiers={"lite": "thinker"})) == (
        "thinker",
        "tier_label",
    )
    assert outcome(given, model="small") == ("haiku", "tier_label")
    assert outcome(given, model="small", input_tokens=20_000) == ("flash", "cheapest_fit")


def test_cheapest_goes_by_this_requests_estimate_and_never_takes_an_unknown_price():
    given = policy(items=[item("a-unpriced", None), item("reader", (1, 20)), item("writer", (5, 5))])
    assert outcome(given, model="default", input_tokens=100_000)[0] == "reader"
    assert outcome(given, model="default", input_tokens=10)[0] == "writer"


def test_a_tier_with_no_fit_is_downgraded_to_the_nearest_but_never_below_what_is_needed():
    decision = ask(policy(), model="craft", available=["haiku", "flash"])
    assert (decision.selected.item, decision.downgraded) == ("flash", True)
    assert outcome(policy(), model="craft", available=["haiku"], needs={"tier": "default"}) == "no_model_fits"


def test_an_agent_goes_past_the_rules_unless_auto_is_named():
    given = policy(rule("all", "sonnet"), agents={"Explore": {"tier": "lite"}})
    assert outcome(given, agent="Explore") == ("haiku", "cheapest_fit")
    assert outcome(given, agent="stranger") == ("flash", "cheapest_fit")
    assert outcome(given, agent="Explore", model="auto") == ("sonnet", "rule_based")


def test_auto_goes_down_its_chain_as_each_level_runs_out_of_fits():
    names = ["ruled", "tooled", "drawn", "listed", "any"]
    given = policy(
        rule("r", "ruled"),
        items=[item(name) for name in names],
        fallbacks={
            "tools": {"enabled": True, "target_tools": ["video"], "matched": "tooled", "unmatched": "listed"},
            "random": ["drawn"],
            "priority": ["listed"],
        },
        tasks={"plan": "default"},
    )
    assert [outcome(given, scene="agent", toolsets=["video"], available=names[n:]) for n in range(6)] == [
        ("ruled", "rule_based"),
        ("tooled", "tool_based"),
        ("drawn", "fallback_random_selection"),
        ("listed", "fallback_built_in_priority"),
        ("any", "fallback_first_available"),
        "no_model_fits",
    ]
    assert outcome(given, scene="agent", available=names[1:]) == ("listed", "tool_based")
    assert outcome(given, scene="chat", toolsets=["video"], available=names[1:])[0] == "drawn"
    assert outcome(given, scene="agent", task="plan", available=names[1:]) == ("any", "cheapest_fit")


def test_rules_are_tried_by_priority_then_id_and_one_with_no_fit_is_passed_over():
    given = policy(
        rule("b", "sonnet"), rule("a", "flash"), rule("z", "haiku", 1), rule("off", priority=9, enabled=False)
    )
    assert ask(given).rule.id == "z"
    assert ask(given, needs={"vision": True}).rule.id == "a"


def test_a_shadow_rule_is_reported_and_never_applied():
    decision = ask(policy(rule("trying", "sonnet", 1, shadow=True), rule("live", "flash")))
    assert (decision.selected.item, [(each.rule, each.item) for each in decision.shadows]) == (
        "flash",
        [("trying", "sonnet")],
    )


def test_auto_passes_over_a_reasoning_model_unless_it_is_needed_or_allowed():
    given = policy(rule("r", "thinker"), fallbacks={"random": ["thinker"], "priority": ["thinker", "flash"]})
    assert outcome(given) == ("flash", "fallback_built_in_priority")
    assert outcome(given, needs={"reasoning": True}) == ("thinker", "rule_based")
    assert outcome(policy(rule("r", {"model": "thinker", "allowReasoning": True}))) == ("thinker", "rule_based")


def test_reasoning_parameters_come_from_the_request_then_the_target_then_the_agent():
    given = policy(
        rule("r", {"model": "thinker", "allowReasoning": True, "effort": "low"}),
        agents={"CLI": {"effort": "high", "summary": "concise"}},
    )

    def params(**request):
        return tuple(ask(given, **request).selected.params["reasoning"].values())

    assert params(model="thinker") == ("medium", "auto")
    assert params(model="thinker", agent="CLI") == ("high", "concise")
    assert params(model="auto", agent="CLI") == ("low", "concise")
    assert params(model="auto", agent="CLI", effort="max") == ("max", "concise")
    assert ask(given, model="haiku", effort="max").selected.params == {}


def test_the_estimate_assumes_a_thousand_output_tokens_or_the_items_limit():
    given = policy(items=[item("roomy", (3, 15)), item("terse", (3, 15), max_output=200)])
    decisions = [ask(given, model=name, input_tokens=1000) for name in ("roomy", "terse")]
    assert [(each.estimate, each.max_output_tokens) for each in decisions] == [(18_000_000, 1000), (6_000_000, 200)]


def test_the_environment_fills_only_what_the_policy_leaves_empty():
    environment = {"AUTO_MODEL_ROUTING_PRIORITY": "gone, sonnet", "AUTO_MODEL_TRIAL_COUNT": "3"}
    filled = policy(environment=environment)
    assert (outcome(filled)[0], filled.trial_count) == ("sonnet", 3)
    assert filled.warnings == ['AUTO_MODEL_ROUTING_PRIORITY names "gone", which matches no item.']
    own = policy(environment=environment, fallbacks={"priority": ["flash"]}, trial={"count": 0})
    assert (outcome(own)[0], own.trial_count) == ("flash", 0)
