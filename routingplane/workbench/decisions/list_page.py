"""The list of decisions, and its export."""

from datetime import UTC, datetime
from typing import Any

from django.core.exceptions import BadRequest
from django.http import HttpRequest, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from billing.admin.slow_queries import time_limited
from billing.models import Project
from routingplane.audit import export, listing, store
from routingplane.audit.listing import STRATEGIES, Cursor, Filters
from routingplane.audit.models import Refused
from routingplane.audit.rows import Row
from routingplane.core.errors import Refusal
from routingplane.core.pages import render_page
from routingplane.core.spreadsheet import csv_response
from routingplane.workbench.costs import dollars
from routingplane.workbench.keys import key_names
from rules import snapshot
from rules.engine.policy import Policy

PAGE = 50
MOST_SUGGESTIONS = 200
STATUSES = {
    "run": gettext_lazy("Running"),
    "settled": gettext_lazy("Settled"),
    "paused": gettext_lazy("Paused"),
    "expired": gettext_lazy("Expired"),
    "cancelled": gettext_lazy("Cancelled"),
    "rejected": gettext_lazy("Rejected"),
}
TONES = {"settled": "good", "run": "info", "paused": "warn", "expired": "warn", "rejected": "bad"}
_ALWAYS_SHOWN = ("q", "since", "until", "project", "status")


def _cursor(text: str) -> Cursor | None:
    if not text:
        return None
    moment, _tilde, decision_id = text.partition("~")
    try:
        return datetime.fromisoformat(moment).replace(tzinfo=UTC), decision_id
    except ValueError:
        raise BadRequest("This is no page of the list.") from None


def _place(row: Row) -> str:
    return f"{row.period_at.replace(tzinfo=None).isoformat()}~{row.id}"


def decisions(request: HttpRequest) -> HttpResponseBase:
    form, policy = Filters(request.GET, label_suffix=""), snapshot.live.get()
    context: dict[str, Any] = {}
    if form.is_valid():
        if (kind := request.GET.get("export")) in export.FORMATS:
            return _download(form, kind)
        before, after = (_cursor(request.GET.get(name, "")) for name in ("before", "after"))
        with time_limited(form):
            context = _page(form, policy, before, after)
        if not context.get("rows") and form.changed_data == ["q"] and _is_on_its_way(form.cleaned_data["q"]):
            return redirect("admin:audit_result_change", form.cleaned_data["q"])
    more = [field for field in form if field.name not in _ALWAYS_SHOWN]
    return render_page(
        request,
        "workbench/decisions/table.html",
        _("Decisions"),
        **context,
        form=form,
        shown=[form[name] for name in _ALWAYS_SHOWN],
        more=more,
        more_in_use=any(field.name in form.changed_data for field in more),
        suggestions=_suggest(form, policy),
        refused=Refused.objects.exists(),
    )


def _page(form: Filters, policy: Policy, before: Cursor | None, after: Cursor | None) -> dict[str, Any]:
    found = listing.page(form.sources(), PAGE + 1, after or before, newer=bool(after))
    rows, beyond = found[:PAGE][:: -1 if after else 1], len(found) > PAGE
    keys = key_names(row.key_id for row in rows)
    return {
        "rows": [_shown(row, policy) | {"key": keys.get(row.key_id, row.key_id)} for row in rows],
        "newer": _place(rows[0]) if rows and (beyond if after else before) else None,
        "older": _place(rows[-1]) if rows and (after or beyond) else None,
    }


def _model_name(item: str, policy: Policy) -> str:
    return policy.items[item].item.name if item in policy.items else item


def _shown(row: Row, policy: Policy) -> dict[str, Any]:
    return {
        "row": row,
        "status": STATUSES[row.status],
        "tone": TONES.get(row.status, ""),
        "model": _model_name(row.item, policy),
        "virtual": _model_name(row.requested, policy) if row.routed else "",
        "reason": policy.rules[row.rule].rule.name if row.rule in policy.rules else row.rule,
        "strategy": STRATEGIES.get(row.strategy, ""),
        "cost": "" if row.cost is None else dollars(row.cost),
    }


def _is_on_its_way(decision_id: str) -> bool:
    try:
        return bool(store.find(decision_id))
    except Refusal:
        return False


def _suggest(form: Filters, policy: Policy) -> dict[str, list[str]]:
    """Any value may be typed, since a rule or model that is gone still has its decisions."""
    known = {
        "project": list(Project.objects.values_list("id", flat=True)[:MOST_SUGGESTIONS]),
        "agent": list(policy.document.agents)[:MOST_SUGGESTIONS],
        "rule": list(policy.rules)[:MOST_SUGGESTIONS],
        "requested": list(policy.items)[:MOST_SUGGESTIONS],
        "item": [model.id for model in policy.models[:MOST_SUGGESTIONS]],
    }
    for name in known:
        form.fields[name].widget.attrs["list"] = f"known-{name}"
    return known


def _download(form: Filters, kind: str | None) -> StreamingHttpResponse:
    filename = f"decisions-{timezone.now():%Y%m%d-%H%M}.{kind}"
    if kind == "csv":
        return csv_response(filename, export.HEADER, export.csv_rows(form.sources()))
    headers = {"Content-Disposition": content_disposition_header(True, filename)}
    return StreamingHttpResponse(export.jsonl_chunks(form.sources()), content_type="application/jsonl", headers=headers)
