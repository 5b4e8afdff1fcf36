"""Decisions and settlements as callers see them."""

from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from billing import projects
from routingplane.audit.record import Record
from rules import snapshot
from rules.engine.decide import explain
from rules.engine.decision import Choice, Requested, RuleName, Trace
from rules.engine.money import spell_known
from rules.engine.policy import Policy
from rules.engine.pricing import Tokens
from rules.engine.request import KeyName

Status = Literal["run", "paused", "rejected", "settled", "cancelled", "expired"]


class Waiting(msgspec.Struct):
    item: str
    budget: str
    resets_at: datetime | None


class RolloutArm(msgspec.Struct):
    id: str
    arm: Literal["control", "candidate"]


class Usage(msgspec.Struct):
    """`input_tokens` includes the cache."""

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int


class FailedTry(msgspec.Struct):
    item: str
    outcome: str
    usage: Usage


class Settlement(msgspec.Struct):
    """`cost_usd` is what the provider charges; `credits` is what the end user pays, at the rate of `billed_as`."""

    id: str
    status: Literal["settled"]
    item: str
    billed_as: str
    cost_usd: str | None
    credits: str | None
    usage: Usage
    outcome: str
    estimated: bool
    attempts: list[FailedTry]


class Decision(msgspec.Struct):
    """`selected` is null unless the request was allowed to run.

    `score` is a person's feedback, and `judge_score` is what the model `judged_by` gave. `judging` is set on a call
    that the judge made, and names the decision that it is about.
    """

    id: str
    status: Status
    code: str | None
    why: str
    scene: str
    strategy: str | None
    rule: RuleName | None
    requested: Requested | None
    routed: bool
    selected: Choice | None
    fallbacks: list[Choice]
    in_trial: bool
    downgraded: bool
    estimate_usd: str | None
    max_output_tokens: int | None
    waiting: Waiting | None
    policy_version: int
    created_at: datetime
    expires_at: datetime | None
    project: str
    user_id: str | None
    key: KeyName | None
    escalated_from: str | None
    settlement: Settlement | None
    judging: str | None
    rollout: RolloutArm | None
    escalated_to: str | None | UnsetType = UNSET
    score: float | None | UnsetType = UNSET
    judge_score: float | None | UnsetType = UNSET
    judged_by: str | None | UnsetType = UNSET
    trace: Trace | UnsetType = UNSET


def decision(record: Record) -> Decision:
    made, facts, has_run = record.decision, record.facts, record.has_run
    return Decision(
        record.id,
        record.status,  # type: ignore[arg-type]
        record.code or made.code,
        record.why or made.why,
        record.request.scene or "chat",
        made.strategy,
        made.rule,
        made.requested,
        made.routed,
        made.selected if has_run else None,
        made.fallbacks if has_run else [],
        facts.in_trial,
        made.downgraded,
        spell_known(made.estimate),
        made.max_output_tokens,
        _waiting(record) if record.status == "paused" else None,
        record.policy_version,
        record.created_at,
        record.expires_at,
        record.project,
        record.request.user_id,
        facts.key,
        facts.escalation.parent if facts.escalation else None,
        settlement(record) if record.settlement else None,
        facts.judging,
        RolloutArm(made.rollout.id, made.rollout.arm) if made.rollout else None,
    )


def trace(record: Record, policy: Policy | None = None) -> Trace:
    """Worked out again from the record and the version that decided it, so that it costs a request nothing."""
    policy = policy or snapshot.at(record.decided_version or record.policy_version)
    return explain(policy, record.request, record.facts)[1]


def settlement(record: Record) -> Settlement:
    booked = record.settlement
    assert booked
    return Settlement(
        record.id,
        "settled",
        booked.call.item,
        booked.billed_as,
        spell_known(booked.cost),
        spell_known(booked.credits),
        _usage(booked.call.tokens),
        booked.call.outcome,
        booked.estimated,
        [FailedTry(each.item, each.outcome, _usage(each.tokens)) for each in booked.attempts],
    )


def event_data(record: Record) -> dict[str, Any]:
    return msgspec.to_builtins(decision(record))


def _usage(tokens: Tokens | None) -> Usage:
    tokens = tokens or Tokens()
    return Usage(tokens.input, tokens.output, tokens.cache_read, tokens.cache_write)


def _waiting(record: Record) -> Waiting:
    assert record.blocked
    assert record.decision.selected
    name, resets_at = record.blocked.budget, record.blocked.resets_at
    if resets_at and resets_at <= (now := datetime.now(UTC)):
        limits = projects.payers.get()[record.project].limits
        resets_at = next((limit.span(now).resets_at for limit in limits if limit.name == name), None)
    return Waiting(record.decision.selected.item, name, resets_at)
