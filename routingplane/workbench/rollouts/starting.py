"""The page that starts a rollout, and the ways to it: a link, a rule's or virtual model's form, an impact preview."""

from typing import Any

import msgspec
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.middleware.csrf import get_token
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils.translation import gettext

from routingplane.core.errors import Invalid, Refusal
from routingplane.core.pages import page, render_page
from routingplane.workbench.models import Replay
from routingplane.workbench.replay import runs
from routingplane.workbench.rollouts.forms import KINDS, PostedTarget, StartForm
from rules import snapshot, workflow
from rules.admin.pickers import model_options
from rules.admin.rule_form import from_query
from rules.admin.target_form import target_to_fields
from rules.engine.document import Document, Target
from rules.review.describe import target_in_words
from trials.rollouts import lifecycle

_SHOWN = 20


def _start_url(kind: str, key: str, target: Any) -> str:
    return reverse("workbench:start_rollout", query={kind: key, "target": msgspec.json.encode(target).decode()})


def _targets(document: Document) -> dict[tuple[str, str], Target]:
    of_rules = {("rule", each.id): each.target for each in document.rules}
    return of_rules | {("virtual_model", each.id): each.target for each in document.items if each.target}


def _subject(request: HttpRequest) -> tuple[str, str]:
    return next(((kind, request.GET[kind]) for kind in KINDS if request.GET.get(kind)), ("", ""))


@page("trials.add_rollout")
def start(request: HttpRequest) -> HttpResponse:
    if "_token" in request.GET:
        return JsonResponse({"token": get_token(request)})
    if request.method != "POST" and request.GET.get("replay", "").isdecimal():
        return _from_replay(request, get_object_or_404(Replay, id=request.GET["replay"][:18]))
    form = StartForm(request.POST) if request.method == "POST" else StartForm(initial=_initial(request))
    if form.is_valid():
        try:
            rollout = lifecycle.start(form.plan, request.user.get_username(), form.cleaned_data.get("note") or "")
        except Refusal as refusal:
            form.add_error("subject" if refusal.param in KINDS else None, refusal.translated(gettext))
        else:
            return redirect("workbench:rollout", rollout.id)
    live, (kind, key) = snapshot.live.get(), _subject(request)
    today = _targets(live.document).get((kind, key))
    shadow = kind == "rule" and key in live.rules and live.rules[key].rule.shadow
    drafts = workflow.state().enabled
    return render_page(
        request,
        "trials/start.html",
        gettext("Start a rollout"),
        form=form,
        writable=True,
        model_options=model_options,
        today=today and target_in_words(today, {each.id: each.name for each in live.document.items}),
        subject=key,
        shadow=shadow,
        effect=gettext("It is added to the draft, and starts when that is published.")
        if drafts
        else gettext("The first step goes live at once."),
    )


def _initial(request: HttpRequest) -> dict[str, Any]:
    """With no target in the link, the form opens with today's."""
    kind, key = _subject(request)
    values: dict[str, Any] = {"subject": f"{kind}:{key}", "note": request.GET.get("note", "")}
    if not request.GET.get("target"):
        today = _targets(snapshot.live.get().document).get((kind, key))
        return values | (target_to_fields(today) if today else {})
    try:
        return from_query(request.GET) | values
    except Invalid as error:
        messages.error(request, error.translated(gettext))
        return values


@page("trials.add_rollout")
def from_form(request: HttpRequest) -> HttpResponse:
    """A rule's or a virtual model's form posts itself here, unsaved."""
    form, (kind, key) = PostedTarget(request.POST), _subject(request)
    if request.method != "POST" or not kind:
        return redirect("workbench:start_rollout")
    if not form.is_valid():
        messages.warning(request, gettext("The target on that form was not complete. Choose it here."))
        return redirect(reverse("workbench:start_rollout", query={kind: key}))
    messages.info(request, gettext("A rollout changes only the target. Nothing else on that form was saved."))
    return redirect(_start_url(kind, key, form.target()))


def _from_replay(request: HttpRequest, replay: Replay) -> HttpResponse:
    """Offers each target that the previewed policy would change."""
    live, previewed = snapshot.live.get(), runs.document_of(replay)
    today, names = _targets(live.document), {each.id: each.name for each in previewed.items}
    shadows = {("rule", each.id) for each in live.document.rules if each.shadow}
    shadows -= {("rule", each.id) for each in previewed.rules if each.shadow}
    offers = [
        {"name": key, "words": target_in_words(target, names), "url": _start_url(kind, key, target)}
        for (kind, key), target in _targets(previewed).items()
        if today.get((kind, key), target) != target or (kind, key) in shadows
    ]
    if len(offers) == 1:
        return redirect(offers[0]["url"])
    return render_page(request, "trials/choose.html", gettext("Start a rollout"), offers=offers[:_SHOWN])
