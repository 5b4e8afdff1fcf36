"""`budget.threshold` events. A job finds them in the balances, so that no request pays for them."""

from datetime import datetime, timedelta
from typing import Any

import msgspec
from django.db.models import BigIntegerField, Exists, ExpressionWrapper, F, OuterRef

from billing import projects
from billing.balances import open_balances
from billing.models import Balance, Crossing
from billing.periods import Span
from billing.projects import Limit, Payer
from billing.webhooks.events import announce
from routingplane.core import database
from rules.engine.money import spell

PERCENTS = (50, 80, 100)
# What was spent in a period's last moments is still announced once it has turned.
_LOOK_BACK = timedelta(minutes=5)
_BATCH = 200


def announce_crossings(now: datetime) -> None:
    for payer in projects.payers.fresh().values():
        for limit in payer.limits if payer.has_webhook else ():
            if not limit.per_user:
                open_balances([limit], None, now)
            announce_reached(payer, limit, now)


def announce_reached(payer: Payer, limit: Limit, now: datetime) -> None:
    for span in dict.fromkeys((limit.span(now - _LOOK_BACK), limit.span(now))):
        _check(payer, limit, span, now)


def _check(payer: Payer, limit: Limit, span: Span, now: datetime) -> None:
    balances = Balance.objects.filter(project=payer.id, starts=span.starts, ends=span.ends)
    balances = balances.exclude(user_id="") if limit.per_user else balances.filter(user_id="")
    key: dict[str, Any] = {"budget_id": limit.id, "starts": span.starts, "ends": span.ends, "cap": limit.cap}
    # Django takes the sum of two big integers for a 32-bit one, and would find none above 2.15 USD.
    balances = balances.alias(used=ExpressionWrapper(F("spent") + F("held"), BigIntegerField()))
    for percent in PERCENTS:
        reached = balances.filter(used__gte=max(1, -(-limit.cap * percent // 100)))
        told = Crossing.objects.filter(**key, percent=percent, user_id=OuterRef("user_id"))
        for balance in reached.exclude(Exists(told))[:_BATCH]:
            data = {
                "project": payer.id,
                "budget": limit.name,
                "user_id": balance.user_id or None,
                "percent": percent,
                "cap_usd": spell(limit.cap),
                "spent_usd": spell(balance.spent),
                "held_usd": spell(balance.held),
                "period": limit.period,
                "resets_at": span.resets_at,
            }
            with database.brief():
                Crossing.objects.get_or_create(**key, percent=percent, user_id=balance.user_id)
                subject = repr((limit.id, balance.user_id, *map(datetime.timestamp, span), limit.cap, percent))
                announce(payer, "budget.threshold", subject, msgspec.to_builtins(data), now)
