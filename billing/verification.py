"""Works out from the ledger alone what every balance and every open hold should be."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

from django.db.models import BigIntegerField, OuterRef, Q, Subquery, Sum
from django.db.models.functions import Coalesce

from billing.balances import ledger_total
from billing.models import Balance, Entry, Ticket
from billing.periods import ALL_TIME
from routingplane.core import database
from rules.engine.money import spell

_COLUMNS = {"spent": "cost", "held": "held"}


class Size(NamedTuple):
    entries: int
    balances: int
    holds: int


def verify(on_difference: Callable[[str], object]) -> tuple[Size, int]:
    """How much was checked, and how many differences it has. The database does the sums, so memory stays flat."""
    found = 0
    with database.snapshot():
        holds = Ticket.objects.filter(status="run", amount__gt=0)
        size = Size(Entry.objects.count(), Balance.objects.count(), holds.count())
        for difference in chain(_balances(per_user=False), _balances(per_user=True), _holds()):
            on_difference(difference)
            found += 1
    return size, found


def _balances(*, per_user: bool) -> Iterator[str]:
    balances = Balance.objects.filter(~Q(user_id="") if per_user else Q(user_id=""))
    sums = {f"true_{name}": ledger_total(column, per_user=per_user) for name, column in _COLUMNS.items()}
    for balance in balances.values("project", "user_id", "starts", "ends", *_COLUMNS, **sums).iterator():
        for name in _COLUMNS:
            if (kept := balance[name]) != (true := int(balance[f"true_{name}"])):
                holder = f', user "{balance["user_id"]}"' if per_user else ""
                span = balance["starts"], balance["ends"]
                period = "all time" if span == ALL_TIME else "{:%Y-%m-%d %H:%M} to {:%Y-%m-%d %H:%M} UTC".format(*span)
                yield (
                    f'Project "{balance["project"]}"{holder}, {period}: '
                    f"the balance has {spell(kept)} USD {name}, but the ledger has {spell(true)}."
                )


def _holds() -> Iterator[str]:
    running = Ticket.objects.filter(status="run")
    sums = Entry.objects.exclude(held=0).values("decision_id").annotate(total=Sum("held"))
    on_ticket = _or_zero(Subquery(running.filter(id=OuterRef("decision_id")).values("amount")))
    open_holds = sums.exclude(total=0).values_list("decision_id", "total", on_ticket)
    for decision_id, total, amount in open_holds.iterator():
        if total != amount:
            yield _hold_differs(decision_id, amount, total)
    in_ledger = _or_zero(Subquery(sums.filter(decision_id=OuterRef("id")).values("total")))
    unbacked = running.exclude(amount=0).alias(total=in_ledger).filter(total=0)
    for decision_id, amount in unbacked.values_list("id", "amount").iterator():
        yield _hold_differs(decision_id, amount, 0)


def _or_zero(amount: Subquery) -> Coalesce:
    return Coalesce(amount, 0, output_field=BigIntegerField())


def _hold_differs(decision_id: str, amount: int, total: int) -> str:
    return f"Decision {decision_id} holds {spell(amount)} USD, but the ledger holds {spell(int(total))} for it."
