"""A request's session: which it is, what is known of it before deciding, and what a settled call adds to that."""

from routingplane.audit.record import Call, Record
from routingplane.pipeline.sessions import like_traffic, store
from routingplane.pipeline.sessions.like_traffic import LONG_SECONDS, SHORT_SECONDS
from routingplane.pipeline.sessions.store import Session, Warmth
from rules.engine.policy import Policy
from rules.engine.pricing import Tokens
from rules.engine.request import Facts, Request, SessionFacts
from rules.engine.vocabulary import MAX_ID
from rules.engine.warmth import LEAST_CACHED

_MOST_WARM_ITEMS = 8
# A report that comes later than this after its decision says when it was sent, not when the call ended.
_LONGEST_CALL_SECONDS = 900


def session_id(project: str, client_session: str | None, opening: bytes | None) -> str | None:
    """For a gateway request that names no `session_id`."""
    if client_session and len(client_session) <= MAX_ID and client_session.isprintable():
        return client_session
    name = client_session.encode(errors="replace") if client_session else opening
    return f"opening-{store.digest(project, name).hex()}" if name else None


def _key(request: Request) -> bytes:
    return store.digest(request.project or "", (request.session_id or "").encode())


async def note_session(facts: Facts, request: Request, *, turns: int = 0, in_tool_loop: bool = False) -> None:
    """`turns` is the number of answers that the request itself shows the conversation to have had."""
    if not request.session_id:
        return
    now = facts.now.timestamp()
    session = await store.get(_key(request))
    if session and now > session.at + store.KEPT_SECONDS:
        session = None
    with like_traffic.lock:
        kind = like_traffic.kind_of(request)
        kind.count_firsts(now)
        further = round(kind.further_calls(max(turns, session.calls if session else 0)), 1)
        added = round(kind.added / kind.later) if kind.later else 0
        output = round(kind.output / kind.calls) if further and kind.calls else None
    if session:
        cached = session.cached(now)
        item = session.item if session.item in cached else None
        facts.session = SessionFacts(
            item, cached, in_tool_loop, further, session.item, added, output, session.candidate_of
        )
    elif further or in_tool_loop:
        facts.session = SessionFacts(None, {}, in_tool_loop, further, None, added, output)


async def note_call(record: Record, policy: Policy, call: Call) -> None:
    """Remember a call that was served."""
    request, tokens = record.request, call.tokens
    if not (request.session_id and tokens and call.outcome == "ok"):
        return
    large, used_cache = tokens.input >= LEAST_CACHED, bool(tokens.cache_read or tokens.cache_write)
    # A small call matters only as part of a tool loop, which stays on one model.
    if not (large or used_cache or (record.decision.routed and like_traffic.has_tools(request))):
        return
    began, key = record.period_at.timestamp(), _key(request)
    before = await store.get(key)
    if before and began > before.at + store.KEPT_SECONDS:
        before = None
    with like_traffic.lock:
        like_traffic.kind_of(request).learn(before, tokens, began)
    ended = record.settlement.at.timestamp() if record.settlement else began
    at = round(min(ended, began + _LONGEST_CALL_SECONDS))
    warm = {item: before.warm[item] for item in before.cached(began)} if before else {}
    if used_cache or (large and policy.items[call.item].caches):
        lifetime = _lifetime(tokens, warm.pop(call.item, None))
        warm = dict([*warm.items(), (call.item, Warmth(tokens.input, at, lifetime))][-_MOST_WARM_ITEMS:])
    arm, calls = record.decision.rollout, before.calls + 1 if before else 1
    candidate_of = arm.id if arm and arm.arm == "candidate" else None
    await store.put(key, Session(calls, at, call.item, tokens.input, warm, candidate_of))


def _lifetime(tokens: Tokens, before: Warmth | None) -> int:
    """A cache that is only read keeps the lifetime that it was written with."""
    if tokens.cache_write_1h:
        return LONG_SECONDS
    return before.lifetime if before and not tokens.cache_write else SHORT_SECONDS
