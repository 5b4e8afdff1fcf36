"""What a budget has spent and holds. A balance is opened from the ledger when it is first needed."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import BigIntegerField, Func, OuterRef, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce

from billing.models import Balance, Crossing, Entry
from billing.periods import Span
from billing.projects import Limit
from routingplane.core import database

KEPT_AFTER_ITS_END = timedelta(days=40)


class Standing(NamedTuple):
    cap: int
    spent: int
    held: int
    span: Span

    @property
    def room(self) -> int:
        return self.cap - self.spent - self.held

    @property
    def percent(self) -> float:
        return 100 * (self.spent + self.held) / self.cap if self.cap else 100.0


def standing(limit: Limit, user_id: str | None, now: datetime) -> Standing:
    """With no user, a per-user budget gives the sum of all its users."""
    span, holder = limit.span(now), limit.holder(user_id)
    found = _balance(limit.project, holder, span).values_list("spent", "held").first()
    return Standing(limit.cap, *(found or ledger_sum(limit.project, holder, span)), span)


def ledger_sum(project: str, holder: str, span: Span) -> tuple[int, int]:
    entries = Entry.objects.filter(project=project, period_at__gte=span.starts, period_at__lt=span.ends)
    if holder:
        # The exclusion lets the planner use the partial index on users.
        entries = entries.filter(user_id=holder).exclude(user_id="")
    sums = entries.aggregate(spent=Sum("cost"), held=Sum("held"))
    return int(sums["spent"] or 0), int(sums["held"] or 0)


def rooms(limit: Limit, users: QuerySet[Any, Any], now: datetime) -> dict[str, int]:
    """What is left under the cap for each holder among `users` whose balance is open."""
    span = limit.span(now)
    found = Balance.objects.filter(project=limit.project, starts=span.starts, ends=span.ends)
    found = found.filter(user_id__in=users) if limit.per_user else found.filter(user_id="")
    return {holder: limit.cap - spent - held for holder, spent, held in found.values_list("user_id", "spent", "held")}


def open_balances(limits: list[Limit], user_id: str | None, now: datetime) -> None:
    """Call before a transaction that will hold money: opening one inside it could deadlock with other postings."""
    for limit in limits:
        if not _balance(limit.project, limit.holder(user_id), limit.span(now)).exists():
            open_balance(limit.project, limit.holder(user_id), limit.span(now))


@database.brief()
def open_balance(project: str, holder: str, span: Span) -> None:
    # Postings share this lock, so none can fall between the sum and the row that it would have updated.
    if holder:
        database.lock("balance", project, "", shared=True)
    database.lock("balance", project, holder)
    if not _balance(project, holder, span).exists():
        spent, held = ledger_sum(project, holder, span)
        Balance.objects.create(project=project, user_id=holder, **span._asdict(), spent=spent, held=held)


def ledger_total(column: str, *, per_user: bool, entries: QuerySet[Entry] | None = None) -> Coalesce:
    """For a query on balances: the sum of one column of the entries that belong to each."""
    entries = (Entry.objects.all() if entries is None else entries).filter(
        project=OuterRef("project"), period_at__gte=OuterRef("starts"), period_at__lt=OuterRef("ends")
    )
    if per_user:
        entries = entries.filter(user_id=OuterRef("user_id")).exclude(user_id="")
    total = entries.annotate(total=Func(column, function="SUM", output_field=BigIntegerField())).values("total")
    return Coalesce(Subquery(total), 0, output_field=BigIntegerField())


def forget_old(now: datetime) -> None:
    """The ledger still has every period, and a balance would be opened from it again."""
    Balance.objects.filter(ends__lt=now - KEPT_AFTER_ITS_END, held=0).delete()
    Crossing.objects.filter(ends__lt=now - KEPT_AFTER_ITS_END).delete()


def _balance(project: str, holder: str, span: Span) -> QuerySet[Balance]:
    return Balance.objects.filter(project=project, user_id=holder, starts=span.starts, ends=span.ends)
