"""Books a batch of postings on SQLite, in the same steps as the function `billing_book` takes on PostgreSQL."""

from collections import defaultdict

import msgspec
from django.db import transaction
from django.db.models import Sum

from billing import wakeups
from billing.models import Balance, Budget, Entry, Filter, Ticket
from billing.postings import OVERTAKEN, Answer, Order, Posting, Stub, balance_name
from billing.scopes import PROJECT, USER, WALLET, Scope

Whose = tuple[str, str, str]


@transaction.atomic
def book(orders: list[Order]) -> list[Answer]:
    batch = _Batch(orders)
    answers = [batch.book(order) for order in orders]
    batch.save()
    return answers


class _Batch:
    """Reads what the orders need, books them one by one in memory, and writes the result."""

    def __init__(self, orders: list[Order]) -> None:
        postings = [order.posting for order in orders]
        projects = {each.project for each in postings}
        self.booked = _inherit(postings)
        self.filters: dict[str, list[Scope]] = defaultdict(list)
        for each in Filter.objects.filter(project__in=projects):
            self.filters[each.project].append(Scope(each.id, each.per, each.only))
        self.balances: dict[Whose, list[Balance]] = defaultdict(list)
        self.named: dict[str, Balance] = {}
        self._read_balances(postings)
        budgets = {guard.budget for order in orders for guard in order.guards if guard.budget}
        self.caps = dict(Budget.objects.filter(id__in=budgets).values_list("id", "cap")) if budgets else {}
        self.waiting = {each for each in projects if Ticket.objects.filter(project=each, status="paused").exists()}
        self.entries: list[Entry] = []
        self.tickets: dict[str, Ticket] = {}
        self.moved: dict[int, Balance] = {}
        self.woken: set[str] = set()

    def _whose(self, posting: Posting) -> set[Whose]:
        spender = posting.spender
        scopes = [PROJECT, USER, *self.filters[posting.project], *([WALLET] if posting.prepaid else [])]
        return {(posting.project, scope.id, scope.holder(spender)) for scope in scopes if scope.counts(spender)}

    def _read_balances(self, postings: list[Posting]) -> None:
        projects, scopes, holders = map(set, zip(*set().union(*map(self._whose, postings)), strict=True))
        rows = Balance.objects.filter(project__in=projects, ends__gt=min(each.period_at for each in postings))
        scoped = rows.filter(scope__in=scopes - {""}, scope__gt="", holder__in=holders) if len(scopes) > 1 else ()
        for row in (*rows.filter(user_id__in=holders), *scoped):
            whose = (row.project, row.scope, row.user_id or row.holder)
            self.balances[whose].append(row)
            self.named[balance_name(*whose, row.starts, row.ends)] = row

    def book(self, order: Order) -> Answer:
        posting = order.posting
        change = (posting.decision_id, posting.revision)
        if posting.lines and posting.revision is not None and change in self.booked:
            return OVERTAKEN
        if refusal := self._refusal(order):
            return refusal
        self.entries += _entries(posting)
        if posting.lines:
            self.booked.add(change)
        for balance in (each for whose in self._whose(posting) for each in self.balances[whose]):
            if not balance.starts <= posting.period_at < balance.ends:
                continue
            held, spent = (
                (order.held_credits, order.credits) if balance.scope == WALLET.id else (order.held, order.cost)
            )
            if held or spent:
                balance.held, balance.spent = balance.held + held, balance.spent + spent
                self.moved[balance.pk] = balance
            if held + spent < 0 and posting.project in self.waiting:
                self.woken.add(posting.project)
        if stub := posting.ticket:
            values = msgspec.structs.asdict(stub) | {"revision": posting.revision, "user_id": posting.user_id}
            self.tickets[posting.decision_id] = Ticket(id=posting.decision_id, project=posting.project, **values)
            if stub.status == "paused":
                self.woken.add(posting.project)
        return None

    def _refusal(self, order: Order) -> Answer:
        posting = order.posting
        for index, guard in enumerate(order.guards):
            if guard.budget and guard.budget not in self.caps:
                continue
            balance = self.named.get(guard.balance)
            if not balance or (balance.lapses_at and balance.lapses_at <= posting.now):
                return [index]
            cap = self.caps[guard.budget or 0] if guard.cap is None else guard.cap
            room = cap - balance.spent - balance.held
            if 0 < guard.needs <= room and posting.revision == 0 and posting.project in self.waiting:
                ahead = Ticket.objects.filter(project=posting.project, status="paused", queue=guard.queue)
                room -= ahead.filter(needs__lte=room).aggregate(total=Sum("needs", default=0))["total"]
            if guard.needs > room:
                return [index, cap, balance.spent, balance.held]
        return None

    def save(self) -> None:
        Entry.objects.bulk_create(self.entries)
        for row in self.moved.values():
            Balance.objects.filter(id=row.pk).update(spent=row.spent, held=row.held, changed=True)
        replaced = [*Stub.__struct_fields__, "revision", "audited"]
        tickets = self.tickets.values()
        Ticket.objects.bulk_create(tickets, update_conflicts=True, unique_fields=["id"], update_fields=replaced)
        wakeups.wake_all(self.woken)


def _inherit(postings: list[Posting]) -> set[tuple[str, int | None]]:
    """Gives each posting the attribution of its decision's first entry. Returns the revisions that are booked."""
    if not (ids := [each.decision_id for each in postings if each.revision != 0]):
        return set()
    earlier = Entry.objects.filter(decision_id__in=ids)
    columns = ("decision_id", "revision", "key_id", "requested", "metadata", "held_credits")
    rows = list(earlier.order_by("-id").values_list(*columns))
    first = {row[0]: row[2:] for row in rows}
    for posting in postings:
        if posting.decision_id in first:
            posting.key_id, requested, posting.metadata, held_credits = first[posting.decision_id]
            posting.requested = requested or posting.requested
            posting.prepaid = posting.prepaid or held_credits is not None
    return {row[:2] for row in rows}


def _entries(posting: Posting) -> list[Entry]:
    shared = ("decision_id", "revision", "project", "user_id", "period_at", "key_id", "requested", "metadata")
    common = {name: getattr(posting, name) for name in shared} | {"created_at": posting.now}
    entries = [Entry(**common, **msgspec.to_builtins(line), line=n) for n, line in enumerate(posting.lines)]
    for entry in entries:
        if posting.prepaid:
            entry.wallet = -(entry.credits or 0)
        else:
            entry.held_credits = None
    return entries
