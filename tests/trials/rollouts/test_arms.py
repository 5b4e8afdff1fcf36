import pytest
from msgspec.structs import replace

from routingplane.core.threads import run_inline
from routingplane.pipeline.routing import RouteRequest, route
from rules import snapshot
from rules.engine.decide import decide
from rules.engine.request import SessionFacts
from tests.trials.rollouts.conftest import ITEMS, RULE

CACHED = {"input_tokens": 5000, "output_tokens": 10}


def served(record):
    return record.decision.rollout.arm, record.decision.selected.item


def test_the_share_only_grows_and_old_decisions_replay_exactly(stage):
    stage.start(steps=[20, 60], step_seconds=0, min_calls=0)
    before = [stage.decide(f"u{n}", dry_run=True) for n in range(400)]
    stage.state()
    after = [stage.decide(f"u{n}", dry_run=True) for n in range(400)]
    first, second = ({r.request.user_id for r in each if served(r) == ("candidate", "new")} for each in (before, after))
    assert first < second
    assert (len(first), len(second)) == (pytest.approx(80, abs=40), pytest.approx(240, abs=50))
    assert all(decide(snapshot.at(r.policy_version), r.request, r.facts) == r.decision for r in before)


def test_with_no_user_the_session_is_assigned_and_else_the_request(stage):
    stage.start()
    assert len({served(stage.decide(None, session_id="one", dry_run=True)) for _ in range(30)}) == 1
    assert len({served(stage.decide(None, session_id=f"s{n}", dry_run=True)) for n in range(30)}) == 2
    assert len({served(stage.decide(None, dry_run=True)) for _ in range(30)}) == 2


@pytest.mark.parametrize(("subject", "model"), [({}, "auto"), ({"rule": None, "virtual_model": "desk"}, "desk")])
def test_where_the_new_target_has_no_fit_the_old_one_serves_and_is_not_compared(stage, subject, model):
    stage.start(**subject, target={"model": "new", "fallbacks": ["other"]}, steps=[100])
    record = stage.settle(stage.decide("ann", model=model, input_tokens=60_000))
    assert served(record) == ("control", "old")
    assert "has no fit, so the old one serves" in record.decision.why
    control = stage.state()["arms"]["control"]
    assert (control["calls"], control["uncompared"], control["error_rate"]) == (1, 1, None)
    assert "no fit or was out of service for 1 of the calls" in stage.state()["why"]


def test_a_session_that_was_warm_before_keeps_the_old_target_until_it_goes_cold(stage):
    stage.settle(stage.decide("ann", session_id="warm-before"), usage=CACHED)
    stage.start(steps=[100])
    held = stage.decide("ann", session_id="warm-before")
    assert served(held) == ("control", "old")
    assert served(stage.decide("ann", session_id="another")) == ("candidate", "new")
    cold = replace(held.facts, session=SessionFacts(last_item="old"))
    assert decide(snapshot.live.get(), held.request, cold).selected.item == "new"


def test_a_candidate_session_keeps_its_arm_after_a_failover(stage):
    stage.start(steps=[100])
    stage.settle(stage.decide("ann", session_id="failed-over"), usage=CACHED, item="old")
    assert served(stage.decide("ann", session_id="failed-over")) == ("candidate", "old")


def test_a_shadow_rule_applies_to_its_candidate_arm_and_for_good_once_promoted(stage):
    stage.publish(RULE, {"id": "what-if", "priority": 5, "shadow": True, "target": {"model": "new"}})
    stage.start(rule="what-if", target={"model": "new"})
    decisions = [stage.decide(f"u{n}", dry_run=True) for n in range(40)]
    arms = {(*served(each), each.decision.rule.id) for each in decisions}
    assert arms == {("candidate", "new", "what-if"), ("control", "old", "all")}
    stage.api.post(f"{stage.url}/promote")
    assert {stage.decide(f"u{n}").decision.selected.item for n in range(10)} == {"new"}


def test_a_rollout_inside_another_virtual_model_has_its_arm_on_the_decision(stage):
    stage.publish(RULE | {"target": {"model": "desk"}}, items=ITEMS)
    stage.start(rule=None, virtual_model="desk", steps=[100])
    assert served(stage.decide("ann")) == ("candidate", "new")


def test_what_the_new_target_reads_is_found_out(stage):
    stage.start(target={"tier": "auto"}, steps=[100])
    assert stage.decide("ann", prompt="Prove that the square root of 2 is irrational.").facts.signals


def test_the_judges_own_calls_take_no_part(stage):
    stage.start(steps=[100])
    decision = run_inline(route(RouteRequest(model="auto"), judging="rrt-1")).record.decision
    assert (decision.rollout, decision.selected.item) == (None, "old")
