import pytest

from routingplane.audit import writer
from routingplane.core.threads import run_inline
from routingplane.pipeline import settling
from routingplane.pipeline.routing import RouteRequest, route
from trials.tasks import check_rollouts

PRICE = {"input": 10, "output": 10, "cache_read": 1}
ITEMS = [
    *({"id": name, "provider": "acme", "price": PRICE} for name in ("old", "other")),
    {"id": "new", "provider": "acme", "price": PRICE, "context_window": 50_000},
    {"id": "desk", "provider": "system", "target": {"model": "old"}},
]
RULE = {"id": "all", "target": {"model": "old"}}
PLAN = {"rule": "all", "target": {"model": "new", "fallbacks": ["old"]}, "steps": [50]}
USAGE = {"input_tokens": 100, "output_tokens": 10}


class Stage:
    def __init__(self, api, set_policy):
        self.api, self._set_policy = api, set_policy
        self.publish()

    def publish(self, *rules, items=ITEMS):
        return self._set_policy(items=items, rules=list(rules) or [RULE])

    def start(self, **terms):
        reply = self.api.post("/v1/rollouts", PLAN | terms)
        assert reply.status_code in (201, 202), reply.json()
        self.url = f"/v1/rollouts/{reply.json()['id']}"
        return reply.json()

    def state(self):
        """After a turn of the job."""
        check_rollouts()
        return self.api.get(self.url).json()

    def policy(self):
        return self.api.get("/v1/policy").json()

    def decide(self, user, **fields):
        return run_inline(route(RouteRequest(**{"model": "auto", "user_id": user, **fields}))).record

    def users(self, arm, count, **fields):
        """Users who are drawn for an arm."""
        names = (f"u{n}" for n in range(10_000))
        drawn = (name for name in names if self.decide(name, dry_run=True, **fields).decision.rollout.arm == arm)
        return [next(drawn) for _ in range(count)]

    def settle(self, record, **report):
        settled = run_inline(settling.report(record, settling.Report(**{"usage": USAGE, **report})))
        writer.drain()
        return settled

    def call(self, arm, count, **report):
        return [self.settle(self.decide(user), **report) for user in self.users(arm, count)]


@pytest.fixture
def stage(api, set_policy):
    return Stage(api, set_policy)
