"""A whole policy document. Its larger parts are defined in `parts`, and can be imported from here."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from routingplane.core.errors import Invalid, invalid_from
from routingplane.core.language import Phrase
from rules.engine.money import Amount
from rules.engine.parts.base import Part
from rules.engine.parts.catalog import LIMITS, MAX_RETRIES, Item, OnlyFor, Provider, check_address
from rules.engine.parts.rates import TOKEN_RATES, Band, Rates
from rules.engine.parts.rollout import Rollout
from rules.engine.parts.routing import MAX_NESTING, TARGET_KINDS, Condition, Learned, Rule, Target, Weighted
from rules.engine.vocabulary import (
    AUTO,
    TIER_NAMES,
    Count,
    Effort,
    Id,
    Label,
    Scene,
    Summary,
    Tier,
)

__all__ = [
    "Agent",
    "Band",
    "Billing",
    "Condition",
    "Document",
    "Fallbacks",
    "Item",
    "LIMITS",
    "Learned",
    "MAX_ENTRIES",
    "MAX_NESTING",
    "MAX_RETRIES",
    "OnlyFor",
    "Part",
    "Provider",
    "Rates",
    "Rollout",
    "Rule",
    "TARGET_KINDS",
    "TOKEN_RATES",
    "Target",
    "ToolFallback",
    "Trial",
    "Weighted",
    "by_tier",
    "check_address",
    "parse",
    "to_plain",
]

MAX_ENTRIES = 10_000


class Agent(Part):
    tier: Tier | None = None
    effort: Effort | None = None
    summary: Summary | None = None

    def __post_init__(self) -> None:
        self.tier = TIER_NAMES[self.tier or "default"]


class ToolFallback(Part):
    enabled: bool | None = None
    target_tools: list[Id] = []
    matched: Label | None = None
    unmatched: Label | None = None


class Fallbacks(Part):
    tools: ToolFallback = field(default_factory=ToolFallback)
    random: list[Id] = []
    priority: list[Id] = []


class Trial(Part):
    count: Count | None = None


class Billing(Part):
    usd_per_credit: Amount = "0.01"
    round_credits_up: bool = False

    def __post_init__(self) -> None:
        self._spell_amounts("usd_per_credit")


class Document(Part):
    format: Literal[1]
    providers: Annotated[list[Provider], Meta(max_length=MAX_ENTRIES)] = []
    items: list[Item] = []
    rules: Annotated[list[Rule], Meta(max_length=MAX_ENTRIES)] = []
    tiers: dict[Tier, Id] = {}
    agents: dict[Id, Agent] = {}
    tasks: dict[Id, Tier] = {}
    defaults: dict[Scene, Id] = {}
    fallbacks: Fallbacks = field(default_factory=Fallbacks)
    trial: Trial = field(default_factory=Trial)
    billing: Billing = field(default_factory=Billing)
    # The product keeps this section itself. What a file or a PUT says in it is not applied.
    rollouts: list[Rollout] = []

    def __post_init__(self) -> None:
        if sum(item.id != AUTO for item in self.items) > MAX_ENTRIES:
            raise ValueError(Phrase("`items` has more entries than the limit of {limit}", limit=MAX_ENTRIES))
        self.tiers = by_tier(self.tiers)
        self.tasks = {task: TIER_NAMES[tier] for task, tier in self.tasks.items()}


def by_tier(choices: dict[Tier, str]) -> dict[Tier, str]:
    canonical = {TIER_NAMES[tier]: name for tier, name in choices.items()}
    if len(canonical) < len(choices):
        raise ValueError(Phrase("`tiers` names one tier twice, under both of its names"))
    return canonical


def parse(data: Any) -> Document:
    """A document from plain data. Names are not yet resolved: see `resolve`."""
    if isinstance(data, dict):
        # A YAML section with nothing under it reads as null.
        data = {key: value for key, value in data.items() if value is not None or key not in Document.__struct_fields__}
    try:
        return msgspec.convert(data, Document)
    except msgspec.ValidationError as error:
        raise invalid_from(_with_key(error, data)) from None
    except RecursionError:
        raise Invalid(
            Phrase("Conditions are nested deeper than the limit of {limit}.", limit=MAX_NESTING), "rules"
        ) from None


def _with_key(error: msgspec.ValidationError, data: Any) -> msgspec.ValidationError:
    """msgspec writes a mapping's key as `[...]`. Find the entry at fault, and name it."""
    for section in ("tiers", "agents", "tasks", "defaults"):
        for key, value in data[section].items() if (place := f"`$.{section}[...]") in str(error) else ():
            try:
                msgspec.convert({"format": 1, section: {key: value}}, Document)
            except msgspec.ValidationError:
                return msgspec.ValidationError(str(error).replace(place, f"`$.{section}.{key}"))
    return error


def to_plain(part: Part | None) -> Any:
    return msgspec.to_builtins(part)
