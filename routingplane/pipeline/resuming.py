"""resume(): paused decisions run when there is room, oldest first, passing over those still too large."""

import time
from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from billing import balances, projects
from billing.ledger import MAX_LINE, Overtaken
from billing.models import Ticket
from billing.projects import Payer
from billing.webhooks.events import announce
from routingplane.audit import store
from routingplane.audit.record import Record
from routingplane.core import database
from routingplane.core.errors import Conflict
from routingplane.core.threads import run_inline
from routingplane.pipeline import answers
from routingplane.pipeline.admission import deadline, hold_line
from routingplane.pipeline.facts import note_for_rules, note_moment, with_required_tags
from routingplane.pipeline.transitions import advanced, cannot, commit, passing_over
from rules import snapshot
from rules.catalog.service import service
from rules.engine.decide import decide, reconfirm, virtual_asked
from rules.snapshot import Snapshot

TURN_SECONDS = 1

# Decisions that nothing fits, by what could change that. They stay paused without being decided at every turn.
_unfit: dict[object, set[str]] = {}


def resume(now: datetime) -> None:
    paused = Ticket.objects.filter(status="paused").values_list("project", flat=True)
    if not (waiting := set(paused.distinct())):
        return
    policy, payers = snapshot.live.fresh(), projects.payers.fresh()
    circumstances = (policy, projects.payers.token, service.fresh().out_at(now))
    if circumstances not in _unfit:
        _unfit.clear()
    unfit = _unfit.setdefault(circumstances, set())
    for project in sorted(waiting):
        _resume_project(payers[project], policy, unfit, now)


def _resume_project(payer: Payer, policy: Snapshot, unfit: set[str], now: datetime) -> None:
    ends = time.monotonic() + TURN_SECONDS
    tickets = Ticket.objects.filter(project=payer.id, status="paused", due_at__gt=now)
    rooms = [(limit, balances.rooms(limit, tickets.values("user_id"), now)) for limit in payer.limits]
    for decision_id, user_id, amount, version in tickets.order_by("id").values_list(
        "id", "user_id", "amount", "policy_version"
    ):
        room = min((left.get(limit.holder(user_id), limit.cap) for limit, left in rooms), default=MAX_LINE)
        if decision_id in unfit or (amount > room and version == policy.version):
            continue
        if time.monotonic() > ends:
            return
        with passing_over(decision_id):
            if (record := store.find(decision_id)).status != "paused":
                continue
            if not (resumed := _reconsidered(record, payer, policy, now)):
                unfit.add(decision_id)
            elif (needed := resumed.held or 0) > room:
                tickets.filter(id=decision_id).update(amount=needed, policy_version=policy.version)
            else:
                held = needed if _run(resumed, payer, now) else None
                for limit, left in rooms:
                    holder = limit.holder(user_id)
                    known = held is not None and holder in left
                    left[holder] = left[holder] - needed if known else balances.standing(limit, user_id, now).room


def make_room(record: Record, author: str, now: datetime) -> dict[str, int]:
    """Raise each cap in a paused decision's way by just enough, and run it. Answers each budget's new cap.

    It is one transaction, so that the room cannot go to other work first.
    """
    if record.status != "paused":
        raise cannot(record, "resumed")
    payer, raised = projects.payers.fresh()[record.project], {}
    if not (resumed := _reconsidered(record, payer, snapshot.live.fresh(), now)):
        raise Conflict("No model with a price fits this decision now, so a higher cap would not let it run.")
    needed = resumed.held or 0
    balances.open_balances(payer.limits, record.request.user_id, now)
    try:
        with database.brief():
            while short := run_inline(commit(resumed, [hold_line(resumed, needed)], now, payer.limits)):
                raised[short.limit.name] = short.spent + short.held + needed
                projects.raise_cap(short.limit.id, raised[short.limit.name], author)
            announce(payer, "decision.resumed", record.id, answers.event_data(resumed), now)
    except Overtaken:
        raise cannot(store.find(record.id), "resumed") from None
    return raised


def _reconsidered(record: Record, payer: Payer, policy: Snapshot, now: datetime) -> Record | None:
    """The record as it would run under the present policy, or None if it could not."""
    request = with_required_tags(record.request, payer)
    facts = run_inline(note_moment(replace(record.facts, now=now), request, payer))
    if decision := reconfirm(policy, request, facts, record.decision):
        record = replace(record, decided_version=record.decided_version or record.policy_version)
    else:
        if virtual := virtual_asked(policy, request, facts):
            run_inline(note_for_rules(facts, policy, virtual, request, payer, None))
        decision, record = decide(policy, request, facts), replace(record, request=request, facts=facts)
    if not decision.selected or (payer.limits and (decision.estimate is None or decision.estimate > MAX_LINE)):
        return None
    return advanced(
        record,
        decision=decision,
        status="run",
        policy_version=policy.version,
        resumed_at=now,
        expires_at=deadline(record, now),
        held=decision.estimate if payer.limits else None,
        why=None,
        blocked=None,
    )


def _run(record: Record, payer: Payer, now: datetime) -> bool:
    balances.open_balances(payer.limits, record.request.user_id, now)
    with suppress(Overtaken), database.brief():
        if not run_inline(commit(record, [hold_line(record, record.held or 0)], now, payer.limits)):
            announce(payer, "decision.resumed", record.id, answers.event_data(record), now)
            return True
    return False
