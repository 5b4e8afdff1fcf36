import random
from datetime import UTC, datetime, timedelta

import pytest

from routingplane.audit import results, store
from routingplane.audit.models import ERASED, Result
from routingplane.audit.record import decode
from routingplane.core.threads import run_inline
from routingplane.pipeline import escalating, holds, resuming
from routingplane.workbench import traffic
from routingplane.workbench.decision_path import path_of
from routingplane.workbench.replay import gaps
from routingplane.workbench.replay.comparing import PARENT_CHANGES, replay
from routingplane.workbench.replay.deciding import USER_ERASED, Replayer
from routingplane.workbench.replay.impact import impact_text
from rules import snapshot
from rules.engine.document import Learned, Rule, Target
from tests.routingplane.workbench.scenery import audited, cap, go_live, send, settle
from tests.rules.policies import ITEMS, document, item, rule

pytestmark = pytest.mark.django_db
EVERYONE = rule("everyone", "haiku")


def moves(impact):
    return {(move.before, move.after): move.count for move in impact.moves}


def unknown(impact):
    return {gap.words: gap.count for gap in impact.gaps}


def test_it_counts_the_requests_that_change_and_prices_them_by_settled_tokens_or_else_estimates():
    go_live(EVERYONE)
    settle(send(toolsets=["image"]), 2000, 100)
    newest = send(toolsets=["image"])
    send()

    impact = replay(document(EVERYONE, rule("images", "sonnet", 5, toolsetInventoryKeys=["image"])))

    assert (impact.total, moves(impact)) == (3, {("haiku", "sonnet"): 2})
    assert (impact.costs.settled, impact.costs.estimated) == (1, 2)
    assert (impact.costs.before, impact.costs.after) == (2_500_000 + 2 * 6_000_000, 7_500_000 + 24_000_000)
    assert impact.examples[0].id == newest.id
    assert "2  haiku → sonnet  +$0.0170 (+200.0%)" in impact_text(impact)


def test_a_new_price_changes_the_cost_and_no_model():
    go_live(EVERYONE)
    send()
    impact = replay(document(EVERYONE, items=[item("haiku", (2, 10))]))
    assert (impact.changed, impact.costs.change) == (0, "+$0.00600 (+100.0%)")


def test_an_unknown_price_is_said_and_never_counted_as_a_saving():
    go_live(EVERYONE)
    send()
    impact = replay(document(rule("everyone", "free"), items=[*ITEMS, item("free", None)]))
    assert (impact.costs.unpriced, impact.costs.before, impact.costs.change) == (1, 0, "unknown")
    assert "1 left out for a model with no price" in impact_text(impact)


def test_new_rejections_are_listed_with_their_reasons_and_save_nothing():
    go_live(EVERYONE)
    cap("capped", 10)
    send(model="flash"), send(project="capped")
    impact = replay(document(rule("everyone", "free"), items=[item("free", None)]))
    assert {(move.before, move.code) for move in impact.moves} == {
        ("flash", "unknown_model"),
        ("haiku", "unpriced_model"),
    }
    assert (impact.rejected, impact.costs.known) == (2, False)


def test_requests_that_never_ran_change_model_but_cost_nothing():
    go_live(EVERYONE)
    cap("empty", 0)
    send(project="empty"), send(project="empty", wait=False), audited(run_inline(holds.cancel(send())))
    impact = replay(document(rule("everyone", "flash")))
    assert (moves(impact), impact.blocked, impact.costs.known) == ({("haiku", "flash"): 3}, 2, False)


def test_changes_that_are_already_live_are_not_laid_at_the_candidates_door():
    go_live(EVERYONE)
    send()
    assert replay(go_live(rule("everyone", "flash"))).changed == 0
    assert moves(replay(document(EVERYONE))) == {("flash", "haiku"): 1}


@pytest.mark.parametrize(("count", "moved"), [(4, {("haiku", "sonnet"): 2}), (1, {("sonnet", "haiku"): 1})])
def test_a_changed_trial_count_moves_the_requests_between_the_two_counts(count, moved):
    rules = (EVERYONE, rule("trial", "sonnet", 5, inAutoModelTrial=True))
    go_live(*rules, trial={"count": 2})
    for _ in range(5):
        send(user_id="ann")
    assert moves(replay(document(*rules, trial={"count": count}))) == moved


def test_the_same_model_under_another_rule_or_effort_is_counted_apart():
    target = {"model": "thinker", "allowReasoning": True}
    go_live(rule("one", target))
    send()
    impact = replay(document(rule("two", target | {"effort": "high"})))
    assert (impact.changed, impact.other_rule, impact.other_params) == (0, 1, 1)


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        (rule("new", "flash", 5, promptRegex="sql"), gaps.PATTERN),
        (rule("new", "flash", 5, **{"not": {"promptRegex": "sql"}}), gaps.PATTERN),
        (rule("new", "flash", 5, anyOf=[{"users": ["bob"]}, {"promptRegex": "sql"}]), gaps.PATTERN),
        (rule("new", "flash", 5, budgetUsedAbove=50), gaps.BUDGET),
        (rule("new", {"tier": "auto"}, 5), gaps.SIGNALS),
        (rule("new", {"fastest": True}, 5), gaps.LATENCY),
    ],
)
def test_a_rule_that_reads_what_was_not_kept_is_said_and_not_guessed(new, reason):
    go_live(EVERYONE)
    cap("capped", 10)
    send(prompt="some sql", project="capped")
    impact = replay(document(EVERYONE, new))
    assert (unknown(impact), impact.changed, impact.costs.known) == ({reason.format(subject='Rule "new"'): 1}, 0, False)


def test_a_new_router_is_said_and_not_guessed():
    candidate = go_live(EVERYONE)
    send(prompt="hello"), send()
    candidate.rules.insert(0, Rule(id="new", target=Target(learned=Learned("r@1", "haiku", "sonnet", 0.5))))
    assert unknown(replay(candidate)) == {gaps.ROUTER.format(subject='Rule "new"'): 1}


@pytest.mark.parametrize(
    ("new", "changed"),
    [
        (rule("new", "flash", -5, promptRegex="sql"), 0),
        (rule("new", "flash", 5, promptRegex="sql", users=["bob"]), 0),
        (rule("new", "flash", 5, promptRegex="sql", shadow=True), 0),
        (rule("new", "flash", 5, anyOf=[{"users": ["ann"]}, {"promptRegex": "sql"}]), 1),
        (rule("new", "flash", 5, promptRegex="tested"), 1),
        (rule("new", "flash", 5, budgetUsedAbove=50), 0),
    ],
)
def test_a_missing_fact_on_which_nothing_turns_is_no_obstacle(new, changed):
    go_live(EVERYONE, rule("watch", "sonnet", 9, promptRegex="tested", shadow=True))
    send(prompt="tested sql", user_id="ann")
    impact = replay(document(EVERYONE, new))
    assert (impact.unknown, impact.changed) == (0, changed)


def test_a_request_that_was_not_auto_is_replayed_only_where_the_rules_need_nothing_more():
    go_live(EVERYONE, defaults={"chat": "sonnet"})
    send(model=None, user_id="ann"), send(model=None)
    impact = replay(document(EVERYONE, rule("trial", "flash", 5, inAutoModelTrial=True)))
    assert unknown(impact) == {gaps.NOT_AUTO.format(subject='Rule "trial"'): 1}
    assert moves(impact) == {("sonnet", "haiku"): 1}


def test_an_escalation_is_replayed_unless_the_decision_before_it_would_change():
    go_live(EVERYONE)
    escalating.escalate(send())
    without_flash = [each for each in ITEMS if each["id"] != "flash"]
    assert moves(replay(document(EVERYONE, items=without_flash))) == {("flash", "sonnet"): 1}
    assert unknown(replay(document(rule("everyone", "sonnet")))) == {str(PARENT_CHANGES): 1}


def test_a_resumed_decision_is_judged_by_the_version_that_chose_its_model():
    go_live(EVERYONE)
    cap("team", 0)
    paused = send(project="team", prompt="some sql")
    live = go_live(rule("everyone", "flash"), rule("sql", "sonnet", 5, promptRegex="sql"))
    cap("team", 1)
    resuming.resume(datetime.now(UTC))
    assert audited(store.find(paused.id)).decided_version
    assert unknown(replay(live)) == {gaps.PATTERN.format(subject='Rule "sql"'): 1}


def test_an_erased_users_requests_are_not_taken_for_a_change():
    live = go_live(EVERYONE, rule("ann", "sonnet", 5, users=["ann"]))
    record = send(user_id="ann")
    assert not path_of(record).strays
    record.request.user_id, record.revision = f"{ERASED}1", 1
    results.write([record])
    assert unknown(replay(live)) == {str(USER_ERASED): 1}
    assert path_of(record).strays


def test_it_reads_the_newest_requests_of_the_period_across_pages(monkeypatch):
    monkeypatch.setattr(traffic, "PAGE", 2)
    live, now, told = go_live(EVERYONE), datetime.now(UTC), []
    for days in (9, 5, 4, 3, 2, 1):
        send(now - timedelta(days))
    assert replay(live, progress=told.append).total == 5
    assert told == [2, 4, 5]
    assert replay(live, limit=4).oldest == now - timedelta(4)


def test_the_judges_own_calls_are_left_out():
    live = go_live(EVERYONE)
    judged, judging = send(), send()
    Result.objects.filter(id=judging.id).update(judging=judged.id)
    assert replay(live).total == 1


def any_rule(number, chance):
    names = [each["id"] for each in ITEMS]
    split = {"weights": [{"model": name, "weight": chance.randint(1, 9)} for name in names]}
    targets = [split, split | {"sticky": "user"}, {"models": names}, {"tier": "auto"}, {"fastest": True}, "flash"]
    conditions = [
        {},
        {"percent": 40},
        {"inAutoModelTrial": True},
        {"promptRegex": chance.choice(["sql", "prove"])},
        {"budgetUsedAbove": 30},
        {"not": {"toolsetInventoryKeys": ["web"]}},
    ]
    shadow = chance.random() < 0.15
    return rule(f"r{number}", chance.choice(targets), chance.randint(0, 9), shadow=shadow, **chance.choice(conditions))


def any_request(chance):
    return {
        "model": chance.choice(["auto", "auto", "auto", None, "lite", "sonnet", "nothing"]),
        "scene": chance.choice(["chat", "agent", "titleGeneration"]),
        "user_id": chance.choice([None, "ann", "bob", "eve"]),
        "project": chance.choice(["default", "team"]),
        "prompt": chance.choice([None, "fix my sql", "Design it, and prove it step by step."]),
        "toolsets": chance.choice([None, ["web"]]),
        "input_tokens": chance.choice([100, 20_000]),
        "wait": chance.random() < 0.8,
    }


@pytest.mark.parametrize("seed", range(5))
def test_replaying_traffic_against_the_version_that_decided_it_changes_nothing(seed):
    chance = random.Random(seed)
    for turn in range(3):
        items = [each | {"enabled": chance.random() < 0.8} for each in ITEMS]
        rules = [any_rule(number, chance) for number in range(6)]
        live = go_live(
            *rules, items=items, trial={"count": chance.randint(0, 9)}, fallbacks={"random": ["haiku", "flash"]}
        )
        cap("team", ("0.1", "0.4", "0.9")[turn])
        resuming.resume(datetime.now(UTC))
        for _ in range(40):
            record = send(**any_request(chance))
            if record.status == "run" and chance.random() < 0.2:
                audited(escalating.escalate(settle(record, 500, 50)))
        if not turn:
            impact = replay(live)
            assert impact.replayed >= 40
            assert (impact.changed, impact.other_rule, impact.unknown, impact.costs.difference) == (0, 0, 0, 0)

    for record in map(decode, Result.objects.values_list("record", flat=True)):
        again = Replayer(snapshot.at(record.decided_version or record.policy_version)).again(record)
        if record.decided_version:
            assert (again.selected.item, again.rule) == (record.decision.selected.item, record.decision.rule)
        else:
            assert again == record.decision
