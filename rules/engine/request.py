"""What the engine is given: the request, without its prompt, and the facts of the moment."""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import astuple

from rules.engine.decision import Requested
from rules.engine.vocabulary import MAX_COUNT, TIER_NAMES, Count, Effort, Id, Label, Scene, Summary, Text, Tier

MAX_METADATA_KEYS = 64
Ids = Annotated[list[Id], Meta(max_length=10_000)]
_SCENE_OF_MODE: dict[str | None, Scene] = {"copilot_agent": "copilot", "node_agent": "agent"}


class Needs(msgspec.Struct, omit_defaults=True):
    """Hard requirements."""

    tier: Tier | None = None
    tools: bool = False
    vision: bool = False
    reasoning: bool = False
    tags: Ids = []

    def __post_init__(self) -> None:
        self.tier = self.tier and TIER_NAMES[self.tier]


class Request(msgspec.Struct, omit_defaults=True):
    """A request as it is stored. Unknown fields are ignored, so that a newer release's records can be read."""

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


class StrictNeeds(Needs, forbid_unknown_fields=True):
    """Hard requirements."""


class StrictRequest(Request, forbid_unknown_fields=True):
    """A request as a caller sends it. An unknown field is refused, since it may be a misspelt one."""

    needs: StrictNeeds | None = None

    def stored(self) -> Request:
        """The fields of `Request` alone, without those that a subclass adds."""
        request = Request(*astuple(self)[:_STORED_FIELDS])
        request.needs = self.needs and Needs(*astuple(self.needs))
        return request


_STORED_FIELDS = len(Request.__struct_fields__)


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


class KeyName(msgspec.Struct, frozen=True):
    id: str
    name: str


class GatewayFacts(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a request came to the gateway.

    `protocol` is the caller's, or "embeddings". `features` name what only that protocol can carry, such as a hosted
    tool. `carried_by` lists, for any of those features, the other protocols that can carry it too.
    """

    protocol: str
    features: tuple[str, ...] = ()
    carried_by: dict[str, tuple[str, ...]] = {}


class SessionFacts(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is known of the request's conversation.

    `item` is the warm item that served it last, and `cached` has the tokens that each item still has in its cache.
    `last_item` served it last, warm or not. The rest is what the session and like traffic lead one to expect:
    `further_turns` calls after this one, each with `added_tokens` more input, and answers of `output_tokens`.
    """

    item: str | None = None
    cached: dict[str, int] = {}
    in_tool_loop: bool = False
    further_turns: float = 0.0
    last_item: str | None = None
    added_tokens: int = 0
    output_tokens: int | None = None
    # The rollout whose candidate arm served its last call.
    candidate_of: str | None = None


class Facts(msgspec.Struct, omit_defaults=True):
    """Everything besides the policy and the request that sways a decision."""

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
    # Set where `max_output_tokens` is only an upper bound: it is lowered to what the item allows.
    output_is_ceiling: bool = False
    # What a budget has lowered that bound to.
    affordable_output: int | None = None
    # The number of answers asked for. Each may be as long as the output limit.
    choices: int = 1
    key: KeyName | None = None
    # The names that the key may ask for. None or an empty set allows all.
    allowed_models: frozenset[str] | None = None
    prepaid: bool = False
    at_capacity: frozenset[str] | None = None
    # The calls that are running on each item.
    running: dict[str, int] | None = None
    gateway: GatewayFacts | None = None
    session: SessionFacts | None = None
    # Set on a call that the judge makes: the id of the decision that it is about.
    judging: str | None = None


def estimate_tokens(text: str) -> int:
    """A third of a token for an ASCII byte and half for any other: characters / 4 undercounts CJK severalfold."""
    if text.isascii():
        return -(-len(text) // 3)
    plain = len(text.encode("ascii", "ignore"))
    return -(-(2 * plain + 3 * (len(text.encode()) - plain)) // 6)
