"""Whom a request is written for, and the request as it leaves."""

from collections.abc import Mapping
from functools import lru_cache
from hashlib import blake2b

from msgspec import Struct

from routingplane.gateway.protocols.neutral import Lifetime
from routingplane.gateway.protocols.quirks import Quirks
from rules.engine.vocabulary import Effort, Summary


class Target(Struct, frozen=True):
    protocol: str
    model: str
    provider: str = ""
    quirks: Quirks = Quirks()
    # The output limit to send. `max_output`, the item's own, stands in where a protocol requires one.
    limit: int | None = None
    max_output: int | None = None
    # None for a model that does not reason.
    effort: Effort | None = None
    summary: Summary | None = None
    drop: frozenset[str] = frozenset()
    # The lifetime of the cache marks to add, and whether to mark only the tools and the system text.
    cache: Lifetime | None = None
    cache_preamble_only: bool = False
    # The provider's own `anthropic-beta` header.
    betas: str = ""
    # Who made the signatures that carry no tag, by their digests.
    makers: Mapping[str, str] = {}
    # Set after the provider has refused a signature. Since it does not say which, all are left out.
    without_unknown: bool = False

    @property
    def maker(self) -> str:
        """Names whoever can read the signatures that this target makes, without giving away the vendor."""
        return _maker(self.provider, self.protocol, self.quirks.family)


@lru_cache(maxsize=4096)
def _maker(provider: str, protocol: str, family: str) -> str:
    # One account with a cloud or a reseller serves several vendors' models, which cannot read each other's signatures.
    return blake2b(f"{provider} {protocol} {family}".encode(), digest_size=5).hexdigest()


class Outgoing(Struct):
    """`path` follows the provider's base URL. `unsure` means that the body holds a signature that may be refused."""

    path: str
    body: bytes
    headers: dict[str, str] = {}
    dropped: tuple[str, ...] = ()
    unsure: bool = False
