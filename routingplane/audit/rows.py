"""A record as a row of the results table."""

from datetime import datetime

import msgspec

from routingplane.audit.record import Record, encode
from routingplane.audit.warmth import warmth

_MAX_AMOUNT = 2**63 - 1


class Row(msgspec.Struct, array_like=True, gc=False):
    """The columns of `Result`, at a hundredth of the cost of a model instance."""

    id: str
    created_at: datetime
    period_at: datetime
    revision: int
    status: str
    code: str
    budget: str
    project: str
    user_id: str
    scene: str
    agent: str
    strategy: str
    rule: str
    outside: str
    requested: str
    chosen: str
    item: str
    tier: str
    routed: bool
    in_trial: bool
    trial_number: int | None
    policy_version: int
    action_result_id: str
    action_result_version: int
    parent: str
    estimate: int | None
    cost: int | None
    credits: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    failed_attempts: int = 0
    outcome: str = ""
    latency_ms: int | None = None
    score: float | None = None
    escalated_to: str = ""
    cost_correction: int | None = None
    credits_correction: int | None = None
    key_id: str = ""
    protocol: str = ""
    warmth: str = ""
    estimated: bool = False
    unpriced: bool = False
    judging: str = ""
    judge_score: float | None = None
    judged_by: str = ""
    rollout: str = ""
    arm: str = ""
    record: str = ""

    def correct(self, cost: int | None, credits: int | None) -> None:
        if cost is not None:
            self.cost, self.cost_correction = (self.cost or 0) + cost, (self.cost_correction or 0) + cost
        if credits is not None:
            self.credits = (self.credits or 0) + credits
            self.credits_correction = (self.credits_correction or 0) + credits

    def inherit(self, earlier: "Row") -> None:
        """Take over what is no part of the record."""
        self.score, self.escalated_to = earlier.score, earlier.escalated_to
        self.judge_score, self.judged_by = earlier.judge_score, earlier.judged_by
        # The previous release drops these facts when it moves a record.
        self.key_id, self.protocol = self.key_id or earlier.key_id, self.protocol or earlier.protocol
        if earlier.status == "settled":
            self.unpriced = earlier.unpriced
        self.correct(earlier.cost_correction, earlier.credits_correction)


COLUMNS = Row.__struct_fields__
WITHOUT_RECORD = COLUMNS[:-1]


def row(record: Record) -> Row:
    request, decision, choice = record.request, record.decision, record.choice
    made = Row(
        record.id,
        record.created_at,
        record.period_at,
        record.revision,
        record.status,
        record.code or decision.code or "",
        record.blocked.budget if record.blocked else "",
        record.project,
        request.user_id or "",
        request.scene or "",
        request.agent or "",
        decision.strategy or "",
        decision.rule.id if decision.rule else "",
        encode(decision.outside).decode() if decision.outside else "",
        decision.requested.item if decision.requested else "",
        decision.selected.item if choice and decision.selected else "",
        choice.item if choice else "",
        choice.tier if choice else "",
        decision.routed,
        record.facts.in_trial,
        record.counted_in_trial,
        record.policy_version,
        request.action_result_id or "",
        request.action_result_version or 0,
        record.facts.escalation.parent if record.facts.escalation else "",
        decision.estimate and min(decision.estimate, _MAX_AMOUNT),
        record.booked,
        key_id=record.facts.key.id if record.facts.key else "",
        protocol=record.facts.gateway.protocol if record.facts.gateway else "",
        warmth=warmth(record),
        judging=record.facts.judging or "",
        estimated=record.charged is not None,
        record=encode(record).decode(),
    )
    if arm := decision.rollout:
        made.rollout, made.arm = arm.id, arm.arm
    if settlement := record.settlement:
        made.credits, made.failed_attempts = settlement.credits, len(settlement.attempts)
        made.estimated, made.unpriced = settlement.estimated, settlement.cost is None
        made.outcome, made.latency_ms = settlement.call.outcome, settlement.call.latency_ms
        if tokens := settlement.call.tokens:
            made.input_tokens, made.output_tokens = tokens.input, tokens.output
            made.cache_read_tokens, made.cache_write_tokens = tokens.cache_read, tokens.cache_write
            made.cache_write_1h_tokens = tokens.cache_write_1h
    return made
