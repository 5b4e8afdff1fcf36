"""The draft's page: the review switch, and the diff, lint and impact of what is waiting."""

from hashlib import sha256
from typing import Any

import msgspec
from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.utils.translation import gettext, gettext_noop
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST, require_safe

from routingplane.access.key_management import authors_held_by
from routingplane.core.errors import Invalid, Stale
from routingplane.core.pages import page, render_page
from routingplane.workbench.changes import showing
from routingplane.workbench.changes.showing import PUBLISH, VIEW
from routingplane.workbench.replay import titles
from rules import draft, publish, snapshot, workflow
from rules.engine.reasons import Reason
from rules.review.diff import diff, environment_diff

MODES = {
    "off": gettext_noop("Off: a save is live at once"),
    "draft": gettext_noop("Saves gather in a draft"),
    "approval": gettext_noop("Saves gather in a draft, and a second person approves it"),
}


class ModeForm(forms.Form):
    mode = forms.ChoiceField(label=_("Review"), choices=[(mode, _(words)) for mode, words in MODES.items()])


class StepForm(forms.Form):
    """`seen` is the digest of the draft that was on the page."""

    seen = forms.CharField(required=False)
    note = forms.CharField(required=False, max_length=publish.MAX_NOTE)


@page(VIEW)
@require_safe
def draft_page(request: HttpRequest) -> HttpResponseBase:
    state, live = workflow.state(), publish.newest()
    mode = "approval" if state.second_person else "draft" if state.enabled else "off"
    person, variables = request.user.get_username(), workflow.next_environment()
    context: dict[str, Any] = {
        "review": state,
        "live": live,
        "mode": gettext(MODES[mode]),
        "form": ModeForm(initial={"mode": mode}),
        "log": showing.review_log(),
        "variables_digest": _variables_digest(),
        "own_variables": environment_diff(variables if state.enabled else live.environment, publish.own_environment()),
    }
    try:
        document = draft.read() if state.enabled else None
    except Invalid as error:
        document, context["fault"] = None, error.translated(gettext)
    if document and (digest := publish.digest(document, state.environment)) != live.digest:
        context |= {
            "digest": digest,
            "approved": workflow.is_approved(state, digest),
            "is_editor": workflow.has_edited(state, person, authors_held_by(person)),
            "max_note": publish.MAX_NOTE,
            **showing.diff_context(
                diff(snapshot.document_of(live), document) + environment_diff(live.environment, variables)
            ),
            **showing.preview_context(request, document, titles.DRAFT),
        }
    return render_page(request, "workbench/changes/draft.html", gettext("Draft and review"), **context)


@page(VIEW, "rules.change_review")
@require_POST
def set_mode(request: HttpRequest) -> HttpResponseBase:
    with showing.refusals_shown(request), transaction.atomic():
        mode = _valid(ModeForm(request.POST))["mode"]
        is_administrator = getattr(request.user, "is_superuser", False)
        workflow.configure(enabled=mode != "off", second_person=mode == "approval", by_administrator=is_administrator)
        showing.log(request, gettext_noop("set review to “{mode}”"), mode=Reason(MODES[mode]))
        messages.success(
            request,
            gettext("Review is off.")
            if mode == "off"
            else gettext("Review is on. {mode}.").format(mode=gettext(MODES[mode])),
        )
    return redirect("workbench:draft")


@page(VIEW, "rules.approve_draft")
@require_POST
def approve(request: HttpRequest) -> HttpResponseBase:
    with showing.refusals_shown(request):
        person = request.user.get_username()
        workflow.approve(person, **_valid(StepForm(request.POST)), also_acts_as=authors_held_by(person))
        messages.success(request, gettext("Approved. An operator can now publish the draft."))
    return redirect("workbench:draft")


@page(VIEW, PUBLISH)
@require_POST
def publish_draft(request: HttpRequest) -> HttpResponseBase:
    with showing.refusals_shown(request):
        version = workflow.publish_draft(request.user.get_username(), **_valid(StepForm(request.POST)))
        messages.success(request, gettext("Published. Version {version} is live.").format(version=version.number))
        return redirect("workbench:version", version.number)
    return redirect("workbench:draft")


@page(VIEW, PUBLISH)
@require_POST
def discard(request: HttpRequest) -> HttpResponseBase:
    with showing.refusals_shown(request), transaction.atomic():
        editors = ", ".join(publish.lock_policy().editors)
        workflow.discard(_valid(StepForm(request.POST))["seen"])
        what = gettext_noop("discarded a draft by {editors}") if editors else gettext_noop("discarded a draft")
        showing.log(request, what, editors=editors)
        messages.success(request, gettext("The draft was discarded."))
    return redirect("workbench:draft")


@page(VIEW, PUBLISH)
@require_POST
def adopt_variables(request: HttpRequest) -> HttpResponseBase:
    with showing.refusals_shown(request):
        # Behind a load balancer, the page may have come from another server.
        if request.POST.get("seen") != _variables_digest():
            raise Stale(gettext("Another server answered, and its variables are not those that you saw. Look again."))
        edit = publish.use_own_environment(request.user.get_username())
        return showing.after_edit(request, edit, gettext("Adopted a server's environment variables"))
    return redirect("workbench:draft")


def _variables_digest() -> str:
    return sha256(msgspec.json.encode(publish.own_environment())).hexdigest()


def _valid(form: forms.Form) -> dict[str, Any]:
    if not form.is_valid():
        raise Invalid(" ".join(f"{name.capitalize()}: {texts[0]}" for name, texts in form.errors.items()))
    return form.cleaned_data
