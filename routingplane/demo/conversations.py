"""Made-up conversations with the virtual models, whose providers keep a prompt cache as real ones do."""

from datetime import datetime, timedelta
from random import Random
from typing import NamedTuple

from routingplane.access.caller import Caller
from routingplane.audit.record import Call, Record
from routingplane.core.threads import run_inline
from routingplane.demo.tenants import SHOPPERS, Callers
from routingplane.pipeline import settling
from routingplane.pipeline.routing import GatewayRequest, RouteRequest, route
from rules.engine.policy import Policy
from rules.engine.pricing import Tokens
from rules.engine.request import GatewayFacts

_MAX_OUTPUT = 1500
_LONGEST = timedelta(hours=2)


class Kind(NamedTuple):
    """`opening` is the size of the first request, and `turns` the most calls that a conversation has."""

    key: str
    model: str
    protocol: str
    opening: int
    turns: int
    users: tuple[str | None, ...] = (None,)


_KINDS = (
    Kind("laptop-301", "coder", "messages", 14_000, 14),
    Kind("laptop-302", "coder", "responses", 9_000, 10),
    Kind("review-bot", "coder", "messages", 20_000, 5),
    Kind("help-desk", "support", "chat", 4_000, 7, ("user-102", "user-106", "user-110")),
    Kind("storefront", "support", "chat", 3_000, 6, SHOPPERS),
)


def hold_conversations(day: int, starts: datetime, ends: datetime, policy: Policy, callers: Callers) -> None:
    chance = Random(day)
    for kind in _KINDS:
        begins = starts + (ends - starts - _LONGEST) * chance.random()
        _converse(chance, kind, f"{kind.key}-{day}", begins, policy, callers[kind.key])


def _converse(chance: Random, kind: Kind, session: str, now: datetime, policy: Policy, caller: Caller) -> None:
    size, user_id = kind.opening, chance.choice(kind.users)
    gateway = GatewayRequest(_MAX_OUTPUT, GatewayFacts(kind.protocol))
    for _ in range(chance.randint(kind.turns // 2, kind.turns)):
        asked = RouteRequest(
            model=kind.model, user_id=user_id, session_id=session, input_tokens=size, max_output_tokens=_MAX_OUTPUT
        )
        record = run_inline(route(asked, caller, gateway=gateway, now=now)).record
        if record.status != "run":
            return
        output = int(_MAX_OUTPUT * chance.betavariate(2, 5))
        _answer(chance, record, policy, output)
        size += output + int(chance.lognormvariate(6.5, 0.7))
        # Now and then the person steps away, and the cache lapses.
        now += timedelta(seconds=chance.uniform(10, 90) if chance.random() > 0.06 else 420)


def _answer(chance: Random, record: Record, policy: Policy, output: int) -> None:
    """One try in twenty is refused, so that the session has to move to another deployment."""
    selected, fallbacks, session = record.decision.selected, record.decision.fallbacks, record.facts.session
    assert selected
    item, refused = selected.item, []
    if fallbacks and chance.random() < 0.05:
        item, refused = fallbacks[0].item, [Call(item, "rate_limited")]
    model, size = policy.items[item].item, record.request.input_tokens or 0
    read = session.cached.get(item, 0) if session else 0
    written = size - read if model.price and model.price.cache_write else 0
    latency = int((model.latency_ms or 2000) * chance.lognormvariate(0, 0.3))
    call = Call(item, "ok", Tokens(size, output, read, written), latency)
    run_inline(settling.settle(record, call, refused, estimated=chance.random() < 0.02, now=record.created_at))
