"""Decides a request for show. Nothing is recorded, counted or held."""

from dataclasses import dataclass
from datetime import UTC, datetime

from django.utils.translation import gettext
from msgspec.structs import replace

from billing.balances import standing
from routingplane.audit.record import Record
from routingplane.core.threads import run_inline
from routingplane.pipeline.admission import admit
from routingplane.pipeline.routing import RouteRequest, payer_of, route
from routingplane.workbench.costs import dollars
from routingplane.workbench.decision_path import Path, path_of
from routingplane.workbench.replay.deciding import Replayer
from rules.engine.decide import decide
from rules.engine.reasons import Reason
from rules.engine.request import Facts, Request
from rules.snapshot import Snapshot


@dataclass
class Room:
    """A budget as it stands now."""

    name: str
    cap: str
    used: str
    left: str
    percent: int
    enough: bool


@dataclass
class Tried:
    """`doubt` says why a past request's record was not enough to decide it by."""

    path: Path
    budgets: list[Room]
    doubt: str = ""


def try_new(asked: RouteRequest, policy: Snapshot, in_trial: bool | None = None) -> Tried:
    record = run_inline(route(replace(asked, dry_run=True), draft=policy)).record
    if in_trial is not None:
        record = _decided(policy, record.request, replace(record.facts, in_trial=in_trial))
    return Tried(path_of(record, policy), _budgets(record))


def try_past(past: Record, policy: Snapshot) -> Tried:
    """With the facts of its own moment, but against the budgets as they stand now."""
    replayer = Replayer(policy)
    record, outcome = _decided(policy, past.request, replayer.facts_of(past)), replayer.again(past)
    return Tried(
        path_of(record, policy), _budgets(record), outcome.translated(gettext) if isinstance(outcome, Reason) else ""
    )


def _decided(policy: Snapshot, request: Request, facts: Facts) -> Record:
    decision = decide(policy, request, facts)
    record = Record(facts.seed, request, facts, decision, "run", policy.version, datetime.now(UTC))
    return run_inline(admit(record, run_inline(payer_of(request)), dry_run=True))


def _budgets(record: Record) -> list[Room]:
    rooms = []
    for limit in run_inline(payer_of(record.request)).limits:
        found = standing(limit, record.request.user_id, record.created_at)
        cap, used, left = (dollars(each) for each in (found.cap, found.spent + found.held, max(0, found.room)))
        enough = (record.decision.estimate or 0) <= found.room
        rooms.append(Room(limit.name, cap, used, left, min(100, round(found.percent)), enough))
    return rooms
