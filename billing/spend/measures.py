"""What one ledger entry adds to a report. Every report on spend counts with this module, so they all agree."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from fractions import Fraction
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

import msgspec
from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from billing.models import Entry
from rules import snapshot
from rules.engine.document import Rates
from rules.engine.pricing import Tariff, Tokens, rounded

_BATCH = 2000
_COLUMNS = (
    *("id", "decision_id", "kind", "period_at", "project", "user_id", "key_id", "item", "requested", "billed_as"),
    *("cost", "credits", "policy_version", Cast("metadata", TextField()), Cast("detail", TextField())),
)


class Totals(NamedTuple):
    """Amounts are in billionths of a USD or of a credit. `cost` and `credits` include their corrections."""

    calls: int = 0
    unpriced_calls: int = 0
    # Calls whose token counts the provider never gave.
    estimated_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cost: int = 0
    # The part of the cost that is estimates, booked because no usage was reported in time.
    expired_cost: int = 0
    cost_corrections: int = 0
    credits: int = 0
    credit_corrections: int = 0
    # The credits in USD, each at the rate of its decision's policy version.
    worth: int = 0
    # The part of the worth that was billed for calls whose cost is unknown.
    unpriced_worth: int = 0
    # What the same tokens would have cost with no cache, less what they did cost.
    cache_saved: int = 0
    # Calls that left the item on which their session was warm, and what they paid to send its tokens again.
    switches: int = 0
    switch_lost: int = 0


class Spend(NamedTuple):
    """One entry. Text that does not apply is blank."""

    id: int
    period_at: datetime
    project: str
    user_id: str
    key_id: str
    item: str
    requested: str
    metadata: dict[str, str]
    totals: Totals


class _Detail(msgspec.Struct):
    tokens: Tokens = Tokens()
    price: msgspec.Raw = msgspec.Raw()
    estimated: bool = False
    was_unpriced: bool = False
    left_cached: int = 0


class _Line(NamedTuple):
    id: int
    decision_id: str
    kind: str
    period_at: datetime
    project: str
    user_id: str
    key_id: str | None
    item: str
    requested: str | None
    billed_as: str
    cost: int | None
    credits: int | None
    policy_version: int | None
    metadata: str | None
    detail: str | None


NOTHING = Totals()
_NO_DETAIL = _Detail()
_read_detail = msgspec.json.Decoder(_Detail | None).decode
_read_metadata = msgspec.json.Decoder(dict[str, str] | None).decode


def total(parts: Iterable[tuple]) -> Totals:
    return Totals(*map(sum, zip(*parts, strict=True)))


def spending() -> QuerySet[Entry]:
    return Entry.objects.filter(kind__in=Entry.SPENDING_KINDS)


def measure(entries: QuerySet[Entry]) -> Iterator[Spend]:
    """`entries` is `spending()`, narrowed down."""
    counter, lines = _Counter(), _lines(entries)
    while batch := list(islice(lines, _BATCH)):
        histories: dict[str, list[_Line]] = {each.decision_id: [] for each in batch if _needs_history(each)}
        for earlier in _lines(spending().filter(decision_id__in=histories).order_by("id")):
            histories[earlier.decision_id].append(earlier)
        for line in batch:
            if line.kind == "correction":
                totals = counter.correction(line, [each for each in histories[line.decision_id] if each.id < line.id])
            else:
                totals = counter.booking(line)
            yield Spend(
                line.id,
                line.period_at,
                line.project,
                line.user_id,
                line.key_id or "",
                line.item,
                line.requested or line.billed_as or _requested(line, histories),
                (line.metadata and _read_metadata(line.metadata)) or {},
                totals,
            )


def _lines(entries: QuerySet[Entry]) -> Iterator[_Line]:
    return map(_Line._make, entries.values_list(*_COLUMNS).iterator(_BATCH))


def _needs_history(line: _Line) -> bool:
    return line.kind == "correction" or (line.kind == "attempt" and not line.requested)


def _requested(line: _Line, histories: dict[str, list[_Line]]) -> str:
    """Entries of earlier releases have only `billed_as`. A failed try has it on the charge that was booked with it."""
    booked = histories.get(line.decision_id, []) if line.kind == "attempt" else []
    return next((each.billed_as for each in booked if each.kind == "charge"), "")


def _detail(line: _Line) -> _Detail:
    return (line.detail and _read_detail(line.detail)) or _NO_DETAIL


class _Counter:
    def __init__(self) -> None:
        self._rate = cache(lambda version: Fraction(str(snapshot.at(version).document.billing.usd_per_credit)))

    def _worth(self, line: _Line) -> int:
        return round(line.credits * self._rate(line.policy_version)) if line.credits and line.policy_version else 0

    def booking(self, line: _Line) -> Totals:
        cost, credits, worth = line.cost or 0, line.credits or 0, self._worth(line)
        if line.kind in ("expiry", "reversal"):
            return Totals(cost=cost, expired_cost=cost, credits=credits, worth=worth)
        detail, is_call = _detail(line), line.kind == "charge"
        tokens, unpriced = detail.tokens, is_call and line.cost is None
        return Totals(
            calls=int(is_call),
            unpriced_calls=int(unpriced),
            estimated_calls=int(is_call and detail.estimated),
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cache_read,
            cost=cost,
            credits=credits,
            worth=worth,
            unpriced_worth=worth if unpriced else 0,
            cache_saved=_cache_saved(detail),
            switches=int(detail.left_cached > 0),
            switch_lost=_switch_lost(detail),
        )

    def correction(self, line: _Line, earlier: list[_Line]) -> Totals:
        """What a correction changes depends on what its decision had booked before it."""
        cost, credits, worth = line.cost or 0, line.credits or 0, self._worth(line)
        charge = next((each for each in earlier if each.kind == "charge"), None)
        gives_price, unpriced_worth = _detail(line).was_unpriced, 0
        if charge and charge.cost is None and not any(_detail(each).was_unpriced for each in earlier):
            billed = sum(self._worth(each) for each in earlier if each.id >= charge.id)
            unpriced_worth = -billed if gives_price else worth
        return Totals(
            unpriced_calls=-int(gives_price),
            cost=cost,
            expired_cost=0 if charge else cost,
            cost_corrections=cost,
            credits=credits,
            credit_corrections=credits,
            worth=worth,
            unpriced_worth=unpriced_worth,
        )


@lru_cache(1024)
def _tariff(rates: bytes) -> Tariff:
    return Tariff(msgspec.json.decode(rates, type=Rates))


def _cache_saved(detail: _Detail) -> int:
    """Below zero where a cache was written and not read."""
    tokens = detail.tokens
    if not detail.price or not (tokens.cache_read or tokens.cache_write):
        return 0
    price = _tariff(bytes(detail.price))
    return rounded(price.charge(Tokens(tokens.input, tokens.output)) - price.charge(tokens))


def _switch_lost(detail: _Detail) -> int:
    """What the call cost, less what it would have cost had the serving item held the session's cache."""
    tokens = detail.tokens
    missed = min(detail.left_cached, tokens.input) - tokens.cache_read
    if not detail.price or missed <= 0:
        return 0
    written, price = max(0, tokens.cache_write - missed), _tariff(bytes(detail.price))
    warm = Tokens(tokens.input, tokens.output, tokens.cache_read + missed, written, min(tokens.cache_write_1h, written))
    return rounded(price.charge(tokens) - price.charge(warm))
