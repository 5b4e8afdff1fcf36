from msgspec.structs import replace

from rules.engine.document import Rollout, Target
from rules.review.diff import diff, diff_summary, diff_text
from tests.rules.policies import ITEMS, document, item, rule


def test_two_spellings_of_one_policy_do_not_differ():
    assert diff(document(tiers={"small": "haiku"}), document(items=ITEMS[::-1], tiers={"lite": "haiku"})) == []


def test_each_kind_of_change_is_spelt_out():
    old = document(rule("kept"), rule("old", "flash"), items=[item("haiku"), item("flash")], tiers={"lite": "haiku"})
    new = document(
        rule("kept", "flash", enabled=False),
        rule("new", priority=5, inAutoModelTrial=True),
        items=[item("haiku", (0.8, 5)), item("flash")],
        tiers={"lite": "flash"},
        trial={"count": 0},
    )
    changes = diff(old, new)
    assert diff_text(changes).splitlines() == [
        "~ model haiku",
        "    price.input: 1 → 0.8",
        "+ rule new",
        "    in trial → haiku",
        "    priority: 5",
        "~ rule kept",
        "    was: every request → haiku",
        "    now: every request → flash",
        "    target.model: haiku → flash",
        "    enabled: true → false",
        "- rule old",
        "    every request → flash",
        "~ tier lite",
        "    haiku → flash",
        "~ trial",
        "    count: not set → 0",
    ]
    assert diff_summary(changes) == "changed model haiku, added rule new, changed rule kept, and 3 more"


def test_nothing_hides_at_the_end_of_a_long_list():
    users = [f"u{n}" for n in range(50)]
    old, new = document(rule("r", users=[*users, "ann"])), document(rule("r", users=[*users, "bob"]))
    assert "condition.users: 50 unchanged, ann → 50 unchanged, bob" in diff_text(diff(old, new))
    assert "bob" in diff_text(diff(document(), new))


def test_a_value_cannot_forge_a_line_of_the_diff():
    forged = "x\n- rule guard"
    new = document(rule("r", users=[forged]) | {"name": forged}, agents={forged: {}})
    assert not [line for line in diff_text(diff(document(), new)).splitlines() if line.startswith("-")]


def test_a_rollout_is_named_for_its_rule_and_told_in_words():
    def at(percent):
        rollout = Rollout(
            id="ro-1",
            rule="r",
            target=Target(model="flash"),
            control=Target(model="haiku"),
            percent=percent,
        )
        return replace(document(rule("r")), rollouts=[rollout])

    assert diff_text(diff(at(5), at(25))).splitlines() == [
        '~ rollout "r" (ro-1)',
        "    was: 5% of users → Flash",
        "    now: 25% of users → Flash",
        "    percent: 5 → 25",
    ]
