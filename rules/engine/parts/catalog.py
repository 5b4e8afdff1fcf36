"""Providers and items."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from routingplane.core.language import Phrase
from rules.engine.parts.base import Part
from rules.engine.parts.rates import Rates
from rules.engine.parts.routing import Target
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
    Text,
    Tier,
)

Protocols = Protocol | Literal[""] | list[Protocol] | None
MAX_RETRIES = 10
LIMITS = ("rpm", "tpm", "max_parallel")


def check_address(url: str, name: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or any(char <= " " for char in url):
        raise ValueError(Phrase("`{name}` must be an http or https address", name=name))
    if parts.username or parts.password:
        raise ValueError(Phrase("`{name}` may not carry a user name or password", name=name))


_KEY_VARIABLE = re.compile(r"(?:^|_)API_KEY(?:_|$)")
_HEADER_NAME = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")
_SECRET_HEADER = re.compile(r"authorization|cookie|secret|password|(?:^|[-_])(?:(?:api)?key|token|auth)$")
_FRAMING_HEADERS = ("host", "content-length", "content-type", "content-encoding", "transfer-encoding", "connection")


def _checked_headers(headers: dict[str, str]) -> dict[str, str]:
    """The headers in order, with their names in lower case."""
    checked = {name.lower(): value for name, value in headers.items()}
    if len(checked) < len(headers):
        raise ValueError(Phrase("`headers` names one header twice, in different letter case"))
    for name, value in checked.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError(Phrase("`headers` has {name!r}, which is not a valid header name", name=name))
        if _SECRET_HEADER.search(name):
            raise ValueError(
                Phrase('`headers` may not set "{name}": the policy holds no secrets. Use api_key_env', name=name)
            )
        if name in _FRAMING_HEADERS:
            raise ValueError(Phrase('`headers` may not set "{name}", which the gateway sets itself', name=name))
        if not (value.isascii() and value.isprintable()):
            raise ValueError(Phrase('`headers` gives "{name}" a value that is not one line of ASCII text', name=name))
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
            raise ValueError(
                Phrase("`api_key_env` must name an environment variable with _API_KEY, such as AZURE_API_KEY_EU")
            )
        self.protocol = None if self.protocols == ("chat",) else _canonical_protocols(self.protocol)
        # msgspec leaves a default out only if it is the same object, so each default is assigned again.
        if self.auth in ("", "key"):
            self.auth = "key"
        if self.cache in ("", "auto", True):
            self.cache = "auto"
        self.cache = self.cache or "off"
        if self.auth == "aws" and not self.region:
            raise ValueError(Phrase("`region` is required where `auth` is aws"))
        if not re.fullmatch(r"[a-z0-9-]*", self.region):
            raise ValueError(Phrase("`region` must be a region's code, such as us-east-1"))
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
    target: Target | None = None
    rpm: Count | None = None
    tpm: Count | None = None
    max_parallel: Count | None = None
    effort: Effort | Literal[""] | None = None

    def __post_init__(self) -> None:
        if self.id in TIER_NAMES:
            raise ValueError(Phrase('`id` may not be "{id}", which is the name of a tier', id=self.id))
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
                raise ValueError(
                    Phrase("`{name}` must be at least 1. Leave it out for no limit, or disable the item", name=name)
                )

    @property
    def virtual(self) -> bool:
        """A virtual model is a name for a choice among other items. Auto is one."""
        return self.provider == SYSTEM_PROVIDER

    def protocols(self, provider: Provider) -> tuple[Protocol, ...]:
        """Its own protocols, else those of its provider."""
        return _listed_protocols(self.protocol) or provider.protocols
