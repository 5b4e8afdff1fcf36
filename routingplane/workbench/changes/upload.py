"""Replace the policy from a file, after seeing what that would change."""

from typing import Any

import msgspec
from django import forms
from django.db import transaction
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.utils.translation import gettext, gettext_noop
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST
from unfold.widgets import UnfoldAdminFileFieldWidget

from routingplane.core.errors import Invalid, Refusal
from routingplane.core.pages import page, render_page
from routingplane.workbench.changes import showing
from rules import draft, publish, snapshot, workflow
from rules.files.faults import faults_in
from rules.files.policy_file import errors_located, read_policy
from rules.files.yaml_reader import MAX_BYTES
from rules.review.diff import diff

# A file replaces every table, so it takes the right to publish, not that to change one of them.
UPLOAD = showing.PUBLISH


class UploadForm(forms.Form):
    file = forms.FileField(
        label=_("Policy file"),
        help_text=_("YAML or JSON. Nothing changes until you have seen the difference and confirmed it."),
        widget=UnfoldAdminFileFieldWidget({"accept": ".yaml,.yml,.json"}),
    )


@page(UPLOAD)
def upload(request: HttpRequest) -> HttpResponseBase:
    form = UploadForm(request.POST, request.FILES) if request.method == "POST" else UploadForm()
    context = {"form": form, "live": publish.newest(), "review": workflow.state()}
    if form.is_valid():
        file = form.cleaned_data["file"]
        data = file.read(MAX_BYTES + 1)
        try:
            context |= _preview(request, data, file.name)
        except Refusal as refusal:
            for fault in faults_in(data, file.name) or [refusal.translated(gettext)]:
                form.add_error(None, fault)
    return render_page(request, "workbench/changes/upload.html", gettext("Upload a policy"), **context)


@page(UPLOAD)
@require_POST
def apply_upload(request: HttpRequest) -> HttpResponseBase:
    given = request.POST
    with showing.refusals_shown(request), transaction.atomic():
        document = read_policy(given.get("document", "").encode(), "upload.json")
        filename, why = given.get("filename", "policy")[:200], given.get("note", "").strip().rstrip(".")
        label = gettext_noop("Uploaded {filename}")
        note = ": ".join(filter(None, [label.format(filename=filename), why]))
        edit = publish.apply(document, request.user.get_username(), note, if_draft=given.get("seen", "unseen"))
        return showing.after_edit(request, edit, gettext(label).format(filename=filename))
    return redirect("workbench:upload")


def _preview(request: HttpRequest, data: bytes, filename: str) -> dict[str, Any]:
    document = read_policy(data, filename)
    with errors_located(data, filename):
        draft.checked(document)
    try:
        current = draft.read()
        seen = publish.digest(current, workflow.state().environment)
    except Invalid:
        current, seen = snapshot.document_of(publish.newest()), ""
    changes = diff(current, document)
    # The checked document rides in the confirming form, so what is applied is what was shown, in any web process.
    return {
        "filename": filename,
        "document": msgspec.json.encode(document).decode(),
        "seen": seen,
        "max_note": publish.MAX_NOTE,
        **showing.loss_context(document),
        **showing.diff_context(changes),
        **(showing.preview_context(request, document, filename) if changes else {}),
    }
