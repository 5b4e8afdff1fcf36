import random

import pytest

from rules.engine.decide import decide
from rules.engine.request import Facts, Request
from rules.review.lint import lint
from tests.rules.policies import ITEMS, NOW, item, policy, rule


def found(*rules, **sections):
    return [(each.rule, each.code) for each in lint(policy(*rules, **sections), NOW)]


@pytest.mark.parametrize(
    ("earlier", "later", "hidden"),
    [
        ({}, {"users": ["a"]}, True),
        ({"users": ["a"]}, {}, False),
        ({"users": ["a", "b"]}, {"users": ["a"], "percent": 10}, True),
        ({"users": ["a"]}, {"users": ["a", "b"]}, False),
        ({"metadata": {"plan": ["pro"]}}, {"metadata": {"plan": ["pro"], "region": ["eu"]}}, True),
        ({"minInputTokens": 10, "maxInputTokens": 90}, {"minInputTokens": 10, "maxInputTokens": 50}, True),
        ({"minInputTokens": 10}, {"minInputTokens": 9}, False),
        ({"activeFrom": "2026-01-01"}, {}, True),
        ({"activeFrom": "2028-01-01"}, {}, False),
        ({"percent": 50}, {"percent": 50}, False),
        ({"not": {"percent": 50}}, {"not": {"percent": 50}}, False),
        ({"not": {"users": ["a"]}}, {"not": {"users": ["a"]}}, True),
        ({"scene": "chat"}, {}, False),
        ({}, {"scene": "chat"}, True),
        ({"enabled": False}, {}, False),
        ({"shadow": True}, {}, False),
    ],
)
def test_a_rule_is_hidden_only_if_an_earlier_one_takes_all_its_requests(earlier, later, hidden):
    assert found(rule("a", **earlier), rule("b", **later)) == ([("b", "hidden")] if hidden else [])


def test_three_rules_of_one_scene_each_hide_a_rule_of_all_scenes():
    rules = [rule(scene, priority=1, scene=scene) for scene in ("agent", "chat", "copilot")]
    [finding] = lint(policy(*rules, rule("all")), NOW)
    assert str(finding).startswith('Rule all: Hidden by "agent", "chat" and "copilot"')


def test_a_rule_whose_target_is_passed_over_hides_nothing():
    assert found(rule("a", "thinker"), rule("b")) == [("a", "reasoning")]


def test_targets_that_cannot_serve_are_named():
    items = [*ITEMS, item("off", enabled=False), item("unpriced", None), item("painter", category="image")]
    rules = [
        rule("a", {"model": "haiku", "fallbacks": ["off"]}, users=["a"]),
        rule("b", {"models": ["unpriced", "painter"]}, users=["b"]),
        rule("c", {"model": "thinker", "allowReasoning": True}, users=["c"]),
        rule("d", {"weights": [{"model": "haiku", "weight": 0}]}),
        rule("e", "off", enabled=False),
        rule("f", activeUntil="2026-01-01"),
    ]
    assert found(*rules, items=items, tiers={"lite": "off"}, environment={"DEFAULT_MODEL_CHAT": "gone"}) == [
        ("a", "disabled"),
        ("b", "unpriced"),
        ("b", "wrong_category"),
        ("d", "no_weight"),
        ("f", "never_matches"),
        (None, "disabled"),
        (None, "environment"),
    ]


def test_hidden_means_never_chosen():
    draw = random.Random(4)

    def condition():
        options = {
            "users": draw.sample("abc", draw.randint(1, 3)),
            "toolsetInventoryKeys": draw.sample("xy", draw.randint(1, 2)),
            "minInputTokens": draw.randrange(3),
            "maxInputTokens": draw.randrange(2, 5),
            "scene": draw.choice(["chat", "agent"]),
            "percent": 50,
        }
        return {name: value for name, value in options.items() if draw.random() < 0.5}

    requests = [
        Request(user_id=user, toolsets=list(tools), input_tokens=size, scene=scene)
        for user in "abcd"
        for tools in ("", "x", "y", "xy")
        for size in range(6)
        for scene in ("chat", "copilot", "agent")
    ]
    reported = 0
    for _ in range(15):
        compiled = policy(*(rule(f"r{n:02}", **condition()) for n in range(40)))
        hidden = {
            (each.rule, scene)
            for each in lint(compiled, NOW)
            for scene in ("chat", "copilot", "agent")
            if each.code == "hidden" or scene in each.message
        }
        chosen = {(used.id, each.scene) for each in requests if (used := decide(compiled, each, Facts("s", NOW)).rule)}
        assert not hidden & chosen
        reported += len(dict(hidden))
    assert reported > 200
