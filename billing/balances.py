"""What a budget or a wallet has spent and holds. A balance is opened from the ledger when it is first needed."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import BigIntegerField, F, Func, OuterRef, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce

from billing import locks
from billing.models import Balance, Budget, Crossing, Entry, Filter
from billing.payers import Limit, payers
from billing.periods import Span
from billing.scopes import PROJECT, Scope, Spender, scope_of
from routingplane.core import database

KEPT_AFTER_ITS_END = timedelta(days=40)


class Standing(NamedTuple):
    cap: int
    spent: int
    held: int
    span: Span
    holder: str = ""

    @property
    def room(self) -> int:
        return self.cap - self.spent - self.held

    @property
    def percent(self) -> float:
        return 100 * (self.spent + self.held) / self.cap if self.cap else 100.0


def standing(limit: Limit, holder: str | None, now: datetime) -> Standing:
    """With no holder, a per-user or per-key budget gives the sum of all its holders."""
    span, holder = limit.span(now), holder if holder and limit.scope.per else ""
    scope = limit.scope if holder or limit.scope.id else PROJECT
    found = _balances(scope, limit.project, span).filter(**{scope.holder_column: holder})
    spent, held = found.values_list("spent", "held").first() or ledger_sum(scope, limit.project, holder, span)
    return Standing(limit.cap_for(holder), spent, held, span, holder)


def standings(project: str, spender: Spender, now: datetime) -> list[tuple[Limit, Standing]]:
    """The budgets that apply to a spender."""
    limits = payer.budgets_for(spender) if (payer := payers.get().get(project)) else []
    return [(limit, standing(limit, limit.holder(spender), now)) for limit in limits]


def fullest(limit: Limit, now: datetime, most: int = 1) -> list[Standing]:
    """The holders that have used the largest share of their cap. A shared budget has one, with no name."""
    if not limit.scope.per:
        return [standing(limit, None, now)]
    span, column = limit.span(now), limit.scope.holder_column
    rows = _balances(limit.scope, limit.project, span).order_by((F("spent") + F("held")).desc(), column)
    usual = rows.exclude(**{f"{column}__in": limit.caps}).values_list("spent", "held", column)[:most]
    found = [Standing(limit.cap, spent, held, span, holder) for spent, held, holder in usual]
    found += open_standings(limit, limit.caps, now)
    return sorted(found, key=lambda each: -each.percent)[:most]


def open_standings(limit: Limit, holders: Collection[str], now: datetime) -> Iterator[Standing]:
    """The standings of those holders whose balance is open."""
    span, column = limit.span(now), limit.scope.holder_column
    rows = _balances(limit.scope, limit.project, span).filter(**{f"{column}__in": holders})
    for spent, held, holder in rows.values_list("spent", "held", column):
        yield Standing(limit.cap_for(holder), spent, held, span, holder)


def ledger_sum(scope: Scope, project: str, holder: str, span: Span) -> tuple[int, int]:
    entries = scope.entries(project, holder).filter(period_at__gte=span.starts, period_at__lt=span.ends)
    spent, held = entries.aggregate(**{f"{name}_sum": Sum(each) for name, each in scope.amounts().items()}).values()
    return int(spent or 0), int(held or 0)


def ledger_total(scope: Scope, column: str, among: QuerySet[Entry] | None = None) -> Coalesce:
    """For a query on the scope's balances: what the entries of each add up to, for `spent` or `held`."""
    entries = scope.entries(OuterRef("project"), OuterRef(scope.holder_column), among)
    entries = entries.filter(period_at__gte=OuterRef("starts"), period_at__lt=OuterRef("ends"))
    total = Func(scope.amounts()[column], function="SUM", output_field=BigIntegerField())
    return Coalesce(Subquery(entries.annotate(total=total).values("total")), 0, output_field=BigIntegerField())


def open_missing(limit: Limit, holders: set[str], now: datetime) -> None:
    for holder in holders - {each.holder for each in open_standings(limit, holders, now)}:
        _open(limit.scope, limit.project, holder, limit.span(now))


@database.brief()
def _open(scope: Scope, project: str, holder: str, span: Span) -> None:
    if scope.per == "key":
        locks.lock_key(project, holder)
    elif holder:
        locks.lock_user(project, holder)
    else:
        locks.lock_project(project)
    if scope.id and not scope.is_wallet:
        Filter.objects.bulk_create([Filter(scope.id, project, scope.per, scope.only)], ignore_conflicts=True)
    spent, held = ledger_sum(scope, project, holder, span)
    whose = {"user_id": None, "scope": scope.id} | {scope.holder_column: holder}
    balance = Balance(project=project, **whose, **span._asdict(), spent=spent, held=held)
    Balance.objects.bulk_create([balance], ignore_conflicts=True)


def forget_old(now: datetime) -> None:
    """The ledger still has every period, and a balance would be opened from it again."""
    Balance.objects.filter(ends__lt=now - KEPT_AFTER_ITS_END, held=0).delete()
    Crossing.objects.filter(ends__lt=now - KEPT_AFTER_ITS_END).delete()
    in_use = {limit.scope.id for payer in payers.fresh().values() for limit in payer.limits}
    for project in {project for id, project in Filter.objects.values_list("id", "project") if id not in in_use}:
        forget_unused_filters(project)


@database.brief()
def forget_unused_filters(project: str) -> None:
    """Postings stop updating the balances of budgets that were deleted, or that now count other entries."""
    locks.lock_project(project)
    in_use = [scope_of(budget).id for budget in Budget.objects.filter(project=project)]
    forget_filters(project, Filter.objects.exclude(id__in=in_use))


def forget_filters(project: str, filters: QuerySet[Filter]) -> None:
    """Call with the project locked. Balances that are still needed are opened again from the ledger."""
    ids = list(filters.filter(project=project).values_list("id", flat=True))
    Balance.objects.filter(project=project, scope__in=ids, scope__gt="").delete()
    Filter.objects.filter(id__in=ids).delete()


def _balances(scope: Scope, project: str, span: Span) -> QuerySet[Balance]:
    return scope.balances().filter(project=project, starts=span.starts, ends=span.ends)
