"""The events `budget.threshold`, `wallet.low` and `wallet.empty`.

A job finds them, so that no request pays for them. It looks only at the balances and budgets that are marked changed.
"""

import time
from contextlib import suppress
from datetime import datetime, timedelta

import msgspec
from django.db.models import BigIntegerField, ExpressionWrapper, F, TextField, Value
from django.db.models.functions import Concat

from billing import balances
from billing.models import Balance, Budget, Crossing, Grant
from billing.payers import Limit, Payer, payers
from billing.periods import Span
from billing.scopes import WALLET
from billing.webhooks.events import announce, is_heard
from routingplane.core import database
from routingplane.core.bulk import unlocked
from routingplane.core.errors import Busy
from rules.engine.money import spell

PERCENTS = (50, 80, 100)
# Unless its project sets `low_credits`, a wallet is low at this share of its balance after the last grant.
LOW_PERCENT = 20
THRESHOLD, LOW, EMPTY = "budget.threshold", "wallet.low", "wallet.empty"
TURN_SECONDS = 2
# What was spent in a period's last moments is still announced once it has turned.
_LOOK_BACK = timedelta(minutes=5)
_BATCH = 500


def announce_crossings(now: datetime) -> None:
    ends, after = time.monotonic() + TURN_SECONDS, 0
    for budget in Budget.objects.filter(changed=True).select_related("project").order_by("id")[:_BATCH]:
        with suppress(Busy), database.required():
            _check_changed_budget(budget, now)
    changed = Balance.objects.filter(changed=True).order_by("id")
    while time.monotonic() < ends and (batch := list(changed.filter(id__gt=after)[:_BATCH])):
        known = payers.fresh()
        for balance in batch:
            if payer := known.get(balance.project):
                _check_balance(payer, balance, now)
        _mark_checked(batch)
        after = batch[-1].pk


def announce_reached(budget: Budget, now: datetime) -> None:
    """Checks every balance of one budget."""
    payer, limit = Payer(budget.project), Limit(budget)
    if not is_heard(payer, THRESHOLD):
        return
    lowest = min([limit.cap, *limit.caps.values()]) * PERCENTS[0] // 100
    # Django takes the sum of two big integers for a 32-bit one, and would find none above 2.15 USD.
    rows = limit.scope.balances().alias(used=ExpressionWrapper(F("spent") + F("held"), BigIntegerField()))
    for span in _recent_spans(limit, now):
        for balance in rows.filter(project=payer.id, **span._asdict(), used__gte=lowest):
            _check_budget(payer, limit, balance, now)


def carry_over(budget: Budget, holder: str, old_cap: int, new_cap: int) -> None:
    """Thresholds that were announced for the old cap are not announced again for the new one."""
    told = Crossing.objects.filter(budget=budget, cap=old_cap, **({"user_id": holder} if holder else {}))
    rows = told.values("budget_id", "user_id", "starts", "ends", "percent")
    Crossing.objects.bulk_create([Crossing(**each, cap=new_cap) for each in rows], ignore_conflicts=True)


def _check_changed_budget(budget: Budget, now: datetime) -> None:
    if not (limit := Limit(budget)).scope.per and is_heard(Payer(budget.project), THRESHOLD):
        balances.open_missing(limit, {""}, now)
    with database.brief():
        # Unmarked first, and then read again, so that an edit in between is not missed.
        Budget.objects.filter(id=budget.pk).update(changed=False)
        for current in Budget.objects.filter(id=budget.pk).select_related("project"):
            announce_reached(current, now)


def _mark_checked(batch: list[Balance]) -> None:
    """A balance that has moved since it was read, or is moving now, stays marked."""
    state = Concat("id", Value("/"), "spent", Value("/"), "held", output_field=TextField())
    rows = Balance.objects.filter(id__in=[each.pk for each in batch]).alias(state=state)
    unlocked(rows.filter(state__in=[f"{each.pk}/{each.spent}/{each.held}" for each in batch])).update(changed=False)


def _check_balance(payer: Payer, balance: Balance, now: datetime) -> None:
    if balance.scope == WALLET.id:
        if is_heard(payer, LOW) or is_heard(payer, EMPTY):
            _check_wallet(payer, balance, now)
    elif payer.limits and is_heard(payer, THRESHOLD):
        span, has_holder = Span(balance.starts, balance.ends), bool(balance.user_id or balance.holder)
        for limit in payer.limits:
            same_scope = (limit.scope.id, bool(limit.scope.per)) == (balance.scope, has_holder)
            if same_scope and span in _recent_spans(limit, now):
                _check_budget(payer, limit, balance, now)


def _recent_spans(limit: Limit, now: datetime) -> set[Span]:
    return {limit.span(now - _LOOK_BACK), limit.span(now)}


def _check_budget(payer: Payer, limit: Limit, balance: Balance, now: datetime) -> None:
    holder, span = balance.user_id or balance.holder, Span(balance.starts, balance.ends)
    cap, used = limit.cap_for(holder), balance.spent + balance.held
    if not (reached := {percent for percent in PERCENTS if used > 0 and 100 * used >= percent * cap}):
        return
    crossing = {"budget_id": limit.id, "user_id": holder, "cap": cap, **span._asdict()}
    for percent in sorted(reached - set(Crossing.objects.filter(**crossing).values_list("percent", flat=True))):
        data = {
            "project": payer.id,
            "budget": limit.name,
            "user_id": holder if limit.scope.per == "user" else None,
            "key": holder if limit.scope.per == "key" else None,
            "percent": percent,
            "cap_usd": spell(cap),
            "spent_usd": spell(balance.spent),
            "held_usd": spell(balance.held),
            "period": limit.period,
            "resets_at": span.resets_at,
        }
        with database.brief():
            Crossing.objects.get_or_create(**crossing, percent=percent)
            subject = repr((limit.id, holder, *map(datetime.timestamp, span), cap, percent))
            announce(payer, THRESHOLD, subject, msgspec.to_builtins(data), now)


def _check_wallet(payer: Payer, wallet: Balance, now: datetime) -> None:
    """Each event is sent once between two grants."""
    grants = Grant.objects.filter(project=payer.id, user_id=wallet.holder, credits__gt=0)
    if not (last := grants.order_by("-id").first()):
        return
    balance = -wallet.spent
    low = last.balance_after * LOW_PERCENT // 100 if payer.low_credits is None else payer.low_credits
    events = [event for event, level in ((LOW, max(low, 0)), (EMPTY, 0)) if balance <= level]
    if not (events := events[["", LOW, EMPTY].index(last.announced) :]):
        return
    data = {"project": payer.id, "user_id": wallet.holder}
    data |= {"balance_credits": spell(balance), "held_credits": spell(wallet.held)}
    with database.brief():
        # A grant may have come in since the wallet was read. The wallet is then still marked, and is checked again.
        if Balance.objects.filter(id=wallet.pk, checkpoint=wallet.checkpoint, spent__gte=wallet.spent).exists():
            grants.filter(id=last.pk).update(announced=events[-1])
            for event in events:
                announce(payer, event, f"grant-{last.pk}", data, now)
