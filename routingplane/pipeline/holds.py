"""The ways in which a decision ends with no report, and the topping up of its hold."""

import time
from datetime import UTC, datetime

from msgspec.structs import replace

from billing import projects
from billing.ledger import MAX_LINE, Line
from billing.models import Ticket
from billing.webhooks.events import announce
from routingplane.audit.record import Blocked, Record, decode
from routingplane.core import database, threads
from routingplane.core.errors import Conflict
from routingplane.pipeline import answers
from routingplane.pipeline.admission import blocked_by, hold_line
from routingplane.pipeline.transitions import advanced, cannot, commit, move, passing_over
from rules.engine.decision import Choice
from rules.engine.pricing import Tokens

_BATCH = 200
TURN_SECONDS = 2


def _freeing(record: Record, kind: str = "release", cost: int = 0) -> list[Line]:
    item = record.choice.item if record.choice else ""
    return [Line(kind, -(record.held or 0), cost, item=item, policy_version=record.policy_version)]


async def cancel(record: Record, now: datetime | None = None, *, only_paused: bool = False) -> Record:
    async def step(record: Record) -> Record:
        if record.status == "cancelled":
            return record
        if only_paused and record.status == "run":
            raise Conflict("This decision has resumed, and is running.", "id", code="invalid_state")
        if record.status not in ("paused", "run"):
            raise cannot(record, "cancelled")
        cancelled = advanced(record, status="cancelled", held=None)
        await commit(cancelled, _freeing(record), now or datetime.now(UTC))
        return cancelled

    return await move(record, step)


def expire_due(now: datetime) -> None:
    ends = time.monotonic() + TURN_SECONDS
    due = Ticket.objects.filter(due_at__lte=now).order_by("due_at").values_list("id", "record")
    failed: set[str] = set()
    while time.monotonic() < ends and (batch := list(due.exclude(id__in=failed)[:_BATCH])):
        payers = projects.payers.fresh()
        for decision_id, text in batch:
            with passing_over(decision_id, failed):
                record = decode(text)
                _expire(record, payers[record.project], now)


@database.brief()
def _expire(record: Record, payer: projects.Payer, now: datetime) -> None:
    charged = record.held if payer.on_expiry == "charge" else None
    if record.by_gateway and record.status == "run":
        # Its process died. A provider may have been paid for it, whatever the project says about silent services.
        charged = min(record.decision.estimate or 0, MAX_LINE) if record.held is None else record.held
    expired = advanced(record, status="expired", held=None, charged=charged)
    announce(payer, "decision.expired", record.id, answers.event_data(expired), now)
    threads.run_inline(commit(expired, _freeing(record) if charged is None else [_expiry(record, charged)], now))


def _expiry(record: Record, charged: int) -> Line:
    """It carries the tokens that the estimate assumed, so that it can be repriced like a call."""
    (line,), decision = _freeing(record, "expiry", charged), record.decision
    # A hold that was topped up is the estimate of some other item.
    if charged == decision.estimate:
        tokens = Tokens(record.request.input_tokens or 0, decision.max_output_tokens or 0)
        line.detail = {"tokens": tokens, "outcome": "ok", "estimated": True}
    if record.decision.estimate is None:
        line.cost = None
    line.detail = line.detail or {"estimated": True}
    return line


async def top_up(record: Record, choice: Choice, estimate: int | None) -> tuple[Record, Blocked | None]:
    """Make `choice` one of a running decision's items, and raise its hold to `estimate` if the budgets have room."""
    now, blocked = datetime.now(UTC), None

    async def step(record: Record) -> Record:
        nonlocal blocked
        if record.status != "run":
            raise cannot(record, "moved to another model")
        decision = record.decision
        if choice.item not in [each.item for each in (decision.selected, *decision.fallbacks) if each]:
            decision = replace(decision, fallbacks=[*decision.fallbacks, choice])
        more = 0 if record.held is None else max(0, (estimate or 0) - record.held)
        if not more and decision is record.decision:
            return record
        raised = advanced(record, decision=decision, held=None if record.held is None else record.held + more)
        limits = projects.payers.get()[record.project].limits if more else None
        if shortfall := await commit(raised, [hold_line(record, more, choice.item)], now, limits):
            blocked = blocked_by(shortfall, estimate or 0, record.period_at)
            return record
        return raised

    return await move(record, step), blocked
