from routingplane.client import Client
from tests.support.processes import eventually
from tests.trials.rollouts.conftest import ITEMS, RULE, USAGE

POLICY = {"providers": [{"id": "acme"}], "items": ITEMS, "rules": [RULE]}
# Four more workers, which skip the lock that lets only one run a job.
RIVALS = """
from concurrent.futures import ThreadPoolExecutor
from trials.tasks import check_rollouts
with ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda _: check_rollouts(), range(8)))
"""


def test_doubled_workers_count_each_call_once_and_take_one_step(production):
    production.publish(POLICY)
    plane = Client(production.url, production.key)
    rollout = plane.rollouts.start({"model": "new"}, rule="all", steps=[99, 100], step_seconds=0, min_calls=10)
    production.worker.kill()
    try:
        for user in range(20):
            plane.report(plane.route(model="auto", user_id=f"u{user}").id, USAGE)
        production.python(f"from routingplane.audit import writer; writer.drain()\n{RIVALS}")
    finally:
        production.worker.start()
    found = plane.rollouts.get(rollout.id)
    assert (found.status, found.percent, len(found.events)) == ("running", 100, 2)
    assert found.arms.control.calls + found.arms.candidate.calls == 20
    assert plane.rollouts.stop(rollout.id).status == "stopped"
    assert [each.id for each in plane.rollouts.list(status="stopped")] == [rollout.id]


def test_it_is_rolled_back_on_feedback_while_redis_is_away(production):
    production.publish(POLICY)
    plane = Client(production.url, production.key)
    rollout = plane.rollouts.start({"model": "new"}, rule="all", steps=[50])
    production.redis.kill()
    try:
        for decision in [plane.route(model="auto", user_id=f"u{user}") for user in range(50)]:
            plane.report(decision.id, USAGE)
            plane.feedback(decision.id, 0.9 if decision.rollout.arm == "control" else 0.1)
        eventually(lambda: plane.rollouts.get(rollout.id).status == "rolled_back")
    finally:
        production.redis.start()
