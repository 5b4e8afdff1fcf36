"""The servers that the measures share. Each starts when it is first asked for."""

import contextlib
from functools import cached_property, partial
from typing import Any

from benchmarks import load
from benchmarks.peers import LiteLLM, Peer, Portkey
from benchmarks.policies import USERS, policy
from benchmarks.provider import Provider
from tests.support.deployment import Deployment
from tests.support.servers import scratch_directory

CHAT = "/v1/chat/completions"
BUDGETED = "budgeted"
QUESTION = "What is the capital of Australia?"


def chats(text: str = QUESTION, users: int = USERS) -> list[dict[str, Any]]:
    messages = [{"role": "user", "content": text}]
    return [{"model": "auto", "messages": messages, "max_tokens": 100, "user": f"user-{user}"} for user in range(users)]


def target_on(deployment: Deployment, path: str, bodies: Any, key: str) -> load.Target:
    processes = [*deployment.webs, deployment.worker, deployment.postgres, deployment.redis]
    return load.Target(deployment.webs[0].port, path, bodies, {"Authorization": f"Bearer {key}"}, processes)


class Stage(contextlib.ExitStack):
    def __init__(self, rounds: int, seconds: int, minutes: float) -> None:
        super().__init__()
        self.rounds, self.seconds, self.minutes = rounds, seconds, minutes
        self.directory = self.enter_context(scratch_directory())

    @cached_property
    def provider(self) -> Provider:
        return self.enter_context(Provider(self.directory))

    @cached_property
    def litellm(self) -> Peer:
        return self.enter_context(LiteLLM(self.directory, self.provider.url))

    @cached_property
    def portkey(self) -> Peer:
        return self.enter_context(Portkey(self.directory, self.provider.url))

    @cached_property
    def deployment(self) -> Deployment:
        return self.deploy(self)

    def deploy(self, cleanup: contextlib.ExitStack, env: dict[str, str] | None = None) -> Deployment:
        """One web process and the Celery worker, on PostgreSQL and Redis that write to disk."""
        deployment = cleanup.enter_context(Deployment(services=True, durable=True, blank=True, env=env))
        deployment.postgres.make_log_files()
        deployment.publish(policy(100, 20, self.provider.url))
        # While nobody has preferences, no request would have to look for its user's.
        deployment.api.put("/v1/users/someone/preferences", {"defaults": {"chat": "item-0"}})
        deployment.api.put(f"/v1/projects/{BUDGETED}", {})
        reply = deployment.api.put(f"/v1/projects/{BUDGETED}/budgets/main", {"cap_usd": "1000000"})
        assert reply.status == 200, reply
        return deployment

    @cached_property
    def keys(self) -> dict[bool, str]:
        return {False: self.deployment.create_key("service"), True: self.deployment.create_key("service", BUDGETED)}

    def publish(self, rules: int, items: int) -> None:
        self.deployment.publish(policy(rules, items, self.provider.url))
        load.wait_until_idle(self.ours("").processes)

    def ours(self, path: str, bodies: Any = (), budgeted: bool = False) -> load.Target:
        return target_on(self.deployment, path, bodies, self.keys[budgeted])

    def theirs(self, peer: Peer, bodies: Any) -> load.Target:
        return load.Target(peer.port, CHAT, bodies, peer.headers, [peer])

    def warm_up(self, target: load.Target) -> None:
        load.latencies(target, 5)  # a refusal is shown here with its reason; wrk would only count it
        # A user's first request reads their trial count and preferences from the database, and later ones do not.
        if load.rate(target, 2).requests < len(target.bodies):
            load.rate(target, 2)

    def rates(self, targets: dict[str, load.Target]) -> dict[str, load.Rate]:
        for target in targets.values():
            if target.bodies:
                self.warm_up(target)
        contenders = {name: partial(load.rate, target, self.seconds) for name, target in targets.items()}
        return {name: load.median_rate(rates) for name, rates in load.interleave(self.rounds, contenders).items()}
