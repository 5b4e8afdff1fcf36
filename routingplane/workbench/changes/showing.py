"""What the pages about changes have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect

from routingplane.core.errors import Refusal
from routingplane.workbench.replay import runs
from rules.engine.document import Document
from rules.files.policy_file import write_policy
from rules.publish import Edit
from rules.review.diff import Change, diff_text
from rules.review.findings import findings_of

VIEW = "rules.view_version"
PUBLISH = "rules.publish_draft"
LAID_OUT = 200


def diff_context(changes: list[Change]) -> dict[str, Any]:
    """A page of ten thousand tables would not open, so the rest of a long diff is plain text."""
    rest = changes[LAID_OUT:]
    return {"changes": changes[:LAID_OUT], "rest_count": len(rest), "rest": diff_text(rest) if rest else ""}


def preview_context(request: HttpRequest, document: Document, title: str) -> dict[str, Any]:
    return {"findings": findings_of(document), "impact_url": runs.start(document, request.user.get_username(), title)}


@contextmanager
def refusals_shown(request: HttpRequest) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        messages.error(request, refusal.message)


def after_edit(request: HttpRequest, edit: Edit) -> HttpResponseBase:
    if edit.drafted:
        messages.info(request, f"{edit.note}, in the draft. It is not live until the draft is published.")
        return redirect("workbench:draft")
    if edit.published:
        messages.success(request, f"{edit.note}. Version {edit.version} is live.")
    else:
        messages.info(request, f"Nothing changed: version {edit.version} is the same policy.")
    return redirect("workbench:history")


def download(document: Document, name: str) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{name}.yaml"'}
    return HttpResponse(write_policy(document), "application/yaml; charset=utf-8", headers=headers)
