"""replay(): recent requests decided by a candidate policy, set against what the live one makes of them."""

from collections.abc import Callable
from datetime import UTC, datetime

from django.utils.translation import gettext_noop

from routingplane.audit.models import Result
from routingplane.audit.record import Record, decode
from routingplane.workbench import traffic
from routingplane.workbench.replay.deciding import Replayer
from routingplane.workbench.replay.impact import Example, Gap, Impact, Move
from routingplane.workbench.replay.sessions import MovedSessions
from rules import snapshot
from rules.engine.decision import Decision
from rules.engine.document import Document
from rules.engine.policy import Policy
from rules.engine.reasons import Reason
from rules.engine.request import SessionFacts

DAYS = 7
LIMIT = 10_000
PARENT_CHANGES = Reason(
    gettext_noop("It escalated a decision that would change, so it might never have been asked for")
)
_NO_PRICE = gettext_noop("{why}, but it has no price, under a budget")
_NO_CREDIT_RATE = gettext_noop("{why}, but it has no credit rate, for a wallet")

Outcome = tuple[Decision, Decision] | Reason


def replay(
    document: Document,
    *,
    days: int = DAYS,
    limit: int = LIMIT,
    baseline: Policy | None = None,
    environment: dict[str, str] | None = None,
    now: datetime | None = None,
    progress: Callable[[int], None] | None = None,
) -> Impact:
    """`document` is checked. `progress` is told how many requests are done, as it goes."""
    baseline, now = baseline or snapshot.live.fresh(), now or datetime.now(UTC)
    candidate = Policy(document, baseline.environment if environment is None else environment)
    comparison = _Comparison(baseline, candidate, Impact(baseline.version, days, limit))
    for batch in traffic.recent(days, limit, now).batches():
        comparison.add(batch)
        if progress:
            progress(comparison.impact.total)
    return comparison.finish(now)


def _item(decision: Decision, record: Record) -> str | None:
    """None where it is rejected, as a model with no price is under a budget, or with no credit rate in a wallet."""
    selected, facts = decision.selected, record.facts
    unpriced = (facts.budgeted and decision.estimate is None) or (facts.prepaid and decision.estimate_credits is None)
    return None if not selected or unpriced else selected.item


class _Comparison:
    """It is given the records oldest first, since each call of a session bears on the next."""

    def __init__(self, baseline: Policy, candidate: Policy, impact: Impact) -> None:
        self.baseline, self.candidate, self.impact = Replayer(baseline), Replayer(candidate), impact
        self.moves: dict[tuple[str | None, str | None, str | None], Move] = {}
        self.gaps: dict[str, Gap] = {}
        self.sessions = MovedSessions()

    def add(self, batch: list[Record]) -> None:
        impact = self.impact
        impact.total += len(batch)
        impact.oldest, impact.newest = impact.oldest or batch[0].created_at, batch[-1].created_at
        orphans = self._orphans(batch)
        for record in batch:
            session = self.sessions.facts_of(record)
            self._count(record, PARENT_CHANGES if record.id in orphans else self._both(record, session), session)

    def finish(self, now: datetime) -> Impact:
        impact = self.impact
        impact.moves = sorted(self.moves.values(), key=lambda move: -move.count)
        impact.gaps = sorted(self.gaps.values(), key=lambda gap: -gap.count)
        for move in impact.moves:
            impact.costs.include(move.costs)
        rewrites = self.sessions.warm_at(now)
        impact.moved_sessions, impact.moving_cost = len(rewrites), sum(rewrites)
        return impact

    def _both(self, record: Record, session: SessionFacts | None) -> Outcome:
        if isinstance(after := self.candidate.again(record, session), Reason):
            return after
        # An older version's decision is made again too, or every change since would be laid at the candidate's door.
        if record.policy_version == self.impact.baseline and not record.decided_version:
            return record.decision, after
        before = self.baseline.again(record)
        return before if isinstance(before, Reason) else (before, after)

    def _orphans(self, records: list[Record]) -> set[str]:
        """An escalation is known only where the decisions that led to it stay as they are. These are the others."""
        if not (parent_of := {record.id: each.parent for record in records if (each := record.facts.escalation)}):
            return set()
        texts = Result.objects.filter(id__in=parent_of.values()).values_list("record", flat=True)
        parents = [decode(text) for text in texts]
        moved = self._orphans(parents)
        for parent in parents:
            outcome = self._both(parent, parent.facts.session)
            if isinstance(outcome, Reason) or _item(outcome[0], parent) != _item(outcome[1], parent):
                moved.add(parent.id)
        return {child for child, parent in parent_of.items() if parent in moved}

    def _count(self, record: Record, outcome: Outcome, session: SessionFacts | None) -> None:
        if isinstance(outcome, Reason):
            gap = self.gaps.setdefault(str(outcome), Gap(outcome, record.id))
            gap.count, gap.example = gap.count + 1, record.id
            return
        impact, (before, after) = self.impact, outcome
        old, new, costs = _item(before, record), _item(after, record), impact.costs
        if old != new:
            costs = self._move(record, before, after, old, new).costs
        elif old and before.selected and after.selected:
            impact.other_params += before.selected.params != after.selected.params
            impact.other_rule += (before.rule and before.rule.id) != (after.rule and after.rule.id)
        if record.blocked:
            impact.blocked += 1
        if old and new:
            was, now = self.baseline.policy.items[old], self.candidate.policy.items[new]
            missed = self.sessions.note(record, session, was, now) if record.request.session_id else 0
            costs.add(record, (was, before.estimate), (now, after.estimate), missed)

    def _move(self, record: Record, before: Decision, after: Decision, old: str | None, new: str | None) -> Move:
        code = None if old and new else (before if new else after).code or "unpriced_model"
        why = after.reason or Reason(after.why)
        if after.selected and not new:
            unpriced = record.facts.budgeted and after.estimate is None
            why = Reason(_NO_PRICE if unpriced else _NO_CREDIT_RATE, {"why": why})
        was = old and self.baseline.policy.items[old].item.name
        now = new and self.candidate.policy.items[new].item.name
        example = Example(record.id, record.created_at, str(record.request.scene), record.project, was, now, why)
        if not (move := self.moves.get((old, new, code))):
            move = self.moves[old, new, code] = Move(old, new, code, example)
        move.count, move.example = move.count + 1, example
        return move
