"""The shape of a policy document. Each struct checks and normalises what it can see by itself."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, field

from routingplane.core.errors import Invalid, invalid_from
from rules.engine.money import Amount, plain
from rules.engine.vocabulary import (
    AUTO,
    CAPABILITIES,
    SYSTEM_PROVIDER,
    TIER_NAMES,
    Auth,
    CacheMarks,
    Capability,
    Category,
    Count,
    Effort,
    Id,
    Label,
    Position,
    Protocol,
    RoutedScene,
    Scene,
    Summary,
    Text,
    Tier,
)

MAX_ENTRIES = 10_000
MAX_NESTING = 8
Percent = Annotated[int, Meta(ge=0, le=100)] | Annotated[float, Meta(ge=0, le=100)]
Weight = Count | Annotated[float, Meta(ge=0, le=1e9)]
Protocols = Protocol | Literal[""] | list[Protocol] | None
MAX_RETRIES = 10
LIMITS = ("rpm", "tpm", "max_parallel")
TOKEN_RATES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


class Part(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    def _spell_amounts(self, *names: str) -> None:
        for name in names:
            if (value := getattr(self, name)) is not None:
                setattr(self, name, plain(value, name))


class Band(Part):
    """The rates of a whole request whose input is more than `tokens`."""

    tokens: Count
    input: Amount | None = None
    output: Amount | None = None
    cache_read: Amount | None = None
    cache_write: Amount | None = None
    cache_write_1h: Amount | None = None

    def __post_init__(self) -> None:
        self._spell_amounts(*TOKEN_RATES)


class Rates(Part):
    """Amounts per million tokens, and a flat amount per call."""

    input: Amount | None = None
    output: Amount | None = None
    cache_read: Amount | None = None
    cache_write: Amount | None = None
    cache_write_1h: Amount | None = None
    per_call: Amount | None = None
    above: Annotated[list[Band], Meta(max_length=16)] = []

    def __post_init__(self) -> None:
        self._spell_amounts(*TOKEN_RATES, "per_call")
        self.above.sort(key=lambda band: band.tokens)
        if len({band.tokens for band in self.above}) < len(self.above):
            raise ValueError("`above` lists the same number of tokens twice")

    @property
    def complete(self) -> bool:
        return self.per_call is not None or (self.input is not None and self.output is not None)


def check_address(url: str, name: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or any(char <= " " for char in url):
        raise ValueError(f"`{name}` must be an http or https address")
    if parts.username or parts.password:
        raise ValueError(f"`{name}` may not carry a user name or password")


_KEY_VARIABLE = re.compile(r"(?:^|_)API_KEY(?:_|$)")
_HEADER_NAME = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")
_SECRET_HEADER = re.compile(r"authorization|cookie|secret|password|(?:^|[-_])(?:(?:api)?key|token|auth)$")
_FRAMING_HEADERS = ("host", "content-length", "content-type", "content-encoding", "transfer-encoding", "connection")


def _checked_headers(headers: dict[str, str]) -> dict[str, str]:
    """The headers in order, with their names in lower case."""
    checked = {name.lower(): value for name, value in headers.items()}
    if len(checked) < len(headers):
        raise ValueError("`headers` names one header twice, in different letter case")
    for name, value in checked.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError(f"`headers` has {name!r}, which is not a valid header name")
        if _SECRET_HEADER.search(name):
            raise ValueError(f'`headers` may not set "{name}": the policy holds no secrets. Use api_key_env')
        if name in _FRAMING_HEADERS:
            raise ValueError(f'`headers` may not set "{name}", which the gateway sets itself')
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f'`headers` gives "{name}" a value that is not one line of ASCII text')
    return dict(sorted(checked.items()))


def _canonical_protocols(given: Protocols) -> Protocols:
    """One protocol is written as a name, and several as a list."""
    listed = _listed_protocols(given)
    return list(listed) if len(listed) > 1 else listed[0] if listed else None


def _listed_protocols(given: Protocols) -> tuple[Protocol, ...]:
    return tuple(dict.fromkeys(given)) if isinstance(given, list) else (given,) if given else ()


class Provider(Part):
    id: Id
    name: Label = ""
    base_url: Text = ""
    api_key_env: Label = ""
    dialect: Literal["", "openai", "classic"] = ""
    protocol: Protocols = None
    auth: Auth | Literal[""] = "key"
    region: Label = ""
    headers: Annotated[dict[Id, Text], Meta(max_length=64)] = {}
    drop: Annotated[list[Id], Meta(max_length=256)] = []
    # Many YAML readers turn a bare `off` into false.
    cache: CacheMarks | Literal[""] | bool = "auto"
    retries: Annotated[int, Meta(ge=0, le=MAX_RETRIES)] = 1

    def __post_init__(self) -> None:
        if self.base_url:
            check_address(self.base_url, "base_url")
        # Otherwise whoever edits the policy could have any variable, such as the database's password, sent out.
        if self.api_key_env and not _KEY_VARIABLE.search(self.api_key_env):
            raise ValueError("`api_key_env` must name an environment variable with _API_KEY, such as AZURE_API_KEY_EU")
        self.protocol = None if self.protocols == ("chat",) else _canonical_protocols(self.protocol)
        # msgspec leaves a default out only if it is the same object, so each default is assigned again.
        if self.auth in ("", "key"):
            self.auth = "key"
        if self.cache in ("", "auto", True):
            self.cache = "auto"
        self.cache = self.cache or "off"
        if self.auth == "aws" and not self.region:
            raise ValueError("`region` is required where `auth` is aws")
        if not re.fullmatch(r"[a-z0-9-]*", self.region):
            raise ValueError("`region` must be a region's code, such as us-east-1")
        self.headers = _checked_headers(self.headers)
        self.drop = list(dict.fromkeys(self.drop))

    @property
    def protocols(self) -> tuple[Protocol, ...]:
        """The protocols that it speaks. A request in any other is translated to the first."""
        return _listed_protocols(self.protocol) or ("chat",)


class OnlyFor(Part):
    users: list[Id] = []
    projects: list[Id] = []


class Item(Part):
    id: Id
    provider: Id
    name: Label = ""
    model: Label = ""
    category: Category = "llm"
    tier: Tier | Literal[""] | None = None
    context_window: Count | None = None
    max_output: Count | None = None
    capabilities: list[Capability] = []
    tags: list[Id] = []
    only_for: OnlyFor | None = None
    order: Position = 0
    enabled: bool = True
    latency_ms: Count | None = None
    price: Rates | None = None
    credits: Rates | None = None
    protocol: Protocols = None
    target: "Target | None" = None
    rpm: Count | None = None
    tpm: Count | None = None
    max_parallel: Count | None = None
    effort: Effort | Literal[""] | None = None

    def __post_init__(self) -> None:
        if self.id in TIER_NAMES:
            raise ValueError(f'`id` may not be "{self.id}", which is the name of a tier')
        self.name = self.name or ("Auto" if self.id == AUTO else self.id)
        self.model = self.model or self.id
        self.tier = TIER_NAMES[self.tier] if self.tier else None
        self.capabilities = [name for name in CAPABILITIES if name in self.capabilities]
        self.only_for = None if self.only_for == OnlyFor() else self.only_for
        self.price = None if self.price == Rates() else self.price
        self.credits = None if self.credits == Rates() else self.credits
        self.protocol = _canonical_protocols(self.protocol)
        self.effort = self.effort or None
        for name in LIMITS:
            if getattr(self, name) == 0:
                raise ValueError(f"`{name}` must be at least 1. Leave it out for no limit, or disable the item")

    @property
    def virtual(self) -> bool:
        """A virtual model is a name for a choice among other items. Auto is one."""
        return self.provider == SYSTEM_PROVIDER

    def protocols(self, provider: Provider) -> tuple[Protocol, ...]:
        """Its own protocols, else those of its provider."""
        return _listed_protocols(self.protocol) or provider.protocols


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
            raise ValueError(f"Conditions are nested deeper than the limit of {MAX_NESTING}")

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
        raise ValueError(f"`{name}` must be an instant such as 2027-01-31T09:00:00Z") from None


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
                "A target needs one of model, models, weights, tier, cheapest, fastest, learned, leastBusy"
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

    def __post_init__(self) -> None:
        if sum(item.id != AUTO for item in self.items) > MAX_ENTRIES:
            raise ValueError(f"`items` has more entries than the limit of {MAX_ENTRIES}")
        self.tiers = by_tier(self.tiers)
        self.tasks = {task: TIER_NAMES[tier] for task, tier in self.tasks.items()}


def by_tier(choices: dict[Tier, str]) -> dict[Tier, str]:
    canonical = {TIER_NAMES[tier]: name for tier, name in choices.items()}
    if len(canonical) < len(choices):
        raise ValueError("`tiers` names one tier twice, under both of its names")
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
        raise Invalid(f"Conditions are nested deeper than the limit of {MAX_NESTING}.", "rules") from None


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
