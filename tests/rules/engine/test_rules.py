from collections import Counter

import pytest

from routingplane.core.errors import Invalid
from tests.rules.engine.asking import ask, outcome
from tests.rules.policies import ITEMS, item, policy, rule


@pytest.mark.parametrize(
    ("condition", "matching", "other"),
    [
        ({"toolsetInventoryKeys": ["a", "b"]}, {"toolsets": ["x", "b"]}, {"toolsets": ["x"]}),
        ({"inAutoModelTrial": True}, {"in_trial": True}, {}),
        ({"users": ["a"], "projects": ["p"]}, {"user_id": "a", "project": "p"}, {"user_id": "a", "project": "q"}),
        ({"agents": ["CLI"]}, {"agent": "CLI"}, {"agent": "cli"}),
        ({"tasks": ["plan"]}, {"task": "plan"}, {}),
        ({"tiers": ["small"]}, {"needs": {"tier": "lite"}}, {}),
        ({"minInputTokens": 10}, {"input_tokens": 10}, {"input_tokens": 9}),
        ({"maxInputTokens": 10}, {"input_tokens": 10}, {"input_tokens": 11}),
        ({"metadata": {"a": ["1"], "b": ["2"]}}, {"metadata": {"a": "1", "b": "2"}}, {"metadata": {"a": "1"}}),
        ({"budgetUsedAbove": 80}, {"budget_used": 80.1}, {"budget_used": 80}),
        ({"anyOf": [{"users": ["a"]}, {"tasks": ["t"]}]}, {"task": "t"}, {"user_id": "b"}),
        ({"not": {"inAutoModelTrial": True}}, {}, {"in_trial": True}),
    ],
)
def test_a_condition_tells_two_requests_apart(condition, matching, other):
    given = policy(rule("r", **condition))
    assert ask(given, model="auto", **matching).rule.id == "r"
    assert ask(given, model="auto", **other).rule is None


def test_an_empty_toolset_list_and_a_false_trial_are_no_condition():
    assert ask(policy(rule("r", toolsetInventoryKeys=[], inAutoModelTrial=False)), in_trial=True).rule.id == "r"


def test_a_rule_is_active_between_its_instants():
    assert ask(policy(rule("r", activeFrom="2027-01-15", activeUntil="2027-01-15T01:00+01:00"))).rule
    assert not ask(policy(rule("r", activeFrom="2027-01-15T00:00:01Z"))).rule
    assert not ask(policy(rule("r", activeUntil="2027-01-14T23:59:59Z"))).rule


def test_a_prompt_pattern_is_searched_for_among_many():
    given = policy(*(rule(f"r{n}", promptRegex=rf"(?i)\bcase {n}\b") for n in range(100)))
    assert ask(given, patterns=given.patterns.matches("See CASE 77, please")).rule.id == "r77"
    assert given.patterns.matches("case 777") == ()


def test_raising_a_share_of_users_only_adds_users():
    def share(percent):
        given = policy(rule("r", percent=percent))
        return {n for n in range(2000) if ask(given, user_id=f"u{n}", seed=str(percent)).rule}

    few, more = share(10), share(30)
    assert few < more
    assert (len(few), len(more)) == pytest.approx((200, 600), abs=60)


def split(sticky=None, **arms):
    weights = [{"model": model, "weight": weight} for model, weight in arms.items()]
    return policy(rule("r", {"weights": weights, "sticky": sticky}))


def test_weights_split_among_those_that_fit_and_zero_is_never_picked():
    given = split(haiku=70, flash=30, sonnet=0)
    picks = Counter(outcome(given, seed=str(n))[0] for n in range(3000))
    assert picks == {"haiku": pytest.approx(2100, abs=90), "flash": pytest.approx(900, abs=90)}
    assert {outcome(given, seed=str(n), needs={"vision": True})[0] for n in range(50)} == {"flash"}
    assert ask(given, needs={"tools": True}).rule is None


@pytest.mark.parametrize(("sticky", "field"), [("user", "user_id"), ("session", "session_id")])
def test_a_sticky_split_keeps_each_holder_on_one_model(sticky, field):
    given = split(sticky, haiku=1, flash=1)
    seen = [frozenset(outcome(given, seed=str(n), **{field: f"h{h}"})[0] for n in range(10)) for h in range(20)]
    assert set(seen) == {frozenset(["haiku"]), frozenset(["flash"])}


def test_cheapest_and_fastest_pick_among_all_or_those_listed():
    assert outcome(policy(rule("r", {"cheapest": True}), items=[item("a", None), *ITEMS]))[0] == "haiku"
    assert outcome(policy(rule("r", {"cheapest": ["sonnet", "flash"]})))[0] == "flash"
    assert outcome(policy(rule("r", {"fastest": True})))[0] == "flash"
    assert outcome(policy(rule("r", {"fastest": True})), latency_ms={"flash": 900})[0] == "haiku"


def test_a_learned_target_sends_the_hardest_share_to_the_strong_model():
    given = policy(rule("r", {"learned": {"router": "qa", "weak": "haiku", "strong": "sonnet", "strongShare": 0.25}}))
    assert [outcome(given, ranks={"qa": rank})[0] for rank in (0.74, 0.75)] == ["haiku", "sonnet"]
    assert ask(given).rule is None


def test_a_targets_own_fallbacks_are_those_that_fit_and_have_a_price_under_a_budget():
    target = {"model": "flash", "fallbacks": ["free", "sonnet", "haiku"]}
    given = policy(rule("r", target), items=[*ITEMS, item("free", None)])
    assert [each.item for each in ask(given, input_tokens=20_000).fallbacks] == ["free", "sonnet"]
    assert [each.item for each in ask(given, budgeted=True).fallbacks] == ["sonnet", "haiku"]


def nested(depth):
    return {"not": nested(depth - 1)} if depth else {"users": ["a"]}


@pytest.mark.parametrize(
    ("given", "place"),
    [
        (rule("r", "opus"), "rules[0].target.model"),
        (rule("r", "auto"), "rules[0].target.model"),
        (rule("r", {"models": []}), "rules[0].target"),
        (rule("r", promptRegex=r"(a)\1"), "rules[0].condition.promptRegex"),
        (rule("r", user=["a"]), "rules[0].condition.user"),
        (rule("r", **nested(9)), "rules[0].condition"),
    ],
)
def test_a_broken_rule_is_refused_with_its_place(given, place):
    with pytest.raises(Invalid) as caught:
        policy(given)
    assert caught.value.param == place
