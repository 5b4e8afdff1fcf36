from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from routingplane.audit import results
from routingplane.pipeline import escalating
from routingplane.pipeline.settling import Attempt
from tests.trials.rollouts.conftest import ITEMS
from trials.models import ObservationBatch, Rollout, Witness
from trials.rollouts import evidence
from trials.tasks import check_rollouts


def test_a_failed_try_is_an_error_though_a_fallback_served(stage):
    stage.start()
    stage.call("control", 20)
    # They are decided first, since failures soon take the item out of service.
    for record in [stage.decide(user) for user in stage.users("candidate", 20)]:
        stage.settle(record, item="old", attempts=[Attempt("new")])
    state = stage.state()
    assert (state["status"], state["percent"], state["arms"]["candidate"]["errors"]) == ("rolled_back", 0, 20)
    assert "error rate was 100.0% against the control's 0.0%" in state["why"]
    assert stage.policy()["rollouts"] == []


def test_feedback_rolls_it_back(stage):
    stage.start()
    records = {0.9: stage.call("control", 20), 0.2: stage.call("candidate", 20)}
    assert "no data to compare on score" in stage.state()["why"]
    for score, some in records.items():
        for record in some:
            stage.api.post(f"/v1/decisions/{record.id}/feedback", {"score": score})
    assert "score was 0.20 against the control's 0.90" in stage.state()["why"]


def test_latency_rolls_it_back(stage):
    stage.start(guards={"latency": 0.25})
    stage.call("control", 20, latency_ms=1000)
    stage.call("candidate", 20, latency_ms=3000)
    assert "latency was 3,000 ms" in stage.state()["why"]


@pytest.mark.parametrize(("price", "status"), [(10, "running"), (30, "rolled_back")])
def test_a_higher_price_counts_against_the_candidate_and_a_cold_cache_does_not(stage, price, status):
    rates = {"input": price, "output": price, "cache_read": 1}
    stage.publish(items=[each | {"price": rates} if each["id"] == "new" else each for each in ITEMS])
    stage.start(guards={"cost": 0.25})
    usage = {"prompt_tokens": 9000, "completion_tokens": 10}
    stage.call("control", 20, usage=usage | {"prompt_tokens_details": {"cached_tokens": 8500}})
    stage.call("candidate", 20, usage=usage)
    assert stage.state()["status"] == status


def test_a_decision_has_one_score_and_a_persons_replaces_a_models(stage):
    stage.start()
    [record] = stage.call("candidate", 1)

    def score():
        found = stage.state()["arms"]["candidate"]["score"]
        return round(found["mean"], 6), found["calls"]

    escalating.scores_by_model([(record, 0.3, "other")])
    assert score() == (0.3, 1)
    escalating.score(record, 0.9)
    escalating.scores_by_model([(record, 0.1, "other")])
    assert score() == (0.9, 1)
    escalating.score(record, 0.7)
    assert score() == (0.7, 1)
    shown = stage.api.get(f"/v1/decisions/{record.id}").json()
    assert (shown["score"], shown["judge_score"], shown["judged_by"]) == (0.7, 0.1, "other")


def test_a_call_counts_once_it_has_settled_and_only_once(stage):
    rollout = stage.start(steps=[100])
    record = stage.decide("ann")
    assert stage.state()["arms"]["candidate"]["calls"] == 0
    results.write([stage.settle(record)] * 2)
    stage.settle(record)
    stage.settle(stage.decide("ann"))
    candidate = stage.state()["arms"]["candidate"]
    assert (candidate["calls"], candidate["users"]) == (2, 1)
    stage.decide("bob", model="old")
    assert len(stage.api.get(f"/v1/decisions?rollout={rollout['id']}").json()["data"]) == 2
    metric = f'routingplane_rollout_calls{{arm="candidate",rollout="{rollout["id"]}",subject="all"}} 2.0'
    assert metric in stage.api.get("/metrics").content.decode()


def test_a_check_reads_only_what_is_new(stage):
    stage.start(steps=[100])
    stage.call("candidate", 30)
    check_rollouts()
    assert not ObservationBatch.objects.exists()
    stage.call("candidate", 1)
    with CaptureQueriesContext(connection) as queries:
        check_rollouts()
    reads = [each["sql"] for each in queries if each["sql"].startswith("SELECT")]
    assert not any("audit_result" in each for each in reads)
    [of_witnesses] = [each for each in reads if "trials_witness" in each]
    assert of_witnesses.partition(" IN (")[2].count("'") == 2


def test_the_chart_keeps_few_points_however_long_it_runs(stage, monkeypatch):
    monkeypatch.setattr(evidence, "MOST_POINTS", 10)
    stage.start(steps=[100])
    began = timezone.now()
    for hour in range(40):
        stage.call("candidate", 1)
        evidence.fold(began + timedelta(hours=hour))
    hours = [round((each.at - began.timestamp()) / 3600) for each in evidence.points_of(Rollout.objects.get())]
    assert 5 <= len(hours) <= 10
    assert (hours[0], hours[-1]) == (0, 39)


def test_users_rows_go_on_erasure_and_after_the_end_while_the_sums_stay(stage):
    stage.start(steps=[100])
    stage.call("candidate", 3)
    check_rollouts()
    assert evidence.forget("u0") == 1
    stage.api.post(f"{stage.url}/stop")
    evidence.prune(timezone.now())
    assert Witness.objects.count() == 2
    evidence.prune(timezone.now() + 2 * evidence.LATE)
    assert (Witness.objects.count(), stage.state()["arms"]["candidate"]["calls"]) == (0, 3)
