"""What is sent to the ledger, and what it answers."""

from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from billing.payers import Limit
from billing.scopes import Spender

# Balances are 64-bit, and have to hold the sum of many entries.
MAX_LINE = 10**16


class Line(msgspec.Struct):
    """`held` and `held_credits` are changes: positive for a hold, negative where it is freed."""

    kind: str
    held: int = 0
    cost: int | None = 0
    credits: int | None = None
    item: str = ""
    billed_as: str = ""
    policy_version: int | None = None
    detail: Any = None
    held_credits: int = 0


class Stub(msgspec.Struct):
    """The decision's ticket after the posting. See `Ticket` for the fields."""

    status: str
    amount: int
    policy_version: int
    due_at: datetime | None
    record: str
    credits: int = 0
    queue: str = ""
    needs: int = 0


class Posting(msgspec.Struct):
    """One change of a decision. With no `revision`, nothing stops the lines from being booked twice.

    If the decision already has entries, the ledger takes the key, `requested` and the metadata from the first of them.
    So a hold is always freed in the balances in which it was made.
    """

    decision_id: str
    revision: int | None
    project: str
    user_id: str
    now: datetime
    period_at: datetime
    lines: list[Line]
    ticket: Stub | None = None
    key_id: str | None = None
    requested: str | None = None
    metadata: dict[str, str] | None = None
    # Its credits come out of the user's wallet.
    prepaid: bool = False

    @property
    def spender(self) -> Spender:
        return Spender(self.user_id, self.key_id, self.metadata)


class Guard(msgspec.Struct):
    """A balance that must have room for `needs`. With no `cap`, the budget's is read in the same transaction."""

    budget: int | None
    cap: int | None
    balance: str
    queue: str
    needs: int


class Order(msgspec.Struct):
    """A posting with its guards and the sums of its lines."""

    posting: Posting
    guards: list[Guard]
    held: int
    cost: int
    held_credits: int
    credits: int


# None where the order was booked. Otherwise OVERTAKEN, or [guard] where that guard's balance is not ready, or
# [guard, cap, spent, held] where it has no room.
Answer = list[int] | None
OVERTAKEN = [-1]


class Overtaken(Exception):
    """Another change of this decision was booked first."""


class Shortfall(NamedTuple):
    """A budget or wallet that had no room. Amounts are in USD for a budget, and in credits for a wallet."""

    limit: Limit
    holder: str
    needs: int
    cap: int
    spent: int
    held: int

    @property
    def room(self) -> int:
        return self.cap - self.spent - self.held

    @property
    def behind_queue(self) -> bool:
        """There is room, but it goes to paused work first."""
        return self.needs <= self.room

    @property
    def queue(self) -> str:
        return self.limit.queue(self.holder)


def balance_name(project: str, scope: str, holder: str, starts: datetime, ends: datetime) -> str:
    """How a guard names a balance. `billing_book` spells it the same way."""
    return f"{project}/{scope}/{int(starts.timestamp())}/{int(ends.timestamp())}/{holder}"
