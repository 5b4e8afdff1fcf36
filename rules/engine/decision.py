"""What the engine answers."""

from typing import Any, Literal

import msgspec

from rules.engine.reasons import Reason


class Requested(msgspec.Struct, frozen=True):
    item: str
    model: str
    name: str


class Choice(msgspec.Struct, frozen=True):
    item: str
    model: str
    provider: str
    tier: str
    params: dict[str, Any]


class RuleName(msgspec.Struct, frozen=True):
    id: str
    name: str


class Shadowed(msgspec.Struct, frozen=True):
    """What a shadow rule would have chosen."""

    rule: str
    item: str
    estimate: int | None


class Arm(msgspec.Struct, frozen=True, omit_defaults=True):
    """A decision's place in a rollout. It is not `compared` where the new target had no fit for the request."""

    id: str
    arm: Literal["control", "candidate"]
    percent: float
    compared: bool = True


class Decision(msgspec.Struct, omit_defaults=True):
    """`code` is set, and `selected` is None, where the request is rejected. Amounts are in billionths.

    `why` is `reason` as an English sentence. Records of older releases have only `why`.
    """

    why: str
    code: str | None = None
    strategy: str | None = None
    rule: RuleName | None = None
    requested: Requested | None = None
    routed: bool = False
    selected: Choice | None = None
    fallbacks: list[Choice] = []
    downgraded: bool = False
    estimate: int | None = None
    max_output_tokens: int | None = None
    escalate: bool = False
    shadows: list[Shadowed] = []
    # The percent rules that would have served it, had the user been in their share.
    outside: list[str] = []
    reason: Reason | None = None
    # What a wallet holds for it. Set only in a prepaid project.
    estimate_credits: int | None = None
    # Where the code is `at_capacity`: the items that would have served, had they had room.
    full: list[str] = []
    # In a rejection: what the item that came closest to fitting failed on.
    obstacle: Reason | None = None
    # What the session's prompt cache is worth on this call, where it stayed on a warm item or left one.
    stay_saved: int | None = None
    switch_lost: int | None = None
    rollout: Arm | None = None


class TriedCondition(msgspec.Struct):
    condition: str
    holds: bool


class TriedRule(msgspec.Struct):
    id: str
    name: str
    reason: str
    conditions: list[TriedCondition]


class TriedLevel(msgspec.Struct):
    strategy: str
    reason: str


class Dropped(msgspec.Struct):
    item: str
    reason: str
    detail: str


class Priced(msgspec.Struct):
    item: str
    tier: str
    estimate_usd: str | None


class TriedSession(msgspec.Struct):
    """The item on which the session was warm, and what staying there saved or leaving it lost."""

    item: str
    cached_tokens: int
    stayed: bool
    saved_usd: str | None
    lost_usd: str | None


class Trace(msgspec.Struct):
    """The whole path of a decision. `fits` are cheapest first."""

    rules: list[TriedRule] = []
    levels: list[TriedLevel] = []
    dropped: list[Dropped] = []
    fits: list[Priced] = []
    session: TriedSession | None = None
