"""One key: what it may do, what it has spent, its budgets, its recent decisions and its history."""

from datetime import UTC, datetime
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.translation import gettext as _

from billing import balances
from billing.admin.gauges import Bar
from billing.scopes import Spender
from billing.spend.measures import total
from billing.spend.query import Selection, totals
from routingplane.access.admin.api_keys import state_badge
from routingplane.access.models import ApiKey
from routingplane.audit.models import Result
from routingplane.core.pages import page, render_page
from routingplane.workbench.decisions.list_page import STATUSES
from rules.admin.pickers import model_names
from rules.engine.vocabulary import DEFAULT_PROJECT

RECENT_DECISIONS = 10
RECENT_EVENTS = 100


@page("access.view_apikey")
def key_page(request: HttpRequest, number: int) -> HttpResponse:
    key, now = get_object_or_404(ApiKey, pk=number), datetime.now(UTC)
    names, may = model_names(), request.user.has_perm
    context: dict[str, Any] = {
        "key": key,
        "state": state_badge(key),
        "models": [names.get(item, item) for item in key.allowed_models or ()],
        "metadata": sorted((key.metadata or {}).items()),
        "old_secrets": key.old_secrets.filter(valid_until__gt=now, key__revoked_at=None).order_by("valid_until"),
        "events": key.events.order_by("-at", "-id")[:RECENT_EVENTS],
        "writable": not key.revoked_at and may("access.change_apikey"),
    }
    if may("billing.view_entry"):
        context["spend"] = _spend(key, now, names)
    if may("billing.view_budget"):
        project = key.project_id or DEFAULT_PROJECT
        context |= {"project": project, "budgets": _budgets(key, project, now)}
    if may("audit.view_result"):
        decisions = Result.objects.filter(key_id=key.public_id).exclude(key_id="").defer("record")
        context["decisions"] = [
            (each, STATUSES[each.status]) for each in decisions.order_by("-period_at")[:RECENT_DECISIONS]
        ]
    return render_page(request, "access/key.html", _("API key %(name)s") % {"name": key.name}, **context)


def _budgets(key: ApiKey, project: str, now: datetime) -> list[dict[str, Any]]:
    """Those that apply to every call of the key, whatever user or metadata the call names."""
    spender = Spender(key.user_id, key.public_id, key.metadata)
    return [
        {
            "limit": limit,
            "standing": found,
            "bar": Bar(found.cap, found.spent, found.held),
            "alone": limit.scope.per == "key" or limit.scope.only.get("keys") == [key.public_id],
        }
        for limit, found in balances.standings(project, spender, now)
    ]


def _spend(key: ApiKey, now: datetime, names: dict[str, str]) -> dict[str, Any]:
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    by_item = totals(Selection(since=today.replace(day=1), key_id=key.public_id), "item")
    dearest_first = sorted(by_item.items(), key=lambda row: -row[1].cost)
    return {
        "periods": [
            (_("Today (UTC)"), total(totals(Selection(since=today, key_id=key.public_id)).values())),
            (_("This month"), total(by_item.values())),
            (_("All time"), total(totals(Selection(key_id=key.public_id)).values())),
        ],
        "by_item": [(names.get(item, item), spent) for (item,), spent in dearest_first],
    }
