"""The page that explains one decision."""

from collections.abc import Iterable
from typing import Any

import msgspec
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from billing.models import Entry
from routingplane.access.models import number_of
from routingplane.audit import store
from routingplane.audit.listing import PROTOCOLS
from routingplane.audit.models import ERASED, Result
from routingplane.audit.record import Record
from routingplane.audit.warmth import WARMTHS, warmth
from routingplane.core.errors import NotFound, Unavailable
from routingplane.core.pages import render_page
from routingplane.workbench.decision_path import path_of
from routingplane.workbench.decisions.list_page import STATUSES, TONES
from rules import snapshot
from rules.engine.document import to_plain
from rules.engine.money import spell_known
from rules.engine.policy import Policy
from rules.review.describe import rule_in_words

_RATES = {
    "input": gettext_lazy("input"),
    "output": gettext_lazy("output"),
    "cache_read": gettext_lazy("cache read"),
    "cache_write": gettext_lazy("cache write"),
    "cache_write_1h": gettext_lazy("cache write for an hour"),
    "per_call": gettext_lazy("per call"),
}
_NOT_RATES = ("above", "tokens")


def decision(request: HttpRequest, decision_id: str) -> HttpResponseBase:
    try:
        record = store.find(decision_id)
    except (NotFound, Unavailable) as refusal:
        page = render_page(
            request, "workbench/decisions/missing.html", _("Decision"), refusal=refusal, fault=refusal.translated(_)
        )
        page.status_code = refusal.status
        return page
    policy = snapshot.at(record.decided_version or record.policy_version)
    row = Result.objects.defer("record").filter(id=record.id).first()
    entries = Entry.objects.filter(decision_id=record.id).order_by("id")
    return render_page(
        request,
        "workbench/decisions/detail.html",
        _("Decision %(id)s") % {"id": record.id},
        record=record,
        row=row,
        status=STATUSES[record.status],
        tone=TONES.get(record.status, ""),
        erased=(record.request.user_id or "").startswith(ERASED),
        path=path_of(record, policy),
        version=policy.version,
        asked=_asked(record),
        caller=_caller(record),
        rates=_rates(entries),
        rule=_rule_then(record, policy),
        amounts=_amounts(record, row),
        calls=[*record.settlement.attempts, record.settlement.call] if record.settlement else [],
        entries=[(each, *(spell_known(n or None) for n in (each.held, each.cost, each.credits))) for each in entries],
    )


def _asked(record: Record) -> list[tuple[str, str]]:
    given = msgspec.to_builtins(record.request)
    return [
        (name, value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value), indent=0).decode())
        for name, value in given.items()
    ]


def _caller(record: Record) -> dict[str, Any]:
    key, gateway, session = record.facts.key, record.facts.gateway, record.facts.session
    return {
        "key": key,
        "key_number": key and number_of(key.id),
        "door": _("The gateway: %(protocol)s") % {"protocol": PROTOCOLS.get(gateway.protocol, gateway.protocol)}
        if gateway
        else "",
        "warmth": WARMTHS.get(warmth(record)),
        "warm_item": session and session.item,
        "cached": session and session.item and session.cached.get(session.item),
    }


def _rates(entries: Iterable[Entry]) -> list[tuple[Entry, str, str, str]]:
    """The rates that each ledger line was worked out at: its item, their unit, and the rates in words."""
    return [
        (each, item, unit, _in_words(each.detail[name]))
        for each in entries
        for name, item, unit in (("price", each.item, "USD"), ("credits", each.billed_as, _("credits")))
        if name in (each.detail or {})
    ]


def _in_words(rates: dict[str, Any]) -> str:
    own = ", ".join(f"{_RATES.get(name, name)} {rate}" for name, rate in rates.items() if name not in _NOT_RATES)
    above = _("above %(tokens)s input tokens: %(rates)s")
    bands = (above % {"tokens": f"{band['tokens']:,}", "rates": _in_words(band)} for band in rates.get("above", ()))
    return "; ".join((own, *bands))


def _rule_then(record: Record, policy: Policy) -> dict[str, Any] | None:
    if not record.decision.rule or not (found := policy.rules.get(record.decision.rule.id)):
        return None
    rule, today = found.rule, snapshot.live.get().rules.get(found.rule.id)
    return {
        "rule": rule,
        "words": rule_in_words(rule, {model.id: model.item.name for model in policy.models}),
        "source": msgspec.json.format(msgspec.json.encode(to_plain(rule))).decode(),
        "since": _("Deleted since") if not today else _("Changed since") if today.rule != rule else "",
    }


def _amounts(record: Record, row: Result | None) -> dict[str, str | None]:
    """The row has what repricing added. It may be a revision behind the record, so the record gives the rest."""

    def corrected(amount: int | None, correction: int | None) -> str | None:
        return spell_known(amount if correction is None else (amount or 0) + correction)

    return {
        "cost": corrected(record.booked, row.cost_correction if row else None),
        "credits": corrected(
            record.settlement.credits if record.settlement else None, row.credits_correction if row else None
        ),
        "correction": spell_known(row.cost_correction) if row else None,
        "held": spell_known(record.held),
    }
