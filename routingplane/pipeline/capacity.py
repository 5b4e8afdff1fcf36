"""Items' `rpm`, `tpm` and `max_parallel`, keys' `tpm`, and the count of running calls that `leastBusy` reads."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from routingplane.access.caller import Caller
from routingplane.audit.record import Call, Record
from routingplane.core import load
from routingplane.core.errors import TooMany
from routingplane.core.load import Limits, Load
from routingplane.core.threads import run_inline
from rules.engine.decide import decide
from rules.engine.decision import Decision
from rules.engine.policy import Policy
from rules.engine.request import Facts, Request
from rules.engine.vocabulary import DEFAULT_OUTPUT_TOKENS

# A service's decision counts as running until its `ttl_seconds`. A gateway call ends, or its lease does.
USUAL_TTL = 3600
_LONGEST_CALL = 86_400

# Calls that this process has chosen an item for, but not yet counted. A burst would otherwise all choose the same one.
_choosing = Counter[str]()


@lru_cache(8)
def _counted(policy: Policy) -> dict[str, Limits]:
    items = (policy.items[name].item for name in policy.counted)
    return {each.id: Limits(_name(each.id), each.rpm or 0, each.tpm or 0, each.max_parallel or 0) for each in items}


def _name(item: str) -> str:
    return f"item:{item}"


def _size(request: Request, facts: Facts) -> int:
    """What a call counts as until it settles. A limit that is only a ceiling says nothing of the answer's length."""
    output = DEFAULT_OUTPUT_TOKENS if request.max_output_tokens is None else request.max_output_tokens
    if facts.output_is_ceiling or facts.assumed_output == 0:
        output = min(output, facts.assumed_output or 0, DEFAULT_OUTPUT_TOKENS)
    return (request.input_tokens or 0) + output * facts.choices


def _seconds(request: Request, facts: Facts) -> int:
    return (request.ttl_seconds or USUAL_TTL) if facts.assumed_output is None else _LONGEST_CALL


async def note_running(facts: Facts, policy: Policy, virtual: str, scene: str | None) -> None:
    """Call just before `decide_with_room`, with no other wait between them."""
    counted = _counted(policy)
    items = [model.id for model in policy.reach(virtual, scene) if model.id in counted]
    found = await load.read([_name(item) for item in items])
    running = {item: each.running + _choosing[item] for item, each in zip(items, found, strict=True)}
    facts.running = {item: count for item, count in running.items() if count} or None


async def decide_with_room(policy: Policy, request: Request, facts: Facts, *, dry_run: bool = False) -> Decision:
    """Decide, and count the call on its item. Items that turn out to be full are noted, and it is decided again."""
    counted = _counted(policy)
    while True:
        decision = decide(policy, request, facts)
        if not (counted and decision.selected):
            return decision
        selected = decision.selected.item
        if not (items := [each.item for each in (decision.selected, *decision.fallbacks) if each.item in counted]):
            return decision
        size = _size(request, facts)
        too_small = {item for item in items if 0 < counted[item].tpm < size}
        # A call that is larger than an item's whole `tpm` goes there only if no other item could take it.
        if decision.routed and selected in too_small and any(each.item not in too_small for each in decision.fallbacks):
            facts.at_capacity = frozenset(too_small).union(facts.at_capacity or ())
            continue
        call_id = facts.seed if selected in counted and not dry_run else ""
        _choosing[selected] += 1
        try:
            limits = [counted[item] for item in items]
            waits = await load.take(limits, call_id, size, _seconds(request, facts))
        finally:
            _choosing[selected] -= 1
        if not (full := {item for item, wait in zip(items, waits, strict=True) if wait}):
            return decision
        facts.at_capacity = frozenset(full).union(facts.at_capacity or ())


async def move(record: Record, policy: Policy, item: str) -> bool:
    """Count a running decision on `item` and no longer on its other items, unless `item` is full."""
    counted, request, facts = _counted(policy), record.request, record.facts
    if item in counted and any(
        await load.take([counted[item]], record.id, _size(request, facts), _seconds(request, facts))
    ):
        return False
    if record.by_gateway:
        for other in _offered(record) & counted.keys() - {item}:
            await load.finish(_name(other), record.id, 0)
    return True


async def give_back(call_id: str, policy: Policy, item: str) -> None:
    """For a decision that was counted, and then may not run."""
    if item in _counted(policy):
        await load.finish(_name(item), call_id, None)


async def give_back_all(record: Record, policy: Policy) -> None:
    """`give_back` for its item, and for its key."""
    if record.decision.selected:
        await give_back(record.id, policy, record.decision.selected.item)
    if record.key_has_tpm and record.facts.key:
        await load.finish(f"key:{record.facts.key.id}", record.id, None)


async def end(record: Record, policy: Policy, calls: list[Call]) -> None:
    """A decision no longer runs. Its tries count at their true size from now on; with no tries, nothing is known."""
    if (key := record.facts.key) and record.key_has_tpm and (calls or record.status == "cancelled"):
        await load.finish(f"key:{key.id}", record.id, sum(map(_true_size, calls)))
    if not (counted := _counted(policy)) or not record.decision.selected:
        return
    selected, sizes = record.decision.selected.item, Counter[str]()
    for call in calls:
        sizes[call.item] += _true_size(call)
    if record.status == "expired":
        sizes[selected] = _size(record.request, record.facts)
    for item in ({selected, *sizes} if calls else _offered(record)) & counted.keys():
        # A service fails over by itself, and tells only now.
        uncounted = item in sizes and item != selected and not record.by_gateway
        await load.finish(_name(item), record.id, sizes[item], uncounted=uncounted)


def _offered(record: Record) -> set[str]:
    return {each.item for each in (record.decision.selected, *record.decision.fallbacks) if each}


def _true_size(call: Call) -> int:
    return call.tokens.input + call.tokens.output if call.tokens else 0


async def take_for_key(caller: Caller, request: Request, facts: Facts) -> None:
    assert caller.tpm is not None
    (wait,) = await load.take([Limits(f"key:{caller.id}", tpm=caller.tpm)], facts.seed, _size(request, facts))
    if wait:
        raise TooMany(f"This key is limited to {caller.tpm:,} tokens a minute.", retry_after=math.ceil(wait))


async def give_back_for_key(caller: Caller, call_id: str) -> None:
    await load.finish(f"key:{caller.id}", call_id, None)


async def retry_after(policy: Policy, record: Record) -> int:
    """The seconds until one of the items that were full has room."""
    counted = _counted(policy)
    full = [counted[item] for item in record.decision.full or _offered(record) if item in counted]
    waits = await load.take(full, "", _size(record.request, record.facts))
    return max(1, math.ceil(min(waits, default=0)))


def loads(items: Iterable[str]) -> dict[str, Load]:
    """Only items that have a limit, or that a `leastBusy` names, are counted."""
    items = list(items)
    return dict(zip(items, run_inline(load.read([_name(item) for item in items])), strict=True))
