"""What keeping sessions on their item costs."""

from collections.abc import Iterator

from benchmarks import load
from benchmarks.report import Result
from benchmarks.stage import CHAT, Stage, chats

ACCOUNTS = [f"account-{number}" for number in range(4)]
SESSIONS = 200


def pool(stage: Stage) -> Iterator[Result]:
    """Gateway calls a second to a pool of four accounts, from sessions that are warm, and to one named model."""
    price = {"input": 3, "output": 15, "cache_read": "0.3"}
    items = [{"id": name, "provider": "local", "model": "model", "price": price} for name in ACCOUNTS]
    items.append({"id": "pool", "provider": "system", "target": {"models": ACCOUNTS}})
    stage.deployment.publish({"providers": [{"id": "local", "base_url": stage.provider.cached_url}], "items": items})

    def calls(model: str) -> load.Target:
        bodies = [
            body | {"model": model, "routing": {"session_id": f"{model}-{body['user']}"}}
            for body in chats(users=SESSIONS)
        ]
        return stage.ours(CHAT, bodies, budgeted=True)

    pooled, named = stage.rates({"pool": calls("pool"), "named": calls(ACCOUNTS[0])}).values()
    api = stage.deployment.api
    decision = api.post(CHAT, calls("pool").bodies[0], calls("pool").headers).headers["X-Routing-Decision"]
    assert "warm" in (why := api.get(f"/v1/decisions/{decision}")["why"]), f"the sessions were not warm: {why}"
    stage.publish(100, 20)
    yield load.ratio("Gateway rate, a pool with warm sessions, to a named model's", pooled, named, at_least=0.8)
