"""What the pages about changes have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from django.contrib import messages
from django.contrib.admin.models import CHANGE, LogEntry
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.utils.translation import gettext, gettext_noop

from routingplane.core.errors import Invalid, Refusal
from routingplane.workbench.replay import runs
from rules import draft, publish, snapshot, workflow
from rules.admin.policy import warn_of_stops
from rules.engine.document import Document
from rules.engine.reasons import Reason
from rules.files.policy_file import write_policy
from rules.findings import findings_of
from rules.publish import Edit
from rules.review.diff import Change, diff, diff_text

VIEW = "rules.view_version"
PUBLISH = "rules.publish_draft"
LAID_OUT = 200


def diff_context(changes: list[Change]) -> dict[str, Any]:
    """A page of ten thousand tables would not open, so the rest of a long diff is plain text."""
    rest = changes[LAID_OUT:]
    return {"changes": changes[:LAID_OUT], "rest_count": len(rest), "rest": diff_text(rest) if rest else ""}


def preview_context(request: HttpRequest, document: Document, title: str) -> dict[str, Any]:
    return {"findings": findings_of(document), "impact_url": runs.start(document, request.user.get_username(), title)}


def loss_context(document: Document) -> dict[str, Any]:
    """The changes of a waiting draft that putting `document` in its place would lose. Empty if there are none."""
    if not (review := workflow.state()).enabled:
        return {}
    try:
        waiting = draft.read()
    except Invalid:
        return {}
    replaced = {(each.section, each.id) for each in diff(waiting, document)}
    lost = [
        each for each in diff(snapshot.document_of(publish.newest()), waiting) if (each.section, each.id) in replaced
    ]
    if not lost:
        return {}
    seen = publish.digest(waiting, review.environment)
    return {"lost": lost[:LAID_OUT], "more_lost": len(lost[LAID_OUT:]), "lost_editors": review.editors, "seen": seen}


def log(request: HttpRequest, sentence: str, **values: Any) -> None:
    """Some steps leave no version behind, so the admin's log keeps them. The sentence is translated when shown."""
    assert request.user.pk
    message = msgspec.json.encode(Reason(sentence, values)).decode()
    LogEntry.objects.log_actions(request.user.pk, [workflow.state()], CHANGE, message)


def review_log() -> list[tuple[LogEntry, str]]:
    entries = LogEntry.objects.filter(content_type__app_label="rules", content_type__model="review")
    return [(entry, _logged(entry.change_message)) for entry in entries.select_related("user")[:10]]


def _logged(message: str) -> str:
    """Earlier releases logged a plain sentence."""
    return msgspec.json.decode(message, type=Reason).translated(gettext) if message.startswith("{") else message


@contextmanager
def refusals_shown(request: HttpRequest) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        messages.error(request, refusal.translated(gettext))


def after_edit(request: HttpRequest, edit: Edit, what: str) -> HttpResponseBase:
    warn_of_stops(request, edit)
    if edit.replaced:
        editors = ", ".join(edit.replaced)
        log(request, gettext_noop("replaced a draft by {editors}: {note}"), editors=editors, note=edit.note)
        messages.warning(request, gettext("The draft by {editors} was replaced.").format(editors=editors))
    if edit.drafted:
        messages.info(
            request, gettext("{what}, in the draft. It is not live until the draft is published.").format(what=what)
        )
        return redirect("workbench:draft")
    if edit.published:
        messages.success(request, gettext("{what}. Version {version} is live.").format(what=what, version=edit.version))
    elif edit.replaced:
        messages.info(
            request,
            gettext("No draft is waiting now, and version {version} is still live.").format(version=edit.version),
        )
    else:
        messages.info(
            request, gettext("Nothing changed: version {version} is the same policy.").format(version=edit.version)
        )
    return redirect("workbench:history")


def download(document: Document, name: str) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{name}.yaml"'}
    return HttpResponse(write_policy(document), "application/yaml; charset=utf-8", headers=headers)
