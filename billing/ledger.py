"""The one way in which a call moves money: entries, balances and its ticket change together or not at all.

Postings that arrive together share one commit. On PostgreSQL a batch is one call of `billing_book` (see the
migrations), so a busy balance is never locked while Python runs. `sqlite_ledger` does the same steps for SQLite, and
the same tests cover both.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from operator import attrgetter

import msgspec

from billing import balances, locks, sqlite_ledger, wallets
from billing.payers import Limit
from billing.postings import (
    MAX_LINE,
    OVERTAKEN,
    Answer,
    Guard,
    Line,
    Order,
    Overtaken,
    Posting,
    Shortfall,
    Stub,
    balance_name,
)
from billing.scopes import Spender
from routingplane.core import database, loop_database, threads
from routingplane.core.errors import Busy, Invalid
from routingplane.core.queues import CommitQueue

__all__ = ["MAX_LINE", "Line", "Outcome", "Overtaken", "Posting", "Shortfall", "Stub", "post", "post_all", "prepare"]
Outcome = Shortfall | Overtaken | None
_TRIES = 4


async def post(posting: Posting, limits: Sequence[Limit] | None = None) -> Shortfall | None:
    """Book the posting if every one of `limits` has room for its hold. Otherwise nothing is booked.

    A decision's first posting also leaves enough room for the paused work that is about to resume.
    """
    order = _order(posting, limits := limits or ())
    for _ in range(_TRIES):
        if not _is_unready(answer := await _orders.submit(posting.project, order)):
            if isinstance(outcome := _outcome(order, limits, answer), Overtaken):
                raise outcome
            return outcome
        await threads.run_for(posting.project, prepare, [(posting.spender, limits)], posting.period_at, posting.now)
    raise _never_ready()


def post_all(postings: Sequence[tuple[Posting, Sequence[Limit]]], lock_wait_ms: int | None = None) -> list[Outcome]:
    """`post` for a batch, oldest decision first, in the caller's thread and transaction. Call `prepare` before."""
    orders = [_order(*each) for each in postings]
    answers = _book(orders, lock_wait_ms)
    for _ in range(_TRIES):
        if not (unready := [n for n, answer in enumerate(answers) if _is_unready(answer)]):
            return [_outcome(orders[n], limits, answers[n]) for n, (_, limits) in enumerate(postings)]
        for posting, limits in (postings[n] for n in unready):
            prepare([(posting.spender, limits)], posting.period_at, posting.now)
        for n, answer in zip(unready, _book([orders[n] for n in unready], lock_wait_ms), strict=True):
            answers[n] = answer
    raise _never_ready()


@database.required()
def prepare(holds: Iterable[tuple[Spender, Sequence[Limit]]], at: datetime, now: datetime | None = None) -> None:
    """Open the balances that these holds need in the period of `at`, and lapse the expired grants of their wallets.

    Call it before a transaction that will hold money. Inside one, its locks would be taken out of order.
    """
    holders = defaultdict(set)
    for spender, limits in holds:
        for limit in limits:
            holders[limit].add(limit.holder(spender))
    for limit, names in holders.items():
        balances.open_missing(limit, names, at)
        if limit.is_wallet:
            wallets.lapse_expired(limit.project, names, now or at)


def _order(posting: Posting, limits: Sequence[Limit]) -> Order:
    order = Order(posting, [], 0, 0, 0, 0)
    for line in posting.lines:
        cost, credits = line.cost or 0, line.credits or 0
        if max(abs(line.held), abs(cost), abs(line.held_credits), abs(credits)) > MAX_LINE:
            raise Invalid("One call may come to at most 10,000,000 USD or credits. Check the token counts.", "usage")
        order.held += line.held
        order.cost += cost
        order.held_credits += line.held_credits
        order.credits += credits
    spender = posting.spender
    for limit in limits:
        holder = limit.holder(spender)
        name = balance_name(posting.project, limit.scope.id, holder, *limit.span(posting.period_at))
        cap, needs = (0, order.held_credits) if limit.is_wallet else (limit.caps.get(holder), order.held)
        order.guards.append(Guard(limit.id, cap, name, limit.queue(holder), needs))
    return order


@database.required()
def _book(orders: list[Order], lock_wait_ms: int | None) -> list[Answer]:
    ranked = _oldest_first(orders)
    if database.is_postgres():
        answers = msgspec.json.decode(database.call("billing_book", _batch(ranked), lock_wait_ms))
    else:
        answers = sqlite_ledger.book(ranked)
    return _in_order_of(orders, ranked, answers)


async def _book_on_loop(orders: list[Order], lock_wait_ms: int) -> list[Answer]:
    ranked = _oldest_first(orders)
    answers = await loop_database.call("billing_book", _batch(ranked), lock_wait_ms)
    return _in_order_of(orders, ranked, msgspec.json.decode(answers))


_orders = CommitQueue(_book, _book_on_loop)


def _oldest_first(orders: list[Order]) -> list[Order]:
    """In the order of their ids, so two batches with the same decisions cannot deadlock."""
    return sorted(orders, key=attrgetter("posting.decision_id"))


def _in_order_of(orders: list[Order], ranked: list[Order], answers: list[Answer]) -> list[Answer]:
    found = dict(zip(map(id, ranked), answers, strict=True))
    return [found[id(each)] for each in orders]


def _batch(orders: list[Order]) -> bytes:
    held = locks.for_postings({(each.posting.project, each.posting.user_id) for each in orders})
    budgets = {guard.budget for each in orders for guard in each.guards if guard.budget}
    return msgspec.json.encode({"locks": held, "budgets": budgets, "orders": orders})


def _is_unready(answer: Answer) -> bool:
    return answer is not None and len(answer) == 1 and answer != OVERTAKEN


def _outcome(order: Order, limits: Sequence[Limit], answer: Answer) -> Outcome:
    if answer is None:
        return None
    if answer == OVERTAKEN:
        return Overtaken()
    index, *amounts = answer
    limit = limits[index]
    return Shortfall(limit, limit.holder(order.posting.spender), order.guards[index].needs, *amounts)


def _never_ready() -> Busy:
    return Busy("A budget of this request keeps changing. Try again shortly.", retry_after=1)
