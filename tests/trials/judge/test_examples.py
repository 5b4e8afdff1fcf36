from datetime import UTC, datetime, timedelta

import pytest

from routingplane.audit import retention
from routingplane.pipeline import erasure
from routingplane.pipeline.judging import writing
from rules.learning.models import Training
from tests.rules.learning.samples import examples
from tests.trials.judge.scenery import PATH, TERMS, batch_of, collect
from trials.judge import tasks
from trials.judge.models import Example

pytestmark = pytest.mark.usefixtures("judge")


def users():
    return sorted(Example.objects.values_list("user_id", flat=True))


def test_erasing_a_user_removes_their_examples_even_one_that_was_being_made():
    for user in ("ann", "bob"):
        collect(examples(1), user_id=user)
    late = batch_of(examples(1), user_id="ann")
    assert erasure.erase("ann")["training examples"] == 1
    writing.write(late)
    assert users() == ["bob"]


def test_an_example_that_ends_after_learning_was_turned_off_is_not_kept(api):
    late = batch_of(examples(1))
    api.put(PATH, TERMS | {"learning": None})
    writing.write(late)
    assert users() == []


def test_retention_removes_old_examples():
    now = datetime.now(UTC)
    collect(examples(1), now - timedelta(9), user_id="old")
    collect(examples(1), now - timedelta(6), user_id="new")
    retention.prune(now, days=7)
    assert users() == ["new"]


def test_a_project_keeps_only_its_newest_examples(monkeypatch):
    monkeypatch.setattr("trials.judge.examples.MAX_EXAMPLES", 2)
    for age in range(4):
        collect(examples(1), datetime.now(UTC) - timedelta(age), user_id=str(age))
    tasks.trim_examples()
    assert users() == ["0", "1"]


def test_training_offers_a_rollout_with_its_saving_and_its_loss(api):
    collect(examples(40))
    collect(examples(3), model="opus")
    assert api.post(f"{PATH}/train").status_code == 202
    shown = api.get(PATH).json()
    assert [(each["rule"], each["examples"]) for each in shown["sources"]] == [("everyone", 40), (None, 3)]
    (trained,) = shown["trainings"]
    assert (trained["status"], trained["router"], trained["apgr"]) == ("trained", "live-default-everyone@1", 0.75)
    # Half of the prompts need the strong model. With 40% on it, 10% fail, and 60% cost a tenth.
    offer = trained["offer"]
    assert (offer["strong_share"], offer["saving"], offer["score_loss"]) == (0.4, 0.54, 0.1)
    assert api.post("/v1/rollouts", {"rule": trained["rule"], "target": offer["target"]}).status_code == 201


def test_only_the_present_pairs_examples_are_trained_on(api):
    collect(examples(10))
    api.put(PATH, TERMS | {"learning": {"weak": "critic", "strong": "opus"}})
    error = api.post(f"{PATH}/train").json()["error"]
    assert (error["code"], "has collected 0" in error["message"]) == ("too_few_examples", True)
    assert api.call("DELETE", f"{PATH}/examples").json()["deleted"] == 10


def test_a_second_click_starts_no_second_training(api, settings):
    collect(examples(10))
    settings.JOBS_RUN_INLINE = False
    assert [api.post(f"{PATH}/train").status_code for _ in range(2)] == [202, 409]
    assert Training.objects.count() == 1
