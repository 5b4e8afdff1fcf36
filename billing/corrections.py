"""What the calls of an item would have come to at other rates, set against what the ledger has for them."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from django.db.models import Q
from django.utils.translation import gettext as _

from billing.ledger import MAX_LINE
from billing.models import Entry, Project, Repricing
from billing.scopes import JUDGE_KEY
from routingplane.core import database
from routingplane.core.errors import Invalid
from rules import snapshot
from rules.engine.document import Rates, to_plain
from rules.engine.pricing import Exact, Tariff, Tokens, rounded, rounded_up_to_whole

BATCH = 500
_CALLS = ("attempt", "charge", "expiry")


class Terms(msgspec.Struct, frozen=True):
    """The right rates of an item over whole days in UTC. Where one set of rates is None, that amount is left alone."""

    item: str
    first_day: date
    last_day: date
    price: Rates | None = None
    credits: Rates | None = None

    def __post_init__(self) -> None:
        if self.last_day < self.first_day:
            raise Invalid(_("The last day is before the first."), "last_day")
        if self.price is None and self.credits is None:
            raise Invalid(
                _('There are no rates to apply: give "%(item)s" a price or credit rates.') % {"item": self.item},
                "price",
            )
        if self.price is not None and not self.price.complete:
            raise Invalid(_("The price must have rates for both input and output, or one per call."), "price")
        if self.credits is not None and not self.credits.complete:
            raise Invalid(_("The credits must have rates for both input and output, or one per call."), "credits")

    def rates(self) -> dict[str, Any]:
        return {name: to_plain(each) for name, each in (("price", self.price), ("credits", self.credits)) if each}

    def span(self) -> tuple[datetime, datetime]:
        last = min(self.last_day, date.max - timedelta(1))
        return datetime.combine(self.first_day, time(), UTC), datetime.combine(last + timedelta(1), time(), UTC)


class Correction(NamedTuple):
    """One decision: the entries that would put it right, not yet saved, and what is booked for it so far."""

    entries: list[Entry]
    cost: int
    credits: int
    was_unpriced: bool
    expired: bool


class Repriced(NamedTuple):
    """The rates that repricings have given to items, by item."""

    prices: dict[str, Tariff]
    credits: dict[str, Tariff]


NOT_REPRICED = Repriced({}, {})


@database.required()
def repriced_rates(items: set[str], period_at: datetime) -> Repriced:
    """For a late report on a call of that instant: its policy version still has the rates that were corrected."""
    day, found = period_at.astimezone(UTC).date(), Repriced({}, {})
    runs = Repricing.objects.filter(item__in=items, first_day__lte=day, last_day__gte=day, previewed_at__gte=period_at)
    for item, rates in runs.order_by("id").values_list("item", "rates"):
        for name, tariffs in (("price", found.prices), ("credits", found.credits)):
            if rates and name in rates:
                tariffs[item] = _tariff(msgspec.json.encode(rates[name]))
    return found


def find(terms: Terms, as_of: datetime) -> Iterator[list[Correction]]:
    """In batches, project by project. A decision that was booked after `as_of` is left out."""
    corrector = _Corrector(terms)
    for project in list(Project.objects.values_list("id", flat=True)):
        for decision_ids in _decisions(terms, project):
            entries = Entry.objects.filter(decision_id__in=decision_ids).exclude(kind__in=("hold", "release"))
            by_decision = groupby(entries.order_by("decision_id", "id"), attrgetter("decision_id"))
            found = (corrector.correct(list(each), as_of) for _, each in by_decision)
            if batch := [each for each in found if each]:
                yield batch


def _decisions(terms: Terms, project: str) -> Iterator[set[str]]:
    involved = (Q(item=terms.item) if terms.price else Q()) | (Q(billed_as=terms.item) if terms.credits else Q())
    (since, until), last = terms.span(), ""
    calls = Entry.objects.filter(involved, project=project, kind__in=_CALLS, period_at__lt=until)
    ordered = calls.order_by("period_at", "decision_id").values_list("period_at", "decision_id")
    while page := list(ordered.filter(period_at__gte=since).exclude(period_at=since, decision_id__lte=last)[:BATCH]):
        since, last = page[-1]
        yield {decision_id for _, decision_id in page}


class _Corrector:
    def __init__(self, terms: Terms) -> None:
        self.item = terms.item
        self.price = to_plain(terms.price) if terms.price else None
        self.credits = to_plain(terms.credits) if terms.credits else None
        self.rounds_up = cache(lambda version: snapshot.at(version).document.billing.round_credits_up)

    def correct(self, entries: list[Entry], as_of: datetime) -> Correction | None:
        # A late report has reversed its expiry, along with any corrections of that.
        start = next((n + 1 for n, each in enumerate(entries) if each.kind == "reversal"), 0)
        entries = entries[start:]
        calls = [each for each in entries if each.kind in _CALLS]
        if (last := calls[-1]).created_at > as_of or "tokens" not in (last.detail or ()):
            return None
        cost, credits = sum(each.cost or 0 for each in entries), sum(each.credits or 0 for each in entries)
        made: dict[str, Entry] = {}
        was_unpriced = False
        if self.price and any(each.item == self.item for each in calls):
            had_price = any(each.cost is not None for each in entries if each.item == self.item)
            if (more := self._cost(entries, calls) - cost) or not had_price:
                entry = made[self.item] = _correcting(last, self.item)
                entry.cost, entry.detail["price"] = _within_limit(more), self.price
                if was_unpriced := not had_price and last.item == self.item:
                    entry.detail["was_unpriced"] = True
        if self.credits and last.billed_as == self.item and last.key_id != JUDGE_KEY:
            round_off = rounded_up_to_whole if self.rounds_up(last.policy_version) else rounded
            if more := round_off(_charge(self.credits, last)) - credits:
                entry = made.setdefault(last.item, _correcting(last, last.item))
                entry.credits, entry.detail["credits"] = _within_limit(more), self.credits
                if entry.wallet is not None:
                    entry.wallet = -more
        return Correction(list(made.values()), cost, credits, was_unpriced, last.kind == "expiry") if made else None

    def _cost(self, entries: list[Entry], calls: list[Entry]) -> int:
        """The whole decision is rounded once, as when it was settled, with other items at their latest rates."""
        prices = {each.item: each.detail["price"] for each in entries if "price" in each.detail}
        prices[self.item] = self.price
        return rounded(sum(_charge(prices[each.item], each) for each in calls if each.item in prices))


def _correcting(call: Entry, item: str) -> Entry:
    same: tuple[str, ...] = ("period_at", "project", "user_id", "decision_id", "billed_as", "policy_version")
    same += ("key_id", "requested", "metadata")
    entry = Entry(kind="correction", item=item, detail={}, **{name: getattr(call, name) for name in same})
    if call.wallet is not None:
        entry.held_credits = entry.wallet = 0
    return entry


def _charge(rates: dict[str, Any], call: Entry) -> Exact:
    tariff = _tariff(msgspec.json.encode(rates))
    return tariff.charge(Tokens(**call.detail["tokens"]), served=call.detail["outcome"] == "ok")


@lru_cache(256)
def _tariff(rates: bytes) -> Tariff:
    return Tariff(msgspec.json.decode(rates, type=Rates))


def _within_limit(amount: int) -> int:
    if abs(amount) > MAX_LINE:
        raise Invalid(_("At these rates one call would come to more than 10,000,000 USD or credits."), "price")
    return amount
