"""Prepaid wallets: grants, refunds and lapses. Holds and spending go through `ledger`, together with the budgets.

A posting only changes the wallet's balance. Which grant paid is worked out here, at the next grant or lapse: what was
spent since the last one is taken from the grants that expire first.
"""

import time
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, NamedTuple

import msgspec
from django.db.models import QuerySet, Sum
from django.utils.translation import gettext as _
from msgspec import Meta

from billing import balances, locks, wakeups
from billing.models import Balance, Entry, Grant, Project, Ticket
from billing.payers import wallet_limit
from billing.periods import ALL_TIME
from billing.scopes import WALLET
from routingplane.core import database
from routingplane.core.errors import Busy, Conflict, Invalid, NotFound
from routingplane.core.language import Phrase
from rules.engine.money import MAX_AMOUNT, NANO, Amount, spell, to_nanos
from rules.engine.vocabulary import MAX_ID, Id, Label

TURN_SECONDS = 2


class GrantTerms(msgspec.Struct, forbid_unknown_fields=True):
    """`reference` names the grant, such as an order number. A negative amount takes credits back."""

    credits: Amount
    reference: Id
    expires_at: Annotated[datetime, Meta(tz=True)] | None = None
    reason: Label = ""

    def __post_init__(self) -> None:
        if not self.amount:
            raise ValueError(Phrase("`credits` may not be zero"))
        if self.expires_at and self.amount < 0:
            raise ValueError(Phrase("`expires_at` cannot go with a negative amount"))
        if self.expires_at and self.expires_at >= ALL_TIME.ends:
            raise ValueError(Phrase("`expires_at` must be before the year {year}", year=ALL_TIME.ends.year))

    @property
    def amount(self) -> int:
        text = str(self.credits).strip()
        size = to_nanos(text.removeprefix("-"), "credits")
        return -size if text.startswith("-") else size


class Contents(NamedTuple):
    """`expiring` are the grants that will lapse, soonest first, each with its `remaining` as of now."""

    balance: int
    held: int
    expiring: list[Grant]

    @property
    def available(self) -> int:
        return self.balance - self.held


def contents(project: str, user_id: str, now: datetime) -> Contents:
    """Writes nothing. Credits that have expired are left out even if their lapse is not booked yet."""
    with database.snapshot():
        if not (wallet := _wallets(project).filter(holder=user_id).first()):
            return Contents(0, 0, [])
        grants = _expiring(wallet)
        _lapse(wallet, grants, now)
    return Contents(-wallet.spent, wallet.held, [each for each in grants if each.remaining])


def grant(project: str, user_id: str, terms: GrantTerms, author: str, now: datetime | None = None) -> Grant:
    """Add credits to a wallet, or take some back. The same reference again changes nothing."""
    now, amount = now or datetime.now(UTC), terms.amount
    if not Project.objects.filter(id=project).exists():
        raise NotFound(_('No project has the id "%(project)s".') % {"project": project}, "id")
    same = Grant.objects.filter(project=project, user_id=user_id, reference=terms.reference)
    if terms.expires_at and terms.expires_at <= now and not same.exists():
        raise Invalid(_("`expires_at` must be in the future."), "expires_at")
    balances.open_missing(wallet_limit(project), {user_id}, now)
    with database.brief():
        wallet = _lock(project, user_id)
        if earlier := same.first():
            if earlier.credits != amount:
                message = _('The reference "%(reference)s" was already used for %(credits)s credits.') % {
                    "reference": terms.reference,
                    "credits": spell(earlier.credits),
                }
                raise Conflict(message, "reference", code="reference_conflict")
            return earlier
        _bring_up_to_date(wallet, now)
        if abs(balance := amount - wallet.spent) > MAX_AMOUNT * NANO:
            raise Invalid(
                _("A wallet may hold, or owe, at most %(most)s credits.") % {"most": f"{MAX_AMOUNT:,}"}, "credits"
            )
        made = Grant.objects.create(
            project=project,
            user_id=user_id,
            reference=terms.reference,
            credits=amount,
            expires_at=terms.expires_at,
            # A grant first pays what the wallet owes.
            remaining=max(0, min(amount, balance)) if terms.expires_at else 0,
            balance_after=balance,
            author=author[:MAX_ID],
            reason=terms.reason,
            created_at=now,
        )
        _entry(made, "grant" if amount > 0 else "refund", amount, now).save()
        wallet.spent -= amount
        if amount > 0:
            # Credits that are taken back count like spending, so only a real grant moves the checkpoint.
            wallet.checkpoint = balance
            wakeups.wake(project)
        if made.expires_at and made.remaining:
            wallet.lapses_at = min(made.expires_at, wallet.lapses_at or made.expires_at)
        _save(wallet)
    return made


def lapse_expired(project: str, user_ids: Collection[str], now: datetime) -> None:
    due = _wallets(project).filter(holder__in=user_ids, lapses_at__lte=now)
    for user_id in list(due.values_list("holder", flat=True)):
        _book_lapses(project, user_id, now)


def lapse_due(now: datetime) -> None:
    ends = time.monotonic() + TURN_SECONDS
    due = Grant.objects.filter(remaining__gt=0, expires_at__lte=now).order_by("-expires_at")
    for project, user_id in dict.fromkeys(due.values_list("project", "user_id")[:1000]):
        with suppress(Busy), database.required():
            _book_lapses(project, user_id, now)
        if time.monotonic() > ends:
            return


@database.brief()
def _book_lapses(project: str, user_id: str, now: datetime) -> None:
    _bring_up_to_date(wallet := _lock(project, user_id), now)
    _save(wallet)


def _bring_up_to_date(wallet: Balance, now: datetime) -> None:
    """Books the lapses that are due, and saves what is left of each grant. The caller saves the wallet."""
    grants = _expiring(wallet)
    Entry.objects.bulk_create(_lapse(wallet, grants, now))
    Grant.objects.bulk_update(grants, ["remaining"])
    wallet.checkpoint = -wallet.spent
    # Expired credits that a call still holds may be freed at any moment, so every later hold has to look again.
    ahead = (max(each.expires_at, now + timedelta.resolution) for each in grants if each.remaining and each.expires_at)
    wallet.lapses_at = next(ahead, None)


def _expiring(wallet: Balance) -> list[Grant]:
    """The grants that can lapse, with what was spent since the checkpoint taken from those that expire first."""
    rows = Grant.objects.filter(project=wallet.project, user_id=wallet.holder, remaining__gt=0)
    grants, spent = list(rows.order_by("expires_at", "id")), max(0, (wallet.checkpoint or 0) + wallet.spent)
    for each in grants:
        used = min(each.remaining, spent)
        each.remaining, spent = each.remaining - used, spent - used
    return grants


def _lapse(wallet: Balance, grants: list[Grant], now: datetime) -> list[Entry]:
    """Takes expired credits out of the wallet, in memory. Those that a running call holds stay until it ends."""
    entries, kept = [], 0
    for each in grants:
        if not each.expires_at or each.expires_at > now:
            break
        needed = min(each.remaining, _held_since_before(wallet, each.expires_at) - kept)
        if lapsed := each.remaining - needed:
            entries.append(_entry(each, "lapse", -lapsed, now))
        each.remaining, kept, wallet.spent = needed, kept + needed, wallet.spent + lapsed
    return entries


def _held_since_before(wallet: Balance, moment: datetime) -> int:
    if not wallet.held:
        return 0
    running = Ticket.objects.filter(project=wallet.project, user_id=wallet.holder, status="run", due_at__isnull=False)
    holds = Entry.objects.filter(decision_id__in=running.values("id"), period_at__lt=moment)
    return holds.aggregate(total=Sum("held_credits", default=0))["total"]


def _entry(grant: Grant, kind: str, amount: int, now: datetime) -> Entry:
    whose = {"project": grant.project, "user_id": grant.user_id, "decision_id": f"grant-{grant.pk}"}
    return Entry(**whose, created_at=now, period_at=now, kind=kind, cost=0, held_credits=0, wallet=amount)


def _wallets(project: str) -> QuerySet[Balance]:
    return WALLET.balances().filter(project=project)


def _lock(project: str, user_id: str) -> Balance:
    locks.lock_user(project, user_id, shared=True)
    if not (wallet := _wallets(project).select_for_update(no_key=True).filter(holder=user_id).first()):
        raise Busy(_("This user was erased just now. Try again."), retry_after=1)
    return wallet


def _save(wallet: Balance) -> None:
    wallet.changed = True
    wallet.save(update_fields=["spent", "checkpoint", "lapses_at", "changed"])
