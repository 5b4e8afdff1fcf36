import pytest

from routingplane.pipeline import settling
from rules import draft, publish, workflow
from rules.engine.document import parse
from rules.models import Rule, Version
from rules.signals import rollout_moved
from tests.trials.rollouts.conftest import ITEMS, PLAN, RULE
from trials.judge.models import Judge
from trials.rollouts import lifecycle

QUICK = {"steps": [20, 60], "step_seconds": 0, "min_calls": 2}
OTHER_RULE = {"id": "vip", "priority": 5, "condition": {"users": ["ann"]}, "target": {"model": "other"}}


@pytest.mark.parametrize(
    ("terms", "param", "words"),
    [
        ({"steps": [50, 25]}, "steps", "out of order"),
        ({"steps": [25, 25]}, "steps", "out of order"),
        ({"steps": []}, "steps", "steps"),
        ({"steps": [0]}, "steps[0]", "steps"),
        ({"steps": [101]}, "steps[0]", "100"),
        ({"guards": {"mood": 1}}, "guards.mood", "mood"),
        ({"guards": {"error_rate": -1}}, "guards.error_rate", "error_rate"),
        ({"target": {"model": "old"}}, "target", "the same"),
        ({"target": {"model": "neww"}}, "target.model", 'the closest is "new"'),
        ({"target": {"model": "auto"}}, "target.model", "not Auto"),
        ({"rule": "nonesuch"}, "rule", "No rule"),
        ({"rule": None}, "rule", "required"),
        ({"virtual_model": "desk"}, "rule", "only one"),
        ({"rule": None, "virtual_model": "old"}, "virtual_model", "No virtual model"),
        ({"rule": None, "virtual_model": "desk", "target": {"model": "desk"}}, "target", "circle"),
    ],
)
def test_a_plan_that_makes_no_sense_is_refused_and_changes_nothing(stage, terms, param, words):
    before, reply = publish.newest().number, stage.api.post("/v1/rollouts", PLAN | terms)
    error = reply.json()["error"]
    assert (reply.status_code, error["param"]) == (400, param)
    assert words in error["message"]
    assert (publish.newest().number, stage.api.get("/v1/rollouts").json()["data"]) == (before, [])


def test_every_step_and_the_ending_is_a_version_and_an_alert(stage):
    sent, first = [], publish.newest().number + 1

    def listen(event, **_):
        sent.append(event)

    rollout_moved.connect(listen)
    assert stage.start(**QUICK)["percent"] == 20
    early = stage.call("candidate", 1)[0]
    assert "1 more call" in stage.state()["why"]
    stage.call("candidate", 1)
    assert stage.state()["percent"] == stage.state()["percent"] == 60
    stage.call("candidate", 2)
    state = stage.state()
    assert (state["status"], state["percent"]) == ("promoted", 100)
    assert [each["policy_version"] for each in state["events"]] == [first, first + 1, first + 2]
    assert 'Rollout of rule "all": It went up to 60%' in Version.objects.get(number=first + 1).note
    assert sent == ["rollout.stepped", "rollout.stepped", "rollout.ended"]
    assert (stage.policy()["rules"][0]["target"], stage.policy()["rollouts"]) == (PLAN["target"], [])
    assert publish.draft_digest() == publish.newest().digest
    assert stage.api.route(model="auto")["rollout"] is None
    replayed = stage.api.get(f"/v1/decisions/{early.id}").json()
    assert (replayed["rollout"]["arm"], replayed["trace"]["rules"][0]["reason"]) == ("candidate", "matched")


def test_a_step_waits_for_its_time(stage):
    stage.start(**QUICK | {"step_seconds": 600})
    stage.call("candidate", 2)
    state = stage.state()
    assert state["percent"] == 20
    assert "the step to 60% needs 10 minutes" in state["why"]


def test_a_worker_that_read_the_rollout_before_another_stepped_it_takes_no_step(stage, monkeypatch):
    stage.start(**QUICK)
    stage.call("candidate", 2)
    locked = lifecycle._locked

    def after_the_other_worker(rollout_id):
        monkeypatch.undo()
        stage.state()
        return locked(rollout_id)

    monkeypatch.setattr(lifecycle, "_locked", after_the_other_worker)
    state = stage.state()
    assert (state["status"], state["percent"], len(state["events"])) == ("running", 60, 2)


def test_a_worker_that_dies_in_a_step_leaves_nothing_of_it(stage, monkeypatch):
    stage.start(**QUICK)
    stage.call("candidate", 2)
    with monkeypatch.context() as patched:
        patched.setattr(publish, "touch", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            stage.state()
    assert stage.api.get(stage.url).json()["percent"] == draft.rollouts()[0].percent == 20
    assert [len(stage.state()["events"]) for _ in range(2)] == [2, 2]


@pytest.mark.parametrize(("verb", "other", "model"), [("stop", "promote", "old"), ("promote", "stop", "new")])
def test_it_ends_by_hand_in_one_way_only(stage, verb, other, model):
    stage.start(rule=None, virtual_model="desk")
    assert [stage.api.post(f"{stage.url}/{each}").status_code for each in (verb, verb, other)] == [200, 200, 409]
    assert {stage.api.route(model="desk", user_id=f"u{n}")["selected"]["item"] for n in range(20)} == {model}
    assert publish.draft_digest() == publish.newest().digest
    assert stage.start(rule=None, virtual_model="desk", target={"model": "other"})["status"] == "running"


@pytest.mark.parametrize(
    ("rules", "items", "words"),
    [
        ([RULE | {"target": {"model": "other"}}], ITEMS, "target was edited"),
        ([RULE | {"shadow": True}], ITEMS, "target was edited"),
        ([OTHER_RULE], ITEMS, '"all" was deleted'),
        ([RULE], [each for each in ITEMS if each["id"] != "new"], "deleted a model"),
    ],
)
def test_an_edit_to_its_target_stops_it_and_says_so(stage, rules, items, words):
    stage.start()
    assert stage.publish(*rules, items=items).stops == ("all",)
    state = stage.state()
    assert (state["status"], stage.policy()["rollouts"]) == ("stopped", [])
    assert words in state["why"]


def test_other_edits_and_old_files_neither_stop_it_nor_turn_it_back(stage):
    stage.start(**QUICK)
    exported = stage.policy()
    stage.call("candidate", 2)
    stage.state()
    assert stage.publish(RULE | {"name": "Renamed"}, OTHER_RULE).stops == ()
    assert stage.api.put("/v1/policy", exported).status_code == 200
    assert (stage.state()["status"], stage.policy()["rollouts"][0]["percent"]) == ("running", 60)
    stage.api.post(f"{stage.url}/stop")
    stage.api.put("/v1/policy", exported)
    assert stage.policy()["rollouts"] == []


def test_only_a_rollback_past_its_start_stops_it(stage):
    before = publish.newest().number
    stage.start()
    stage.publish(RULE, OTHER_RULE)
    publish.roll_back(before + 1, "ann")
    assert stage.state()["status"] == "running"
    publish.roll_back(before, "ann")
    assert "rollback to before its start" in stage.state()["why"]
    publish.roll_back(before + 1, "ann")
    assert (stage.state()["status"], stage.policy()["rollouts"]) == ("stopped", [])


def test_an_edit_cannot_close_a_circle_through_a_candidate(stage):
    outer = {"id": "outer", "provider": "system", "target": {"model": "old"}}
    stage.publish(items=[*ITEMS, outer])
    stage.start(rule=None, virtual_model="desk", target={"model": "outer"})
    items = [*ITEMS, outer | {"target": {"model": "desk"}}]
    reply = stage.api.put("/v1/policy", {"format": 1, "providers": [{"id": "acme"}], "items": items})
    assert "circle" in reply.json()["error"]["message"]


def edit_draft(**columns):
    with publish.editing("ann"):
        Rule.objects.filter(id="all").update(**columns)


def test_under_review_it_starts_with_the_draft_and_then_needs_no_approval(stage):
    workflow.configure(enabled=True, second_person=True)
    assert stage.start(**QUICK)["status"] == stage.state()["status"] == "pending"
    assert stage.api.route(model="auto")["rollout"] is None
    assert workflow.state().notes[-1][1].startswith('Rollout of rule "all", starting at')
    assert stage.api.post(f"{stage.url}/promote").status_code == 409
    workflow.approve("bob", seen := publish.draft_digest())
    workflow.publish_draft("bob", seen)
    for expected in (60, 100):
        stage.call("candidate", 2)
        assert stage.state()["percent"] == expected
    assert (publish.draft_digest(), workflow.state().editors) == (publish.newest().digest, [])


@pytest.mark.parametrize("discard", [True, False])
def test_one_that_leaves_the_draft_never_starts(stage, discard):
    workflow.configure(enabled=True, second_person=False)
    stage.start()
    workflow.discard(publish.draft_digest()) if discard else stage.api.post(f"{stage.url}/stop")
    assert (stage.state()["status"], workflow.state().editors) == ("stopped", [])
    assert stage.start()["status"] == "pending"


def test_its_moves_neither_publish_a_draft_nor_lose_it_or_its_approval(stage):
    stage.start(**QUICK)
    workflow.configure(enabled=True, second_person=True)
    edit_draft(name="Not live yet")
    workflow.approve("bob", publish.draft_digest())
    for _ in range(2):
        stage.call("candidate", 2)
        stage.state()
    assert stage.policy()["rules"] == [{"id": "all", "name": "all", "target": PLAN["target"]}]
    assert workflow.state().editors == ["ann"]
    workflow.publish_draft("bob", publish.draft_digest())
    assert stage.policy()["rules"] == [{"id": "all", "name": "Not live yet", "target": PLAN["target"]}]


def test_a_drafted_edit_of_its_target_stops_nothing_yet_and_outlives_a_promotion(stage):
    stage.start()
    workflow.configure(enabled=True, second_person=False)
    edit_draft(target={"model": "other"})
    assert stage.state()["status"] == "running"
    stage.api.post(f"{stage.url}/promote")
    assert (stage.policy()["rules"][0]["target"], draft.read().rules[0].target.model) == (PLAN["target"], "other")


def test_a_file_from_another_installation_starts_none(stage):
    stage.start()
    exported = stage.policy()
    exported["rollouts"][0]["id"] = "ro-elsewhere"
    stage.api.post(f"{stage.url}/stop")
    assert draft.checked(parse(exported)).rollouts == []


def test_a_candidate_that_fails_until_it_is_cooled_down_is_rolled_back(stage):
    stage.start()
    stage.call("candidate", 3, item="old", attempts=[settling.Attempt("new")])
    assert stage.decide("anyone", model="new", dry_run=True).status == "rejected"
    assert stage.state()["status"] == "running"
    stage.call("control", 40)
    state = stage.state()
    assert (state["status"], "error rate was 100.0%" in state["why"]) == ("rolled_back", True)


def test_a_candidate_that_has_served_no_call_is_not_promoted(stage):
    stage.start(step_seconds=0, min_calls=2)
    stage.call("candidate", 2, item="old", attempts=[settling.Attempt("new")])
    assert stage.state()["status"] == "running"
    stage.call("candidate", 1)
    assert stage.state()["status"] == "promoted"


def test_a_target_whose_models_are_all_disabled_is_refused(stage):
    stage.publish(items=[*ITEMS, {"id": "off", "provider": "acme", "enabled": False}])
    assert "disabled" in stage.api.post("/v1/rollouts", PLAN | {"target": {"model": "off"}}).json()["error"]["message"]


def test_deleting_a_model_warns_of_its_rollouts_judges_and_keys(stage, staff):
    stage.start()
    stage.api.post("/v1/keys", {"name": "Narrow", "models": ["new"]})
    Judge.objects.create(project="default", model="new", percent=5)
    page = staff("operator").get("/admin/catalog/item/new/delete/").text
    assert [words in page for words in ("rollout of all.", "their models: Narrow.", "that work: default.")] == [
        True
    ] * 3
