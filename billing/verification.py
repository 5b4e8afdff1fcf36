"""Works out from the ledger alone what every balance, wallet and open hold should be."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from django.db.models import BigIntegerField, CharField, Exists, F, OuterRef, Q, Subquery, Sum, Value
from django.db.models.functions import Cast, Coalesce, Concat

from billing.balances import ledger_total
from billing.models import Balance, Entry, Filter, Grant, Ticket
from billing.periods import ALL_TIME
from billing.scopes import PROJECT, USER, WALLET, Scope, stored_scopes
from routingplane.core import database
from rules.engine.money import spell


class Size(NamedTuple):
    entries: int
    balances: int
    holds: int
    wallets: int


def verify(on_difference: Callable[[str], object]) -> tuple[Size, int]:
    """How much was checked, and how many differences it has. The database does the sums, so memory stays flat."""
    found = 0
    with database.snapshot():
        holds = Ticket.objects.filter(Q(amount__gt=0) | Q(credits__gt=0), status="run")
        wallets = WALLET.balances().count()
        size = Size(Entry.objects.count(), Balance.objects.count() - wallets, holds.count(), wallets)
        checks = [_balances(scope) for scope in (PROJECT, USER, WALLET)]
        for project in Filter.objects.values_list("project", flat=True).distinct():
            checks += (_balances(scope, project) for scope in stored_scopes(Filter.objects.filter(project=project)))
        checks += [_holds("held", "amount", "USD"), _holds("held_credits", "credits", "credits"), _grants()]
        for difference in chain(*checks):
            on_difference(difference)
            found += 1
    return size, found


def _balances(scope: Scope, project: str = "") -> Iterator[str]:
    rows = scope.balances().filter(project=project) if project else scope.balances()
    sums = {f"true_{column}": ledger_total(scope, column) for column in ("spent", "held")}
    columns = ("project", "starts", "ends", "spent", "held")
    found: Iterator[Any] = rows.values(*columns, whose=F(scope.holder_column), **sums).iterator()
    for row in found:
        for column in ("spent", "held"):
            if (kept := row[column]) == (true := int(row[f"true_{column}"])):
                continue
            whose = f'Project "{row["project"]}"' + (f', {scope.per} "{row["whose"]}"' if scope.per else "")
            if scope.is_wallet:
                verb, sign = ("has", -1) if column == "spent" else ("holds", 1)
                has, should = spell(sign * kept), spell(sign * true)
                yield f"{whose}: the wallet {verb} {has} credits, but the ledger has {should}."
                continue
            span = row["starts"], row["ends"]
            period = "all time" if span == ALL_TIME else "{:%Y-%m-%d %H:%M} to {:%Y-%m-%d %H:%M} UTC".format(*span)
            period += f", only some {' and '.join(scope.only)}" if scope.only else ""
            yield f"{whose}, {period}: the balance has {spell(kept)} USD {column}, but the ledger has {spell(true)}."


def _holds(in_entry: str, in_ticket: str, unit: str) -> Iterator[str]:
    def differs(decision_id: str, amount: int, total: int) -> str:
        return f"Decision {decision_id} holds {spell(amount)} {unit}, but the ledger holds {spell(int(total))} for it."

    running = Ticket.objects.filter(status="run")
    moves = Entry.objects.filter(Q(**{f"{in_entry}__gt": 0}) | Q(**{f"{in_entry}__lt": 0}))
    sums = moves.values("decision_id").annotate(total=Sum(in_entry))
    on_ticket = _or_zero(Subquery(running.filter(id=OuterRef("decision_id")).values(in_ticket)))
    for decision_id, total, amount in sums.exclude(total=0).values_list("decision_id", "total", on_ticket).iterator():
        if total != amount:
            yield differs(decision_id, amount, total)
    in_ledger = _or_zero(Subquery(sums.filter(decision_id=OuterRef("id")).values("total")))
    unbacked = running.exclude(**{in_ticket: 0}).alias(total=in_ledger).filter(total=0)
    for decision_id, amount in unbacked.values_list("id", in_ticket).iterator():
        yield differs(decision_id, amount, 0)


def _grants() -> Iterator[str]:
    """Every grant has its entry, and a wallet to which that entry was added."""
    name = Concat(Value("grant-"), Cast(OuterRef("id"), CharField()), output_field=CharField())
    entry = Entry.objects.filter(decision_id=name, kind__in=("grant", "refund"), wallet=OuterRef("credits"))
    wallet = WALLET.balances().filter(project=OuterRef("project"), holder=OuterRef("user_id"))
    for lacking, what in ((entry, "no entry of that amount"), (wallet, "no wallet")):
        for each in Grant.objects.filter(~Exists(lacking)).iterator():
            whose = f'Project "{each.project}", user "{each.user_id}"'
            yield f'{whose}: the grant "{each.reference}" of {spell(each.credits)} credits has {what}.'


def _or_zero(amount: Subquery) -> Coalesce:
    return Coalesce(amount, 0, output_field=BigIntegerField())
