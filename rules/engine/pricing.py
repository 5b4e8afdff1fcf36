"""What tokens cost at a set of rates: exact arithmetic, rounded half-even once, to billionths."""

from fractions import Fraction
from typing import NamedTuple

import msgspec

from rules.engine.document import TOKEN_RATES, Band, Rates
from rules.engine.money import NANO, scaled

_PLACES = 24
# A rate is kept in 10**-24 per million tokens, so tokens times rate is this many units to the billionth.
UNITS_PER_NANO = 10**21
Exact = int | Fraction


class Tokens(msgspec.Struct, frozen=True, omit_defaults=True):
    """`input` includes the cache, and `cache_write` includes `cache_write_1h`."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0


class _Level(NamedTuple):
    above: int
    input: int
    output: int
    cache_read: Exact
    cache_write: Exact
    cache_write_1h: Exact


def rounded(units: Exact) -> int:
    whole, rest = divmod(units, UNITS_PER_NANO)
    return whole + (2 * rest > UNITS_PER_NANO or (2 * rest == UNITS_PER_NANO and whole % 2 == 1))


def rounded_up_to_whole(units: Exact) -> int:
    return -(-units // (UNITS_PER_NANO * NANO)) * NANO


def _given(rates: Rates | Band) -> dict[str, int]:
    return {name: scaled(rate, _PLACES) for name in TOKEN_RATES if (rate := getattr(rates, name)) is not None}


def _level(above: int, given: dict[str, int], base: dict[str, int]) -> _Level:
    rate = given.get("input", base.get("input", 0))
    factor = Fraction(rate, base["input"]) if base.get("input") and rate != base["input"] else 1

    def cache(name: str, otherwise: Exact) -> Exact:
        return given.get(name, base[name] * factor if name in base else otherwise)

    write = cache("cache_write", rate)
    output = given.get("output", base.get("output", 0))
    return _Level(above, rate, output, cache("cache_read", rate), write, cache("cache_write_1h", write))


class Tariff:
    __slots__ = ("_base", "_bands", "_per_call", "rates")

    def __init__(self, rates: Rates) -> None:
        self.rates = rates
        base = _given(rates)
        self._base = _level(-1, base, base)
        self._bands = [_level(band.tokens, _given(band), base) for band in reversed(rates.above)]
        self._per_call = scaled(str(rates.per_call or "0"), _PLACES) * 10**6

    @classmethod
    def of(cls, rates: Rates | None, category: str = "llm") -> "Tariff | None":
        """None where the price is unknown. So is half a price, except for embeddings, which have no output."""
        known = rates and (rates.complete or (category == "embedding" and rates.input is not None))
        return cls(rates) if rates and known else None

    def _level(self, input_tokens: int) -> _Level:
        for level in self._bands:
            if input_tokens > level.above:
                return level
        return self._base

    def floor(self) -> tuple[int, int]:
        """The lowest input and output rates, of any band."""
        levels = [self._base, *self._bands]
        return min(level.input for level in levels), min(level.output for level in levels)

    def estimate(self, input_tokens: int, output_tokens: int) -> int:
        """In exact units, for a call with no cache."""
        level = self._level(input_tokens) if self._bands else self._base
        return input_tokens * level.input + output_tokens * level.output + self._per_call

    def cache_worth(self, input_tokens: int, cached: int) -> Exact:
        """In exact units: how much more it costs to write `cached` tokens of an input anew than to read them."""
        level = self._level(input_tokens)
        return max(0, cached * (level.cache_write - level.cache_read))

    def with_cache(self, input_tokens: int, output_tokens: int, cached: int) -> Exact:
        """In exact units, for a call that reads `cached` tokens and writes the rest of its input to the cache."""
        level = self._level(input_tokens)
        written = (input_tokens - cached) * level.cache_write
        return cached * level.cache_read + written + output_tokens * level.output + self._per_call

    def charge(self, tokens: Tokens, *, served: bool = True) -> Exact:
        """In exact units. The flat amount is due only for a call that was served."""
        level = self._level(tokens.input)
        return (
            (tokens.input - tokens.cache_read - tokens.cache_write) * level.input
            + tokens.cache_read * level.cache_read
            + (tokens.cache_write - tokens.cache_write_1h) * level.cache_write
            + tokens.cache_write_1h * level.cache_write_1h
            + tokens.output * level.output
            + (self._per_call if served else 0)
        )
