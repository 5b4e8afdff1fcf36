"""How full a budget is, for a page."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import F

from billing import balances
from billing.models import Balance, Budget
from billing.projects import Limit, terms_in_words


class Bar(NamedTuple):
    cap: int
    spent: int
    held: int
    user_id: str = ""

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
    """A shared budget has one bar. A per-user one has those of its fullest users."""

    budget: Budget
    terms: str
    resets_at: datetime | None
    bars: list[Bar]


def gauge(budget: Budget, now: datetime, *, most: int = 1, user_id: str = "") -> Gauge:
    limit = Limit(budget)
    span = limit.span(now)
    if budget.per_user and not user_id:
        users = Balance.objects.filter(project=limit.project, starts=span.starts, ends=span.ends).exclude(user_id="")
        fullest = users.order_by((F("spent") + F("held")).desc(), "user_id").values_list("spent", "held", "user_id")
        bars = [Bar(budget.cap, *each) for each in fullest[:most]]
    else:
        found = balances.standing(limit, user_id, now)
        bars = [Bar(found.cap, found.spent, found.held, limit.holder(user_id))]
    return Gauge(budget, terms_in_words(budget), span.resets_at, bars)
