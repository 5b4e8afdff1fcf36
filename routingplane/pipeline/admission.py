"""Budget, last: a decided request runs, pauses or is rejected."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from billing.balances import standing
from billing.ledger import MAX_LINE, Line, Shortfall
from billing.models import Ticket
from billing.projects import Payer
from routingplane.audit import store
from routingplane.audit.record import Blocked, Record
from routingplane.core import database, threads
from routingplane.core.errors import Invalid, TooMany
from routingplane.pipeline.shrinking import shrunk
from routingplane.pipeline.transitions import commit
from rules.engine.money import spell

DEFAULT_TTL = 3600
MAX_PAUSED = 10_000
# These places in the queue are given out one at a time. Until then, pauses share their commits.
_LAST_PLACES = 2000
LONGEST_PAUSE = timedelta(days=7)


def deadline(record: Record, now: datetime) -> datetime:
    return now + timedelta(seconds=record.request.ttl_seconds or DEFAULT_TTL)


def hold_line(record: Record, amount: int, item: str | None = None) -> Line:
    assert record.decision.selected
    return Line("hold", amount, item=item or record.decision.selected.item, policy_version=record.policy_version)


async def admit(record: Record, payer: Payer, *, dry_run: bool = False) -> Record:
    """Settle a new record's status, and unless it is a dry run, hold its money and keep it."""
    decision, now = record.decision, record.created_at
    if not decision.selected:
        record.status = "rejected"
    elif payer.limits and decision.estimate is None:
        record.status, record.code = "rejected", "unpriced_model"
        record.why = f'{decision.selected.item} has no price, so it cannot run under budget "{payer.limits[0].name}"'
    else:
        record.expires_at = deadline(record, now)
        if payer.limits:
            return await _hold(record, payer, dry_run)
    if not dry_run:
        await _keep(record)
    return record


async def _keep(record: Record) -> None:
    """A gateway call needs a ticket for its lease. Where its record waits in Redis, the audit writer makes that."""
    if not (record.by_gateway and record.status == "run"):
        await store.keep(record)
    elif not await store.keep_in_redis(record):
        await commit(record, [], record.created_at)


async def _hold(record: Record, payer: Payer, dry_run: bool) -> Record:
    estimate, now = record.decision.estimate or 0, record.created_at
    if estimate > MAX_LINE:
        raise Invalid(f"One call may hold at most {spell(MAX_LINE)} USD.", "max_output_tokens")
    if dry_run:
        shortfall = await threads.run(_would_fall_short, record, payer)
    else:
        record.held = estimate
        shortfall = await commit(record, [hold_line(record, estimate)], now, payer.limits)
    if not shortfall:
        return record
    if record.by_gateway and len(payer.limits) > 1:
        # Its client is told to try again only if waiting for running holds would be enough.
        shortfall = await threads.run(_would_fall_short, record, payer, holds=False) or shortfall
    if smaller := await shrunk(record, shortfall):
        return await _hold(smaller, payer, dry_run)
    record = _blocked(record, shortfall)
    if dry_run:
        return record
    if record.status == "rejected":
        await store.keep(record)
        return record
    await threads.run_for(record.project, _pause, record)
    return record


@database.required()
def _pause(record: Record) -> None:
    paused = Ticket.objects.filter(project=record.project, status="paused")
    message = f'Project "{record.project}" has reached the limit of {MAX_PAUSED:,} paused decisions.'
    full = TooMany(message, "project", code="too_many_paused")
    if (places := MAX_PAUSED - paused.count()) <= 0:
        raise full
    if places > _LAST_PLACES:
        threads.run_inline(commit(record, [], record.created_at))
        return
    with database.brief():
        threads.run_inline(commit(record, [], record.created_at))
        # After the posting, since a request with an action id has locked its balances already.
        database.lock("paused", record.project)
        if paused.count() > MAX_PAUSED:
            raise full


def _would_fall_short(record: Record, payer: Payer, *, holds: bool = True) -> Shortfall | None:
    with database.required():
        for limit in payer.limits:
            found = standing(limit, record.request.user_id, record.created_at)
            if (record.decision.estimate or 0) > (found.room if holds else found.cap - found.spent):
                return Shortfall(limit, found.cap, found.spent, found.held)
    return None


def blocked_by(shortfall: Shortfall, amount: int, now: datetime) -> Blocked:
    return Blocked(shortfall.limit.name, shortfall.limit.span(now).resets_at, shortfall.spent + amount <= shortfall.cap)


def _blocked(record: Record, shortfall: Shortfall) -> Record:
    estimate, now = record.decision.estimate or 0, record.created_at
    assert record.decision.selected
    left = spell(max(0, shortfall.cap - shortfall.spent - shortfall.held))
    item, budget = record.decision.selected.item, shortfall.limit.name
    why = f'{item} needs ${spell(estimate)}, but budget "{budget}" has ${left} left'
    record = replace(record, held=None, why=why, blocked=blocked_by(shortfall, estimate, now))
    if record.request.wait:
        return replace(record, status="paused", expires_at=now + LONGEST_PAUSE)
    return replace(record, status="rejected", code="budget_exhausted", expires_at=None)
