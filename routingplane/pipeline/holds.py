"""The ways in which a decision ends with no report, and the topping up of its hold."""

import time
from collections import defaultdict
from datetime import UTC, datetime

from msgspec.structs import replace

from billing.ledger import MAX_LINE, Line
from billing.models import Ticket
from billing.payers import Payer, payers
from routingplane.audit.record import Blocked, Record, decode
from routingplane.core.errors import Busy, Conflict
from routingplane.core.language import Phrase
from routingplane.core.threads import run_inline
from routingplane.pipeline import aftermath
from routingplane.pipeline.admission import blocked_by
from routingplane.pipeline.batches import BATCH_SIZE, commit_and_announce
from routingplane.pipeline.spending import Change, spender_of
from routingplane.pipeline.transitions import advanced, cannot, commit, move, passing_over
from rules import snapshot
from rules.engine.answering import Answerer
from rules.engine.decision import Choice
from rules.engine.pricing import Tokens

TURN_SECONDS = 2


def _freeing(record: Record, kind: str = "release") -> Line:
    item, version = record.choice.item if record.choice else "", record.policy_version
    return Line(kind, -(record.held or 0), item=item, policy_version=version, held_credits=-record.held_credits)


async def cancel(record: Record, now: datetime | None = None, *, only_paused: bool = False) -> Record:
    async def step(record: Record) -> Record:
        if record.status == "cancelled":
            return record
        if only_paused and record.status == "run":
            raise Conflict(Phrase("This decision has resumed, and is running."), "id", code="invalid_state")
        if record.status not in ("paused", "run"):
            raise cannot(record, "cancelled")
        cancelled = advanced(record, status="cancelled", held=None, held_credits=0)
        await commit(cancelled, [_freeing(record)], now or datetime.now(UTC))
        if record.has_run:
            await aftermath.ended(cancelled, snapshot.live.get())
        return cancelled

    return await move(record, step)


def expire_due(now: datetime) -> None:
    ends = time.monotonic() + TURN_SECONDS
    due = Ticket.objects.filter(due_at__lte=now).order_by("due_at").values_list("id", "record")
    failed: set[str] = set()
    locked: set[str] = set()
    while time.monotonic() < ends and (batch := due.exclude(id__in=failed).exclude(project__in=locked)[:BATCH_SIZE]):
        known, by_project = payers.fresh(), defaultdict(list)
        for decision_id, text in batch:
            with passing_over(decision_id, failed):
                record = decode(text)
                by_project[record.project].append(_expired(record, known[record.project]))
        for project, changes in by_project.items():
            try:
                outcomes = commit_and_announce(known[project], changes, "decision.expired", now)
            except Busy:
                locked.add(project)
                continue
            policy = snapshot.live.get()
            for (record, *_), outcome in zip(changes, outcomes, strict=True):
                if outcome:
                    failed.add(record.id)
                elif record.has_run:
                    run_inline(aftermath.ended(record, policy))


def _expired(record: Record, payer: Payer) -> Change:
    charged = record.held if payer.on_expiry == "charge" else None
    if record.by_gateway and record.status == "run":
        # Its process died. A provider may have been paid for it, whatever the project says about silent services.
        charged = min(record.decision.estimate or 0, MAX_LINE) if record.held is None else record.held
    line = _freeing(record) if charged is None else _expiry(record, charged)
    ended = advanced(record, status="expired", held=None, held_credits=0, charged=charged, charged_credits=line.credits)
    return Change(ended, [line])


def _expiry(record: Record, charged: int) -> Line:
    """It carries the tokens that the estimate assumed, so that it can be repriced like a call."""
    line, decision = _freeing(record, "expiry"), record.decision
    line.cost, line.detail = None if decision.estimate is None else charged, {"estimated": True}
    if record.prepaid and decision.requested:
        line.credits, line.billed_as = record.held_credits, decision.requested.item
    # A hold that was topped up is the estimate of some other item.
    if charged == (decision.estimate or 0):
        output = (decision.max_output_tokens or 0) * record.facts.choices
        line.detail |= {"tokens": Tokens(record.request.input_tokens or 0, output), "outcome": "ok"}
    return line


async def top_up(record: Record, choice: Choice, estimate: int | None) -> tuple[Record, Blocked | None]:
    """Make `choice` one of a running decision's items, and raise its hold to `estimate` if there is room.

    In a prepaid project the credits that it holds are raised too, where `choice` is billed at a higher rate.
    """
    now, blocked = datetime.now(UTC), None
    credits = await _credits_for(record, choice) if record.prepaid else 0

    async def step(record: Record) -> Record:
        nonlocal blocked
        if record.status != "run":
            raise cannot(record, "moved to another model")
        decision = record.decision
        if choice.item not in [each.item for each in (decision.selected, *decision.fallbacks) if each]:
            decision = replace(decision, fallbacks=[*decision.fallbacks, choice])
        more = 0 if record.held is None else max(0, (estimate or 0) - record.held)
        more_credits = max(0, credits - record.held_credits)
        if not (more or more_credits) and decision is record.decision:
            return record
        held = None if record.held is None else record.held + more
        raised = advanced(record, decision=decision, held=held, held_credits=record.held_credits + more_credits)
        line = Line("hold", more, item=choice.item, policy_version=record.policy_version, held_credits=more_credits)
        limits = payers.get()[record.project].limits_for(spender_of(record))
        limits = [limit for limit in limits if (more_credits if limit.is_wallet else more)]
        if shortfall := await commit(raised, [line], now, limits):
            blocked = blocked_by(shortfall, credits if shortfall.limit.is_wallet else estimate or 0, record.period_at)
            return record
        return raised

    return await move(record, step), blocked


async def _credits_for(record: Record, choice: Choice) -> int:
    answerer = Answerer(await snapshot.fetch(record.policy_version), record.request, record.facts, None)
    return answerer.repriced(replace(record.decision, selected=choice)).estimate_credits or 0
