"""The catalogue of genai-prices: published prices and windows, to start an item from and to check one against."""

import re
import subprocess
import sys
from datetime import UTC, date, datetime
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.errors import Unavailable
from rules.catalog import genai_extract
from rules.catalog.capabilities import Traits, traits_of
from rules.engine.document import Rates
from rules.engine.money import spell
from rules.engine.pricing import Tariff, Tokens, rounded

RATE_NAMES = {
    "input": _("Input"),
    "output": _("Output"),
    "cache_read": _("Cache read"),
    "cache_write": _("Cache write"),
    "cache_write_1h": _("1h cache write"),
}
# Endings that name a release of a model, not another model.
_RELEASES = (re.compile(r"-v\d+:\d+$"), re.compile(r"[-@](\d{8}|\d{4}-\d\d-\d\d|latest)$"))


class Listing(msgspec.Struct):
    id: str
    name: str
    names: list[str]
    context_window: int | None
    rates: dict[str, Any]
    by_the_hour: bool
    other_charges: list[str]
    deprecated: bool

    @property
    def price(self) -> dict[str, Any] | None:
        """None for an empty or partial price, which the catalogue's own arithmetic would take as free."""
        rates = self.rates
        if "output" not in rates and traits_of(self.id).category == "embedding":
            rates = rates | {"output": "0"}
        return rates if "per_call" in rates or {"input", "output"} <= rates.keys() else None


class Seller(msgspec.Struct):
    id: str
    name: str
    api_pattern: str
    resells: list[str]
    models: list[Listing]


class Difference(NamedTuple):
    rate: str
    ours: str | None
    theirs: str


class Catalogue:
    def __init__(self, sellers: list[Seller]) -> None:
        self.sellers = {seller.id: seller for seller in sellers}
        listed = [(seller.id, model) for seller in sellers for model in seller.models]
        # Bedrock's newer models are called with and without their "-v1:0".
        self._named = {(seller, _RELEASES[0].sub("", model.id.lower())): model for seller, model in listed}
        self._named |= {(seller, name): model for seller, model in reversed(listed) for name in model.names}
        self._named |= {(seller, model.id.lower()): model for seller, model in listed}

    def seller_of(self, provider_id: str, base_url: str) -> Seller | None:
        by_address = (each for each in self.sellers.values() if re.match(each.api_pattern, base_url))
        return next(by_address, None) or self.sellers.get(provider_id.lower())

    def find(self, seller: Seller, model_id: str) -> Listing | None:
        """By its exact name, or that less a release date. A name that is merely similar is another model."""
        names = [model_id.lower()]
        for ending in _RELEASES:
            names.append(ending.sub("", names[-1]))
        keys = ((source, name) for source in (seller.id, *seller.resells) for name in names)
        return next((self._named[key] for key in keys if key in self._named), None)

    def search(self, query: str, first: frozenset[str] = frozenset()) -> list[tuple[Seller, Listing]]:
        """Models that have every word of the query. Those of the sellers in `first` lead."""
        words = query.lower().split()
        found = [
            (seller, model)
            for seller in self.sellers.values()
            for model in seller.models
            if all(word in f"{seller.id} {seller.name} {model.id} {model.name}".lower() for word in words)
        ]
        # A reseller's ids start with the maker's name and a slash.
        return sorted(found, key=lambda pair: (pair[0].id not in first, pair[1].deprecated, "/" in pair[1].id))


def describe(model_id: str, listing: Listing | None, listed_as: str = "") -> Traits:
    """What both catalogues know of a model. The window is that of genai-prices, which is released more often."""
    traits = traits_of(model_id, listed_as, guess=listing is not None)
    return traits._replace(context_window=(listing and listing.context_window) or traits.context_window)


def catalogue() -> Catalogue:
    return _read(datetime.now(UTC).date())


@lru_cache(maxsize=1)
def _read(day: date) -> Catalogue:
    """Once a day, since prices have starting dates."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", genai_extract.__file__], capture_output=True, check=True, timeout=60
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise Unavailable(gettext("The price catalogue could not be read: {error}").format(error=error)) from error
    return Catalogue(msgspec.json.decode(done.stdout, type=list[Seller]))


def differences(ours: Rates | None, theirs: Rates) -> list[Difference]:
    """Compares what would be charged, so a rate that is left out but comes to the same is no difference."""
    thresholds = sorted({band.tokens for rates in (ours, theirs) if rates for band in rates.above})
    mine, listed = _charged(ours, thresholds), _charged(theirs, thresholds)
    return [Difference(rate, mine.get(rate), amount) for rate, amount in listed.items() if mine.get(rate) != amount]


def rate_name(key: str, above: int = 0) -> str:
    rate = str(RATE_NAMES[key])
    return gettext("{rate} above {tokens:,} tokens").format(rate=rate, tokens=above) if above else rate


def _charged(rates: Rates | None, thresholds: list[int]) -> dict[str, str]:
    if not (tariff := Tariff.of(rates)):
        return {}
    charged = {}
    for threshold in (0, *thresholds):
        size = threshold + 1
        plain = tariff.charge(Tokens(size), served=False)
        totals = {
            "input": plain,
            "output": tariff.charge(Tokens(size, size), served=False) - plain,
            "cache_read": tariff.charge(Tokens(size, cache_read=size), served=False),
            "cache_write": tariff.charge(Tokens(size, cache_write=size), served=False),
            "cache_write_1h": tariff.charge(Tokens(size, cache_write=size, cache_write_1h=size), served=False),
        }
        for name, total in totals.items():
            charged[rate_name(name, threshold)] = spell(rounded(Fraction(total) * 10**6 / size))
    return charged | {gettext("Per call"): str(tariff.rates.per_call or 0)}
