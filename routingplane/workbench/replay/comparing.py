"""replay(): recent requests decided by a candidate policy, set against what the live one makes of them."""

from collections.abc import Callable
from datetime import datetime

from routingplane.audit.models import Result
from routingplane.audit.record import Record, decode
from routingplane.workbench import traffic
from routingplane.workbench.replay.deciding import Replayer
from routingplane.workbench.replay.impact import Example, Gap, Impact, Move
from rules import snapshot
from rules.engine.decision import Decision
from rules.engine.document import Document
from rules.engine.policy import Policy

DAYS = 7
LIMIT = 10_000
PARENT_CHANGES = "It escalated a decision that would change, so it might never have been asked for"

Outcome = tuple[Decision, Decision] | str


def replay(
    document: Document,
    *,
    days: int = DAYS,
    limit: int = LIMIT,
    baseline: Policy | None = None,
    now: datetime | None = None,
    progress: Callable[[int], None] | None = None,
) -> Impact:
    """`document` is checked. `progress` is told how many requests are done, as it goes."""
    baseline = baseline or snapshot.live.fresh()
    comparison = _Comparison(baseline, Policy(document, baseline.environment), Impact(baseline.version, days, limit))
    for batch in traffic.recent(days, limit, now).batches():
        comparison.add(batch)
        if progress:
            progress(comparison.impact.total)
    return comparison.finish()


def _item(decision: Decision, record: Record) -> str | None:
    """None where it is rejected, as a model with no price is under a budget."""
    selected = decision.selected
    return None if not selected or (decision.estimate is None and record.facts.budgeted) else selected.item


class _Comparison:
    def __init__(self, baseline: Policy, candidate: Policy, impact: Impact) -> None:
        self.baseline, self.candidate, self.impact = Replayer(baseline), Replayer(candidate), impact
        self.moves: dict[tuple[str | None, str | None, str | None], Move] = {}
        self.gaps: dict[str, Gap] = {}

    def add(self, batch: list[Record]) -> None:
        impact = self.impact
        impact.total += len(batch)
        impact.newest, impact.oldest = impact.newest or batch[0].created_at, batch[-1].created_at
        for record, outcome in zip(batch, self._outcomes(batch), strict=True):
            self._count(record, outcome)

    def finish(self) -> Impact:
        impact = self.impact
        impact.moves = sorted(self.moves.values(), key=lambda move: -move.count)
        impact.gaps = sorted(self.gaps.values(), key=lambda gap: -gap.count)
        for move in impact.moves:
            impact.costs.include(move.costs)
        return impact

    def _both(self, record: Record) -> Outcome:
        if isinstance(after := self.candidate.again(record), str):
            return after
        # An older version's decision is made again too, or every change since would be laid at the candidate's door.
        if record.policy_version == self.impact.baseline and not record.decided_version:
            return record.decision, after
        before = self.baseline.again(record)
        return before if isinstance(before, str) else (before, after)

    def _outcomes(self, records: list[Record]) -> list[Outcome]:
        """An escalation is known only where the decisions that led to it stay as they are."""
        outcomes = [self._both(record) for record in records]
        if not (escalated := {n: each.parent for n, record in enumerate(records) if (each := record.facts.escalation)}):
            return outcomes
        texts = Result.objects.filter(id__in=escalated.values()).values_list("record", flat=True)
        parents = [decode(text) for text in texts]
        moved = {
            parent.id
            for parent, outcome in zip(parents, self._outcomes(parents), strict=True)
            if isinstance(outcome, str) or _item(outcome[0], parent) != _item(outcome[1], parent)
        }
        return [PARENT_CHANGES if escalated.get(n) in moved else each for n, each in enumerate(outcomes)]

    def _count(self, record: Record, outcome: Outcome) -> None:
        if isinstance(outcome, str):
            self.gaps.setdefault(outcome, Gap(outcome, record.id)).count += 1
            return
        impact, (before, after) = self.impact, outcome
        old, new, costs = _item(before, record), _item(after, record), impact.costs
        if old != new:
            move = self._move(record, before, after, old, new)
            move.count += 1
            costs = move.costs
        elif old and before.selected and after.selected:
            impact.other_params += before.selected.params != after.selected.params
            impact.other_rule += (before.rule and before.rule.id) != (after.rule and after.rule.id)
        if record.blocked:
            impact.blocked += 1
        if old and new:
            was, now = self.baseline.policy.items[old], self.candidate.policy.items[new]
            costs.add(record, (was, before.estimate), (now, after.estimate))

    def _move(self, record: Record, before: Decision, after: Decision, old: str | None, new: str | None) -> Move:
        code = None if old and new else (before if new else after).code or "unpriced_model"
        if not (move := self.moves.get((old, new, code))):
            why = f"{after.why}, but it has no price, under a budget" if after.selected and not new else after.why
            was = old and self.baseline.policy.items[old].item.name
            now = new and self.candidate.policy.items[new].item.name
            example = Example(record.id, record.created_at, str(record.request.scene), record.project, was, now, why)
            move = self.moves[old, new, code] = Move(old, new, code, example)
        return move
