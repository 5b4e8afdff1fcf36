"""A decision with all that is needed to explain and replay it, and where it now stands. It never holds the prompt."""

import os
from datetime import UTC, datetime, timedelta

import msgspec

from rules.engine.decision import Choice, Decision
from rules.engine.pricing import Tokens
from rules.engine.reasons import Reason
from rules.engine.request import Facts, Request

STATUSES = ("run", "paused", "rejected", "settled", "cancelled", "expired")
# A gateway call whose process has not renewed it for this long counts as lost, and is booked at its estimate.
LEASE = timedelta(seconds=15)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Blocked(msgspec.Struct, frozen=True):
    """The budget that had no room. `by_holds` means that it would have, but for work that is still running."""

    budget: str
    resets_at: datetime | None
    by_holds: bool
    wallet: bool = False


class Call(msgspec.Struct, frozen=True, omit_defaults=True):
    """One try at a provider."""

    item: str
    outcome: str
    tokens: Tokens | None = None
    latency_ms: int | None = None
    note: str | None = None


class Settlement(msgspec.Struct, frozen=True, omit_defaults=True):
    """`cost` includes the failed `attempts`. `estimated` means that the provider never gave the token counts."""

    call: Call
    billed_as: str
    cost: int | None
    credits: int | None
    at: datetime
    attempts: list[Call] = []
    estimated: bool = False
    # The attempts' part of the cost. It is booked even where the item that served has no price.
    attempts_cost: int = 0


class Record(msgspec.Struct, omit_defaults=True):
    """`decision` is the engine's answer, before budgets; `code` and `why` are set where a budget changed that."""

    id: str
    request: Request
    facts: Facts
    decision: Decision
    status: str
    policy_version: int
    created_at: datetime
    revision: int = 0
    # Set where a resumed decision kept its item: the version whose rules chose it.
    decided_version: int | None = None
    resumed_at: datetime | None = None
    expires_at: datetime | None = None
    code: str | None = None
    why: str | None = None
    blocked: Blocked | None = None
    held: int | None = None
    # What was booked when it expired, which a late report replaces.
    charged: int | None = None
    settlement: Settlement | None = None
    fingerprint: str | None = None
    trial_number: int | None = None
    traceparent: str | None = None
    # The code and arguments of `why`.
    reason: Reason | None = None
    # Its credits come out of a wallet.
    prepaid: bool = False
    held_credits: int = 0
    charged_credits: int | None = None
    # Its tokens are counted against its key's limit.
    key_has_tpm: bool = False

    @property
    def project(self) -> str:
        return self.request.project or ""

    @property
    def by_gateway(self) -> bool:
        """The gateway calls the provider for it, and settles it. Only the gateway assumes an output."""
        return self.facts.assumed_output is not None

    @property
    def period_at(self) -> datetime:
        return self.resumed_at or self.created_at

    @property
    def has_run(self) -> bool:
        return self.status != "rejected" and self.blocked is None

    @property
    def counted_in_trial(self) -> int | None:
        """Which of its user's Auto requests it was. A rejected request gives its number back."""
        return None if self.status == "rejected" else self.trial_number

    @property
    def choice(self) -> Choice | None:
        """The item that served; until that is known, the one that was chosen."""
        decision = self.decision
        if self.settlement:
            served = self.settlement.call.item
            return next((each for each in decision.fallbacks if each.item == served), decision.selected)
        return None if self.status == "rejected" else decision.selected

    @property
    def booked(self) -> int | None:
        """What the ledger counts as spent on it, before any correction."""
        if not (settlement := self.settlement):
            return self.charged
        return (settlement.attempts_cost or None) if settlement.cost is None else settlement.cost


def id_at(moment: datetime) -> str:
    """Ids sort by time, and this sorts before every id of that instant or later."""
    return f"rrt-{max(0, (moment - _EPOCH) // _MICROSECOND):015x}"


def new_id(now: datetime) -> str:
    return id_at(now) + os.urandom(7).hex()


encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Record).decode
