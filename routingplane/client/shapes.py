"""What the API takes and answers. Fields that a newer server adds are ignored."""

from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, NotRequired, TypedDict

import msgspec

Outcome = Literal["ok", "error", "rate_limited"]


class Needs(TypedDict, total=False):
    tier: str
    tools: bool
    vision: bool
    reasoning: bool
    tags: list[str]


class RouteFields(TypedDict, total=False):
    model: str
    user_id: str
    project: str
    session_id: str
    scene: str
    mode: str
    agent: str
    task: str
    toolsets: list[str]
    needs: Needs
    input_tokens: int
    max_output_tokens: int
    prompt: str
    effort: str
    summary: str
    available: list[str]
    metadata: dict[str, str]
    action_result_id: str
    action_result_version: int
    ttl_seconds: int
    wait: bool
    dry_run: bool
    explain: bool


class Attempt(TypedDict):
    """A failed try before the one that served."""

    item: str
    outcome: Outcome
    usage: NotRequired[Any]


class Requested(msgspec.Struct, frozen=True):
    item: str
    model: str
    name: str


class Choice(msgspec.Struct, frozen=True):
    item: str
    model: str
    provider: str
    tier: str
    params: dict[str, Any] = {}


class Rule(msgspec.Struct, frozen=True):
    id: str
    name: str


class KeyName(msgspec.Struct, frozen=True):
    id: str
    name: str


class Waiting(msgspec.Struct, frozen=True):
    item: str
    budget: str
    resets_at: datetime | None = None


class RolloutArm(msgspec.Struct, frozen=True):
    id: str
    arm: Literal["control", "candidate"]


class Decision(msgspec.Struct, frozen=True):
    id: str
    status: Literal["run", "paused", "rejected", "settled", "cancelled", "expired"]
    why: str
    code: str | None = None
    scene: str | None = None
    strategy: str | None = None
    rule: Rule | None = None
    requested: Requested | None = None
    routed: bool = False
    selected: Choice | None = None
    fallbacks: list[Choice] = []
    in_trial: bool = False
    downgraded: bool = False
    estimate_usd: Decimal | None = None
    max_output_tokens: int | None = None
    waiting: Waiting | None = None
    policy_version: int | None = None
    created_at: datetime | None = None
    expires_at: datetime | None = None
    trace: dict[str, Any] | None = None
    project: str | None = None
    user_id: str | None = None
    key: KeyName | None = None
    rollout: RolloutArm | None = None
    score: float | None = None
    judge_score: float | None = None


class Usage(msgspec.Struct, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Settlement(msgspec.Struct, frozen=True):
    id: str
    item: str
    billed_as: str
    cost_usd: Decimal | None
    credits: Decimal | None
    usage: Usage
