import re

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.debug import sensitive_post_parameters

from routingplane.audit import store
from routingplane.audit.record import Record
from routingplane.core.errors import Refusal
from routingplane.core.pages import page, render_page
from routingplane.workbench.models import Replay
from routingplane.workbench.playground.forms import RequestForm, values_of
from routingplane.workbench.playground.trying import try_new, try_past
from routingplane.workbench.replay.runs import document_of
from rules import draft, snapshot
from rules.snapshot import Snapshot

_SUGGESTED = 500


@page("rules.view_rule")
@sensitive_post_parameters("prompt")
def playground(request: HttpRequest) -> HttpResponse:
    # The form is only ever read from a POST, since an address ends up in logs and histories.
    posted = request.POST if request.method == "POST" else None
    live, previewed = snapshot.live.fresh(), _previewed(request)
    source = request.POST.get("policy", "preview" if previewed else "live")
    past, tried, refusal, as_then = None, None, "", False
    form = RequestForm(posted, initial=values_of(None))
    try:
        if past := _past(request):
            form.initial = values_of(past.request)
        if previewed and source == "preview":
            policy = Snapshot(document_of(previewed), live.environment)
        else:
            policy = Snapshot(draft.read(), live.environment) if source == "draft" else live
        if past and (as_then := not (form.is_bound and form.has_changed())):
            tried = try_past(past, policy)
        elif form.is_valid():
            tried = try_new(form.asked, policy, {"in": True, "out": False}.get(form.cleaned_data["trial"]))
    except Refusal as error:
        refusal = error.message
    return render_page(
        request,
        "workbench/playground/page.html",
        "Playground",
        form=form,
        past=past,
        as_then=as_then,
        tried=tried,
        refusal=refusal,
        source=source,
        previewed=previewed,
        live=live,
        suggestions={
            "models": ["auto", "lite", "default", "craft", *(model.id for model in live.models[:_SUGGESTED])],
            "agents": list(live.document.agents)[:_SUGGESTED],
            "tasks": list(live.document.tasks)[:_SUGGESTED],
        },
    )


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
