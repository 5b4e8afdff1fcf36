"""The one way in which money moves: entries, balances and the decision's ticket change together or not at all.

On PostgreSQL this is one call of `billing_post_all` (see the migrations), so that a busy budget's row is never locked
while Python runs. `_post_in_steps` is the same for SQLite, and the same tests cover both.
"""

from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from django.db import transaction
from django.db.models import F

from billing.balances import open_balance
from billing.models import Balance, Budget, Entry, Ticket
from billing.periods import Span
from billing.projects import Limit
from routingplane.core import database, threads
from routingplane.core.errors import Invalid
from routingplane.core.queues import CommitQueue

# Balances are 64-bit, and have to hold the sum of many entries.
MAX_LINE = 10**16


class Line(msgspec.Struct):
    kind: str
    held: int = 0
    cost: int | None = 0
    credits: int | None = None
    item: str = ""
    billed_as: str = ""
    policy_version: int | None = None
    detail: Any = None


class Stub(msgspec.Struct):
    """The decision's ticket after the move."""

    status: str
    amount: int
    policy_version: int
    due_at: datetime | None
    record: str


class Guard(msgspec.Struct):
    budget: int
    holder: str
    starts: datetime
    ends: datetime


class Posting(msgspec.Struct):
    """`revision` is the decision's after the move. With None, nothing stops the lines from being booked twice."""

    decision_id: str
    revision: int | None
    project: str
    user_id: str
    now: datetime
    period_at: datetime
    lines: list[Line]
    ticket: Stub | None = None

    def sums(self) -> tuple[int, int]:
        """The change in what is held, and in what is spent."""
        return sum(line.held for line in self.lines), sum(line.cost or 0 for line in self.lines)


class Overtaken(Exception):
    """Another move of this decision was booked first."""


class Shortfall(NamedTuple):
    limit: Limit
    cap: int
    spent: int
    held: int


async def post(posting: Posting, limits: list[Limit] | None = None) -> Shortfall | None:
    """Book the posting, unless it would take one of `limits` over its cap. Then nothing is booked."""
    for line in posting.lines:
        if max(abs(line.held), abs(line.cost or 0), abs(line.credits or 0)) > MAX_LINE:
            raise Invalid("One call may come to at most 10,000,000 USD or credits. Check the token counts.", "usage")
    guards = [Guard(each.id, each.holder(posting.user_id), *each.span(posting.period_at)) for each in limits or ()]
    attempt = _post_at_once if database.is_postgres() else _post_on_sqlite
    while (refusal := await attempt(posting, guards)) is not None:
        index, *amounts = refusal
        if amounts:
            assert limits
            return Shortfall(limits[index], *amounts)
        await threads.run_for(posting.project, _open, posting.project, guards[index])
    return None


@database.required()
def _open(project: str, guard: Guard) -> None:
    open_balance(project, guard.holder, Span(guard.starts, guard.ends))


# Both answer None, or [guard] where its balance is not open yet, or [guard, cap, spent, held] where it is too full.


async def _post_on_sqlite(posting: Posting, guards: list[Guard]) -> list[int] | None:
    return await threads.run(database.required()(_post_in_steps), posting, guards)


async def _post_at_once(posting: Posting, guards: list[Guard]) -> list[int] | None:
    held, cost = posting.sums()
    order = {"posting": posting, "guards": guards, "held": held, "cost": cost}
    if (answer := await _postings.submit(posting.project, order)) == [-1]:
        raise Overtaken
    return answer


@database.required()
def _post_all(orders: list[dict[str, Any]], lock_wait_ms: int | None) -> list[Any]:
    """Postings that arrive together share one commit, which is most of what a posting costs."""
    holders = {(each["posting"].project, holder) for each in orders for holder in ("", each["posting"].user_id)}
    locks = sorted(database.lock_key("balance", *each) for each in holders)
    # In the order of their ids: oldest first, and two batches with the same decisions cannot deadlock.
    ranked = sorted(range(len(orders)), key=lambda n: orders[n]["posting"].decision_id)
    payload = msgspec.json.encode({"locks": locks, "orders": [orders[n] for n in ranked]})
    answers = dict(
        zip(ranked, msgspec.json.decode(database.call("billing_post_all", payload, lock_wait_ms)), strict=True)
    )
    return [answers[n] for n in range(len(orders))]


_postings = CommitQueue(_post_all)


@transaction.atomic
def _post_in_steps(posting: Posting, guards: list[Guard]) -> list[int] | None:
    revision, at = posting.revision, posting.period_at
    held, cost = posting.sums()
    if revision and Entry.objects.filter(decision_id=posting.decision_id, revision=revision).exists():
        raise Overtaken
    balances = Balance.objects.filter(
        project=posting.project, user_id__in=["", posting.user_id], starts__lte=at, ends__gt=at
    )
    if guards:
        caps = dict(Budget.objects.filter(project=posting.project).values_list("id", "cap"))
        sums = {row[:3]: row[3:] for row in balances.values_list("user_id", "starts", "ends", "spent", "held")}
        for index, guard in enumerate(guards):
            if (cap := caps.get(guard.budget)) is None:
                continue
            if (balance := sums.get((guard.holder, guard.starts, guard.ends))) is None:
                return [index]
            if sum(balance) + held > cap:
                return [index, cap, *balance]
    common = {"decision_id": posting.decision_id, "project": posting.project, "user_id": posting.user_id}
    Entry.objects.bulk_create(
        Entry(**common, **msgspec.to_builtins(line), revision=revision, line=n, created_at=posting.now, period_at=at)
        for n, line in enumerate(posting.lines)
    )
    if held or cost:
        balances.update(held=F("held") + held, spent=F("spent") + cost)
    if posting.ticket:
        values = msgspec.structs.asdict(posting.ticket) | {"revision": revision, "audited": False}
        ticket = Ticket(id=posting.decision_id, project=posting.project, user_id=posting.user_id, **values)
        Ticket.objects.bulk_create([ticket], update_conflicts=True, unique_fields=["id"], update_fields=list(values))
    return None
