"""Budget, last: a decided request runs, pauses or is rejected."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from billing.balances import standing
from billing.ledger import MAX_LINE, Line, Shortfall
from billing.models import Ticket
from billing.payers import Limit, Payer
from routingplane.audit import store
from routingplane.audit.record import Blocked, Record
from routingplane.core import database, threads
from routingplane.core.errors import Invalid, TooMany
from routingplane.pipeline.shrinking import shrunk
from routingplane.pipeline.spending import needs, spender_of
from routingplane.pipeline.transitions import commit
from rules.engine.decision import Decision
from rules.engine.money import spell
from rules.engine.reasons import Reason

DEFAULT_TTL = 3600
MAX_PAUSED = 10_000
# These places in the queue are given out one at a time, under a lock.
_LAST_PLACES = 2000
LONGEST_PAUSE = timedelta(days=7)


def deadline(record: Record, now: datetime) -> datetime:
    return now + timedelta(seconds=record.request.ttl_seconds or DEFAULT_TTL)


def hold_line(record: Record) -> Line:
    """The line that holds all that the record says is held."""
    assert record.decision.selected
    item, version = record.decision.selected.item, record.policy_version
    return Line("hold", record.held or 0, item=item, policy_version=version, held_credits=record.held_credits)


def holding(record: Record, limits: list[Limit]) -> Record:
    """The record with its estimates held under these limits."""
    prepaid, decision = any(limit.is_wallet for limit in limits), record.decision
    credits = (decision.estimate_credits or 0) if prepaid else 0
    return replace(record, held=(decision.estimate or 0) if limits else None, prepaid=prepaid, held_credits=credits)


def missing_rate(decision: Decision, limits: list[Limit]) -> Reason | None:
    """Why nothing can be held for the decision, if a limit counts in a unit for which it has no rate."""
    assert decision.selected
    assert decision.requested
    for limit in limits:
        if limit.is_wallet and decision.estimate_credits is None:
            return Reason("no_credit_rate", {"item": decision.requested.item})
        if not limit.is_wallet and decision.estimate is None:
            return Reason("unpriced_under_budget", {"item": decision.selected.item, "budget": limit.name})
    return None


def is_too_large(decision: Decision) -> bool:
    return max(decision.estimate or 0, decision.estimate_credits or 0) > MAX_LINE


async def admit(record: Record, payer: Payer, *, dry_run: bool = False) -> Record:
    """Settle a new record's status, and unless it is a dry run, hold its money and keep it."""
    limits = payer.limits_for(spender_of(record))
    if not record.decision.selected:
        record.status = "rejected"
    elif limits and (reason := missing_rate(record.decision, limits)):
        record.status, record.code, record.reason, record.why = "rejected", "unpriced_model", reason, str(reason)
    else:
        record.expires_at = deadline(record, record.created_at)
        if limits:
            return await _hold(record, limits, dry_run)
    if not dry_run:
        await _keep(record)
    return record


async def _keep(record: Record) -> None:
    """A gateway call needs a ticket for its lease. Where its record waits in Redis, the audit writer makes that."""
    if not (record.by_gateway and record.status == "run"):
        await store.keep(record)
    elif not await store.keep_in_redis(record):
        await commit(record, [], record.created_at)


async def _hold(record: Record, limits: list[Limit], dry_run: bool) -> Record:
    if is_too_large(record.decision):
        raise Invalid(f"One call may hold at most {spell(MAX_LINE)} USD or credits.", "max_output_tokens")
    if dry_run:
        held, shortfall = record, await threads.run(_would_fall_short, record, limits)
    else:
        held = holding(record, limits)
        shortfall = await commit(held, [hold_line(held)], record.created_at, limits)
    if not shortfall:
        return held
    if record.by_gateway and len(limits) > 1:
        # Its client is told to try again only if waiting for running holds would be enough.
        shortfall = await threads.run(_would_fall_short, record, limits, holds=False) or shortfall
    if smaller := await shrunk(record, shortfall):
        return await _hold(smaller, limits, dry_run)
    record = _blocked(record, shortfall)
    if dry_run:
        return record
    if record.status == "rejected":
        await store.keep(record)
        return record
    await threads.run_for(record.project, _pause, record, shortfall)
    return record


@database.required()
def _pause(record: Record, shortfall: Shortfall) -> None:
    paused = Ticket.objects.filter(project=record.project, status="paused")
    message = f'Project "{record.project}" has reached the limit of {MAX_PAUSED:,} paused decisions.'
    full = TooMany(message, "project", code="too_many_paused")
    if (places := MAX_PAUSED - paused.count()) <= 0:
        raise full
    if places > _LAST_PLACES:
        threads.run_inline(commit(record, [], record.created_at, waits_for=shortfall))
        return
    with database.brief():
        threads.run_inline(commit(record, [], record.created_at, waits_for=shortfall))
        # After the posting, since a request with an action id has locked its balances already.
        database.lock("paused", record.project)
        if paused.count() > MAX_PAUSED:
            raise full


@database.required()
def _would_fall_short(record: Record, limits: list[Limit], *, holds: bool = True) -> Shortfall | None:
    for limit in limits:
        found, amount = standing(limit, limit.holder(spender_of(record)), record.created_at), needs(record, limit)
        if amount > (found.room if holds else found.cap - found.spent):
            return Shortfall(limit, found.holder, amount, found.cap, found.spent, found.held)
    return None


def blocked_by(shortfall: Shortfall, whole_hold: int, now: datetime) -> Blocked:
    limit = shortfall.limit
    return Blocked(
        limit.name, limit.span(now).resets_at, shortfall.spent + whole_hold <= shortfall.cap, limit.is_wallet
    )


def _blocked(record: Record, shortfall: Shortfall) -> Record:
    assert record.decision.selected
    now, limit = record.created_at, shortfall.limit
    code = f"{'wallet' if limit.is_wallet else 'budget'}_{'queue' if shortfall.behind_queue else 'short'}"
    amounts = {"needed": spell(shortfall.needs), "left": spell(max(0, shortfall.room))}
    reason = Reason(code, {"item": record.decision.selected.item, "budget": limit.name, **amounts})
    record = replace(record, reason=reason, why=str(reason), blocked=blocked_by(shortfall, shortfall.needs, now))
    if record.request.wait:
        return replace(record, status="paused", expires_at=now + LONGEST_PAUSE)
    refusal = "insufficient_credits" if limit.is_wallet else "budget_exhausted"
    return replace(record, status="rejected", code=refusal, expires_at=None)
