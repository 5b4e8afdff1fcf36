"""Prices and credit rates."""

from typing import Annotated

from msgspec import Meta

from routingplane.core.language import Phrase
from rules.engine.money import Amount
from rules.engine.parts.base import Part
from rules.engine.vocabulary import (
    Count,
)

TOKEN_RATES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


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
            raise ValueError(Phrase("`above` lists the same number of tokens twice"))

    @property
    def complete(self) -> bool:
        return self.per_call is not None or (self.input is not None and self.output is not None)
