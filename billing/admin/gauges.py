"""How full a budget is, for a page."""

from datetime import datetime
from typing import NamedTuple

from billing import balances
from billing.models import Budget
from billing.projects import Limit, terms_in_words


class Bar(NamedTuple):
    """`holder` is the user or the key whose cap it is."""

    cap: int
    spent: int
    held: int
    holder: str = ""

    @property
    def percent(self) -> int:
        return 100 * (self.spent + self.held) // self.cap if self.cap else 100

    @property
    def tone(self) -> str:
        return "bad" if self.percent >= 95 else "warn" if self.percent >= 80 else "good"

    @property
    def widths(self) -> tuple[str, str]:
        spent = min(100, 100 * self.spent / self.cap) if self.cap else 100
        held = min(100 - spent, 100 * self.held / self.cap) if self.cap else 0
        return f"{spent:.1f}%", f"{held:.1f}%"


class Gauge(NamedTuple):
    """A shared budget has one bar. One that is `per` user or key has those of the fullest."""

    budget: Budget
    terms: str
    per: str
    resets_at: datetime | None
    bars: list[Bar]


def gauge(budget: Budget, now: datetime, *, most: int = 1, holder: str = "") -> Gauge:
    limit = Limit(budget)
    found = [balances.standing(limit, holder, now)] if holder else balances.fullest(limit, now, most)
    bars = [Bar(each.cap, each.spent, each.held, each.holder) for each in found]
    return Gauge(budget, terms_in_words(budget), limit.scope.per, limit.span(now).resets_at, bars)
