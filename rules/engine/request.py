"""What the engine is given: the request, without its prompt, and the facts of the moment."""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta

from rules.engine.decision import Requested
from rules.engine.vocabulary import MAX_COUNT, TIER_NAMES, Count, Effort, Id, Label, Scene, Summary, Text, Tier

MAX_METADATA_KEYS = 64
Ids = Annotated[list[Id], Meta(max_length=10_000)]
_SCENE_OF_MODE: dict[str | None, Scene] = {"copilot_agent": "copilot", "node_agent": "agent"}


class Needs(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Hard requirements."""

    tier: Tier | None = None
    tools: bool = False
    vision: bool = False
    reasoning: bool = False
    tags: Ids = []

    def __post_init__(self) -> None:
        self.tier = self.tier and TIER_NAMES[self.tier]


class Request(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    model: Label | None = None
    user_id: Label | None = None
    project: Id | None = None
    session_id: Label | None = None
    scene: Scene | None = None
    mode: Label | None = None
    agent: Label | None = None
    task: Label | None = None
    toolsets: Ids | None = None
    needs: Needs | None = None
    input_tokens: Count | None = None
    max_output_tokens: Count | None = None
    effort: Effort | None = None
    summary: Summary | None = None
    available: Ids | None = None
    metadata: Annotated[dict[Id, Text], Meta(max_length=MAX_METADATA_KEYS)] | None = None
    action_result_id: Id | None = None
    action_result_version: Annotated[int, Meta(ge=0, le=MAX_COUNT)] | None = None
    ttl_seconds: Annotated[int, Meta(ge=1, le=366 * 86_400)] | None = None
    wait: bool = True

    def __post_init__(self) -> None:
        self.scene = self.scene or _SCENE_OF_MODE.get(self.mode, "chat")
        self.mode = None


class Preferences(msgspec.Struct, omit_defaults=True, frozen=True):
    """The part of a user's preferences that bears on one scene."""

    override: str | None = None
    default: str | None = None
    tiers: dict[str, str] = {}


class Escalation(msgspec.Struct, frozen=True):
    """The decision that was not good enough."""

    parent: str
    item: str
    tier: str
    requested: Requested
    routed: bool


class Facts(msgspec.Struct, omit_defaults=True):
    seed: str
    now: datetime
    in_trial: bool = False
    preferences: Preferences | None = None
    out_of_service: frozenset[str] | None = None
    latency_ms: dict[str, int] | None = None
    budgeted: bool = False
    budget_used: float | None = None
    had_prompt: bool = False
    patterns: tuple[str, ...] = ()
    signals: dict[str, float] | None = None
    ranks: dict[str, float] | None = None
    escalation_rate: float = 0.0
    escalation: Escalation | None = None
    # The output to hold money for where the request sets no limit. Unlike a limit, it is no test of fit.
    assumed_output: int | None = None


def estimate_tokens(text: str) -> int:
    """A third of a token for an ASCII byte and half for any other: characters / 4 undercounts CJK severalfold."""
    if text.isascii():
        return -(-len(text) // 3)
    plain = len(text.encode("ascii", "ignore"))
    return -(-(2 * plain + 3 * (len(text.encode()) - plain)) // 6)
