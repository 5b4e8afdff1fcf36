"""What holds for every policy and request, tried on seeded random ones."""

import random

import msgspec
import pytest

from rules.engine.decide import asks_for_auto, decide, explain
from rules.engine.request import Facts, Preferences, Request
from tests.rules.engine.asking import arguments
from tests.rules.policies import item, policy, rule

TIERS = ["lite", "default", "craft"]
IDS = [f"m{n}" for n in range(8)]


def some(draw, chance, **options):
    return {name: value for name, value in options.items() if draw.random() < chance}


def random_condition(draw, depth=0):
    condition = some(
        draw,
        0.15,
        users=draw.sample("abc", 2),
        projects=[draw.choice("pq")],
        agents=["CLI"],
        tasks=["plan"],
        toolsetInventoryKeys=draw.sample("xyz", 2),
        metadata={"plan": ["pro"]},
        inAutoModelTrial=True,
        minInputTokens=500,
        percent=50,
    )
    if depth < 2 and draw.random() < 0.3:
        inner = [random_condition(draw, depth + 1) for _ in range(2)]
        condition |= draw.choice([{"anyOf": inner}, {"not": inner[0]}])
    return condition


def random_policy(draw):
    items = [
        item(
            key,
            (draw.randint(0, 5), draw.randint(0, 20)) if draw.random() < 0.85 else None,
            model=f"model-{draw.randrange(6)}",
            tier=draw.choice(TIERS),
            order=draw.randrange(3),
            capabilities=draw.sample(["tools", "vision", "reasoning"], draw.randrange(3)),
            **some(draw, 0.15, enabled=False, only_for={"users": ["a"]}, category="image"),
            **some(draw, 0.5, context_window=1000, max_output=300, tags=["eu"], latency_ms=draw.randrange(900)),
        )
        for key in IDS
    ]
    rules = []
    for n in range(6):
        weights = [{"model": key, "weight": draw.randrange(3)} for key in draw.sample(IDS, 3)]
        kinds = {"model": draw.choice(IDS), "models": draw.sample(IDS, 3), "weights": weights, "cheapest": True}
        kinds |= {"fastest": draw.sample(IDS, 3), "tier": draw.choice([*TIERS, "auto"])}
        target = dict([draw.choice(list(kinds.items()))])
        target |= some(draw, 0.2, fallbacks=draw.sample(IDS, 2), allowReasoning=True, sticky="user")
        own = some(draw, 0.2, scene="agent", enabled=False, shadow=True)
        rules.append(rule(f"r{n}", target, draw.randrange(3), **own, **random_condition(draw)))
    sections = some(
        draw,
        0.5,
        tiers={draw.choice(TIERS): draw.choice(IDS)},
        defaults={"chat": draw.choice(IDS)},
        tasks={"plan": "craft"},
        fallbacks={"random": draw.sample(IDS, 2), "priority": draw.sample(IDS, 2)},
    )
    return policy(*rules, items=items, **sections)


def random_arguments(draw):
    return arguments(
        seed=str(draw.random()),
        model=draw.choice([None, None, "auto", "auto", "auto", draw.choice(TIERS), draw.choice(IDS), "model-1"]),
        scene=draw.choice(["chat", "chat", "agent", "agent", "copilot", "titleGeneration", "image"]),
        needs=some(draw, 0.12, tier=draw.choice(TIERS), tools=True, vision=True, reasoning=True, tags=["eu"]),
        **some(draw, 0.6, user_id=draw.choice("abc"), project=draw.choice("pq"), toolsets=[draw.choice("xyz")]),
        **some(draw, 0.3, input_tokens=draw.randrange(1200), max_output_tokens=draw.randrange(1, 500), in_trial=True),
        **some(draw, 0.2, agent="CLI", task="plan", metadata={"plan": "pro"}, available=draw.sample(IDS, 4)),
        **some(draw, 0.2, out_of_service=frozenset(draw.sample(IDS, 2)), preferences=Preferences(default="m0")),
    )


@pytest.fixture(scope="module")
def cases():
    draw = random.Random(2027)
    policies = [random_policy(draw) for _ in range(100)]
    asked = [(each, *random_arguments(draw)) for each in policies for _ in range(40)]
    return [(*case, decide(*case)) for case in asked]


def fits(item, request, facts):
    """Fit as the manual states it, written without the engine's help."""
    needs, output = request.needs, request.max_output_tokens or 0
    return (
        item.id != "auto"
        and item.enabled
        and item.id not in (facts.out_of_service or ())
        and (item.only_for is None or request.user_id in item.only_for.users)
        and (request.available is None or item.id in request.available)
        and item.category == ("image" if request.scene == "image" else "llm")
        and TIERS.index(item.tier) >= TIERS.index(needs.tier or "lite")
        and all(name in item.capabilities for name in ("tools", "vision", "reasoning") if getattr(needs, name))
        and set(needs.tags) <= set(item.tags)
        and (item.context_window is None or (request.input_tokens or 0) + output <= item.context_window)
        and (item.max_output is None or output <= item.max_output)
    )


def fitting(policy, request, facts):
    return {each.id: each for each in policy.document.items if fits(each, request, facts)}


def test_the_cases_reach_every_strategy_and_rejection(cases):
    assert {decision.code or decision.strategy for *_, decision in cases} == {
        *("direct", "scene_default", "tier_label", "cheapest_fit", "rule_based"),
        *("fallback_random_selection", "fallback_built_in_priority", "fallback_first_available"),
        *("unknown_model", "model_does_not_fit", "no_model_fits"),
    }


def test_whatever_is_offered_fits_and_is_offered_once(cases):
    for *case, decision in cases:
        offered = [each.item for each in (decision.selected, *decision.fallbacks) if each]
        assert len(set(offered)) == len(offered) <= 4
        assert set(offered) <= fitting(*case).keys()


def test_only_a_named_model_is_rejected_while_something_fits(cases):
    for *case, decision in cases:
        if decision.code == "no_model_fits":
            assert not fitting(*case)


def test_the_trace_comes_with_the_same_decision_and_accounts_for_every_model(cases):
    for *case, decision in cases:
        explained, trace = explain(*case)
        assert explained == decision
        assert sorted(each.item for each in (*trace.fits, *trace.dropped)) == IDS


def test_a_decision_replays_from_its_stored_request_and_facts(cases):
    for given, request, facts, decision in cases:
        stored = msgspec.json.decode(msgspec.json.encode((request, facts)), type=tuple[Request, Facts])
        assert decide(given, *stored) == decision


def test_a_trial_is_counted_for_exactly_the_requests_billed_as_auto(cases):
    for *case, decision in cases:
        assert asks_for_auto(*case) == bool(decision.requested and decision.requested.item == "auto")


def test_no_fit_of_the_tier_or_above_is_cheaper_than_the_cheapest_fit(cases):
    def cost(item, request):
        output = request.max_output_tokens or min(1000, item.max_output or 1000)
        return ((request.input_tokens or 0) * int(item.price.input) + output * int(item.price.output)) * 1000

    checked = 0
    for given, request, facts, decision in cases:
        if request.model in TIERS and decision.strategy == "cheapest_fit" and not decision.downgraded:
            high_enough = [
                each
                for each in fitting(given, request, facts).values()
                if each.tier in TIERS[TIERS.index(request.model) :]
            ]
            assert decision.estimate == min((cost(each, request) for each in high_enough if each.price), default=None)
            checked += 1
    assert checked > 100


def test_a_rule_offers_a_reasoning_model_only_where_it_is_needed_or_allowed(cases):
    for given, request, _, decision in cases:
        if decision.rule and not request.needs.reasoning and not given.rules[decision.rule.id].target.allow_reasoning:
            assert not any(each.params for each in (decision.selected, *decision.fallbacks))
