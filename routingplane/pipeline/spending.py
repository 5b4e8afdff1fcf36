"""A decision as billing sees it: who spends, under which limits, and the posting that books a change."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from billing.ledger import Line, Posting, Shortfall, Stub, prepare
from billing.payers import Limit, Payer
from billing.scopes import Spender
from routingplane.audit.record import LEASE, Record, encode
from rules.engine.request import Facts, Request

# What fits in a ticket's columns.
_LARGEST = 2**62


class Change(NamedTuple):
    """`record` is the decision after the change. `lines` are booked with it, if `limits` have room for them."""

    record: Record
    lines: list[Line]
    limits: Sequence[Limit] = ()


def spender(request: Request, facts: Facts) -> Spender:
    return Spender(request.user_id, facts.key.id if facts.key else None, request.metadata)


def spender_of(record: Record) -> Spender:
    return spender(record.request, record.facts)


def prepare_hold(payer: Payer, who: Spender, now: datetime) -> None:
    """Call before a transaction in which this spender will hold money."""
    prepare([(who, payer.limits_for(who))], now)


def needs(record: Record, limit: Limit) -> int:
    """The decision's estimate in the limit's own unit."""
    return (record.decision.estimate_credits if limit.is_wallet else record.decision.estimate) or 0


def posting(record: Record, lines: list[Line], now: datetime, waits_for: Shortfall | None = None) -> Posting:
    amount = min(record.decision.estimate or 0, _LARGEST) if record.status == "paused" else record.held or 0
    text = encode(record).decode()
    stub = Stub(record.status, amount, record.policy_version, _due_at(record, now), text, record.held_credits)
    if waits_for:
        stub.queue, stub.needs = waits_for.queue, waits_for.needs
    request, key, requested = record.request, record.facts.key, record.decision.requested
    return Posting(
        record.id,
        record.revision,
        record.project,
        request.user_id or "",
        now,
        record.period_at,
        lines,
        stub,
        key.id if key else None,
        requested.item if requested else None,
        request.metadata or None,
        record.prepaid,
    )


def _due_at(record: Record, now: datetime) -> datetime | None:
    """When the decision expires, unless it has ended. A gateway call's lease is renewed while it runs."""
    if record.status == "run" and record.by_gateway:
        return now + LEASE
    is_open = record.status == "paused" or (record.status == "run" and record.held is not None)
    return record.expires_at if is_open else None
