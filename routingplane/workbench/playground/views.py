import re

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext
from django.views.decorators.debug import sensitive_post_parameters

from routingplane.audit import store
from routingplane.audit.record import Record
from routingplane.core.errors import Refusal
from routingplane.core.pages import page, render_page
from routingplane.workbench.decision_path import path_of
from routingplane.workbench.models import Replay
from routingplane.workbench.playground.forms import RequestForm, values_of
from routingplane.workbench.playground.making import rule_form_url
from routingplane.workbench.playground.trying import Tried, try_new, try_past
from routingplane.workbench.replay.runs import document_of
from rules import draft, snapshot
from rules.engine.vocabulary import TIERS
from rules.snapshot import Snapshot

_SUGGESTED = 500


@page("rules.view_rule")
@sensitive_post_parameters("prompt")
def playground(request: HttpRequest) -> HttpResponse:
    # The form is only ever read from a POST, since an address ends up in logs and histories.
    posted = request.POST if request.method == "POST" else None
    live, previewed = snapshot.live.fresh(), _previewed(request)
    opened_on = "preview" if previewed else "then" if posted is None and "decision" in request.GET else "live"
    source = request.POST.get("policy", opened_on)
    past, tried, refusal, as_then = None, None, "", False
    form = RequestForm(posted, initial=values_of(None))
    try:
        if past := _past(request):
            form = RequestForm(None if source == "then" else posted, initial=values_of(past.request))
            form.forget_stale_count()
        policy = _policy(source, live, previewed)
        if past and (as_then := not (form.is_bound and form.has_changed())):
            tried = Tried(path_of(past), []) if source == "then" else try_past(past, policy)
        elif form.is_valid():
            tried = try_new(form.asked, policy, {"in": True, "out": False}.get(form.cleaned_data["trial"]))
        if tried and source == "rule":
            return redirect(rule_form_url(tried.path.record, policy))
    except Refusal as error:
        refusal = error.translated(gettext)
    return render_page(
        request,
        "workbench/playground/page.html",
        gettext("Playground"),
        form=form,
        past=past,
        as_then=as_then,
        tried=tried,
        refusal=refusal,
        source=source,
        previewed=previewed,
        live=live,
        suggestions={
            "models": [*live.virtual, *TIERS, *(model.id for model in live.models)][:_SUGGESTED],
            "agents": list(live.document.agents)[:_SUGGESTED],
            "tasks": list(live.document.tasks)[:_SUGGESTED],
        },
    )


def _policy(source: str, live: Snapshot, previewed: Replay | None) -> Snapshot:
    if previewed and source == "preview":
        return Snapshot(document_of(previewed), live.environment)
    # A new rule joins the draft.
    return Snapshot(draft.read(), live.environment) if source in ("draft", "rule") else live


def _previewed(request: HttpRequest) -> Replay | None:
    """A replay's examples open on the policy that it tried."""
    number = request.GET.get("replay", "")
    return get_object_or_404(Replay, id=number) if re.fullmatch("[0-9]{1,18}", number) else None


def _past(request: HttpRequest) -> Record | None:
    if not (decision_id := request.GET.get("decision", "").strip()):
        return None
    if not request.user.has_perm("audit.view_result"):
        raise PermissionDenied
    return store.find(decision_id)
