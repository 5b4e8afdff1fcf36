"""What a settled or scored decision tells its rollout."""

from collections.abc import Iterable

from routingplane.audit.record import Record, Settlement
from routingplane.audit.rows import Row
from rules import snapshot
from rules.engine.money import NANO
from rules.engine.pricing import Tokens, rounded
from rules.engine.rollouts import unit_of
from trials.rollouts import evidence
from trials.rollouts.statistics import Observation

Changes = dict[str, tuple[int, float]]


def note_settled(records: Iterable[Record]) -> None:
    """Call once for each decision, in the transaction that first writes it as settled."""
    evidence.note(
        _observed(record, _of_call(record, record.settlement))
        for record in records
        if record.decision.rollout and record.settlement
    )


def note_scored(scored: Iterable[tuple[Record, Row, Row]]) -> None:
    """Each is a decision with its row before and after. A model's score counts only where there is no person's."""
    changes = ((record, _score(before), _score(after)) for record, before, after in scored if record.decision.rollout)
    evidence.note(
        _observed(record, {"score": (int(old is None), new - (old or 0))})
        for record, old, new in changes
        if new is not None and new != old
    )


def _score(row: Row) -> float | None:
    return row.judge_score if row.score is None else row.score


def _observed(record: Record, changes: Changes) -> tuple[str, Observation]:
    arm = record.decision.rollout
    assert arm
    witness = evidence.witness_id(arm.id, unit_of(record.request, record.facts))
    return arm.id, Observation(witness, arm.arm, arm.percent, changes, _continues(record), arm.compared)


def _continues(record: Record) -> bool:
    """Whether the session's last call was on the same item, so that its cache could have been warm."""
    session, choice = record.facts.session, record.choice
    return bool(session and choice and session.last_item == choice.item)


def _of_call(record: Record, settlement: Settlement) -> Changes:
    call, selected = settlement.call, record.decision.selected
    tries = [*settlement.attempts, call]
    # A service that reports a fallback need not list the try that failed.
    passed_over = not record.by_gateway and selected and call.item != selected.item
    changes: Changes = {"error_rate": (1, bool(passed_over or any(each.outcome != "ok" for each in tries)) * 1.0)}
    if call.outcome != "ok":
        # A failure is quick and cheap, which is no merit.
        return changes
    if call.latency_ms is not None:
        changes["latency"] = (1, sum(each.latency_ms or 0 for each in tries))
    if settlement.cost is not None:
        changes["cost"] = (1, _cost(record, settlement) / NANO)
    return changes


def _cost(record: Record, settlement: Settlement) -> int:
    """A call that opens a session is priced as if there were no cache, since only the old target's is warm at first."""
    tokens = settlement.call.tokens
    if _continues(record) or not (tokens and (tokens.cache_read or tokens.cache_write)):
        return settlement.cost or 0
    if not (price := snapshot.at(record.policy_version).items[settlement.call.item].price):
        return settlement.cost or 0
    return rounded(price.charge(Tokens(tokens.input, tokens.output), served=True)) + settlement.attempts_cost
