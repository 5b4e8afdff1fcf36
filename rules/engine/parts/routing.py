"""Rules, with their conditions and targets."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from msgspec import Meta, field

from routingplane.core.language import Phrase
from rules.engine.parts.base import Part
from rules.engine.vocabulary import (
    AUTO,
    TIER_NAMES,
    Count,
    Effort,
    Id,
    Label,
    Position,
    RoutedScene,
    Summary,
    Text,
    Tier,
)

MAX_NESTING = 8
Percent = Annotated[int, Meta(ge=0, le=100)] | Annotated[float, Meta(ge=0, le=100)]
Weight = Count | Annotated[float, Meta(ge=0, le=1e9)]


class Condition(Part, rename="camel"):
    toolset_inventory_keys: list[Id] | None = None
    in_auto_model_trial: bool | None = None
    users: list[Id] | None = None
    projects: list[Id] | None = None
    keys: list[Id] | None = None
    agents: list[Id] | None = None
    tasks: list[Id] | None = None
    tiers: list[Tier] | None = None
    min_input_tokens: Count | None = None
    max_input_tokens: Count | None = None
    prompt_regex: Text | None = None
    metadata: dict[Id, list[Text]] | None = None
    percent: Percent | None = None
    active_from: Label | None = None
    active_until: Label | None = None
    budget_used_above: Percent | None = None
    any_of: "list[Condition] | None" = None
    not_: "Condition | None" = field(default=None, name="not")

    def __post_init__(self) -> None:
        self.toolset_inventory_keys = self.toolset_inventory_keys or None
        self.in_auto_model_trial = self.in_auto_model_trial or None
        self.prompt_regex = self.prompt_regex or None
        self.metadata = dict(sorted(self.metadata.items())) if self.metadata else None
        self.tiers = self.tiers and [TIER_NAMES[tier] for tier in self.tiers]
        self.active_from = _instant(self.active_from, "activeFrom")
        self.active_until = _instant(self.active_until, "activeUntil")
        if self.depth() > MAX_NESTING:
            raise ValueError(Phrase("Conditions are nested deeper than the limit of {limit}", limit=MAX_NESTING))

    def children(self) -> "list[Condition]":
        return [*(self.any_of or ()), *([] if self.not_ is None else [self.not_])]

    def depth(self) -> int:
        return max((child.depth() + 1 for child in self.children()), default=0)

    def walk(self) -> "list[Condition]":
        return [self, *(each for child in self.children() for each in child.walk())]


def _instant(text: str | None, name: str) -> str | None:
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat().replace("+00:00", "Z")
    except (ValueError, OverflowError):
        raise ValueError(Phrase("`{name}` must be an instant such as 2027-01-31T09:00:00Z", name=name)) from None


class Weighted(Part):
    model: Id
    weight: Weight


class Learned(Part, rename="camel"):
    router: Id
    weak: Id
    strong: Id
    strong_share: Annotated[float, Meta(ge=0, le=1)]


TARGET_KINDS = ("model", "models", "weights", "tier", "cheapest", "fastest", "learned", "least_busy")


class Target(Part, rename="camel"):
    model: Label | None = None
    models: list[Id] | None = None
    weights: list[Weighted] | None = None
    tier: Tier | Literal["auto", ""] | None = None
    cheapest: bool | list[Id] | None = None
    fastest: bool | list[Id] | None = None
    learned: Learned | None = None
    least_busy: list[Id] | None = None
    fallbacks: list[Id] | None = None
    sticky: Literal["user", "session", "none"] | None = None
    effort: Effort | None = None
    summary: Summary | None = None
    allow_reasoning: bool = False
    escalate: bool = False

    def __post_init__(self) -> None:
        for name in (*TARGET_KINDS, "fallbacks"):
            setattr(self, name, getattr(self, name) or None)
        if self.tier and self.tier != "auto":
            self.tier = TIER_NAMES[self.tier]
        if not any(getattr(self, kind) for kind in TARGET_KINDS):
            raise ValueError(
                Phrase("A target needs one of model, models, weights, tier, cheapest, fastest, learned, leastBusy")
            )

    @property
    def kind(self) -> str:
        return next(kind for kind in TARGET_KINDS if getattr(self, kind))


class Rule(Part, kw_only=True):
    id: Id
    name: Label = ""
    scene: RoutedScene | Literal[""] | None = None
    priority: Position = 0
    enabled: bool = True
    shadow: bool = False
    condition: Condition | None = None
    target: Target
    serves: list[Id] | None = None

    def __post_init__(self) -> None:
        self.name = self.name or self.id
        self.scene = self.scene or None
        self.condition = None if self.condition == Condition() else self.condition
        self.serves = None if set(self.serves or ()) <= {AUTO} else list(dict.fromkeys(self.serves or ()))

    @property
    def served(self) -> list[str]:
        """The virtual models whose requests it is tried for."""
        return self.serves or [AUTO]
