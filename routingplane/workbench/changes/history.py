"""Every published version, what it changed, and the way back to it."""

from django.core.paginator import Paginator
from django.db import transaction
from django.http import Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext
from django.views.decorators.http import require_POST, require_safe

from routingplane.core.errors import NotFound
from routingplane.core.pages import page, render_page
from routingplane.workbench.changes import showing
from routingplane.workbench.changes.showing import PUBLISH, VIEW
from routingplane.workbench.replay import titles
from rules import draft, publish, snapshot, workflow
from rules.engine.document import Document
from rules.models import Version
from rules.review.diff import diff, environment_diff, translated_summary

PAGE_SIZE = 50


@page(VIEW)
@require_safe
def history(request: HttpRequest) -> HttpResponseBase:
    versions = Paginator(Version.objects.defer("document"), PAGE_SIZE).get_page(request.GET.get("page"))
    for each in versions:
        # For this page only: these rows are never saved.
        each.summary = translated_summary(each.summary)
    context = {"versions": versions, "live": publish.newest(), "review": workflow.state(), "log": showing.review_log()}
    return render_page(request, "workbench/changes/history.html", gettext("Policy history"), **context)


@page(VIEW)
@require_safe
def version(request: HttpRequest, number: int) -> HttpResponseBase:
    """What this version changed or, with `?rollback`, what going back to it would."""
    shown, live = _version(number), publish.newest()
    document = snapshot.document_of(shown)
    rollback = "rollback" in request.GET and shown != live
    context = {}
    if rollback:
        context = showing.loss_context(document)
        if changes := diff(snapshot.document_of(live), document):
            context |= showing.preview_context(request, document, titles.ROLLBACK.format(number=number))
    elif earlier := Version.objects.filter(number__lt=number).first():
        changes = diff(snapshot.document_of(earlier), document) + environment_diff(
            earlier.environment, shown.environment
        )
    else:
        changes = diff(draft.checked(Document(format=1)), document)
    context |= {"version": shown, "live": live, "rollback": rollback, **showing.diff_context(changes)}
    return render_page(
        request, "workbench/changes/version.html", gettext("Policy version {number}").format(number=number), **context
    )


@page(VIEW)
@require_safe
def export(request: HttpRequest, number: int) -> HttpResponseBase:
    return showing.download(snapshot.document_of(_version(number)), f"policy-{number}")


@page(VIEW, PUBLISH)
@require_POST
def roll_back(request: HttpRequest, number: int) -> HttpResponseBase:
    seen = request.POST.get("live", "")
    if "seen" not in request.POST and showing.loss_context(snapshot.document_of(_version(number))):
        return redirect(reverse("workbench:version", args=[number]) + "?rollback")
    with showing.refusals_shown(request), transaction.atomic():
        if_version = int(seen) if seen.isdecimal() and len(seen) < 11 else 0
        author, if_draft = request.user.get_username(), request.POST.get("seen")
        edit = publish.roll_back(number, author, if_version=if_version, if_draft=if_draft)
        return showing.after_edit(request, edit, gettext("Rolled back to version {number}").format(number=number))
    return redirect("workbench:history")


def _version(number: int) -> Version:
    try:
        return publish.version(number)
    except NotFound as error:
        raise Http404(error.translated(gettext)) from None
