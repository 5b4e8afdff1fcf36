from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.errors import Invalid
from routingplane.core.pages import page, render_page
from routingplane.workbench.models import Replay
from routingplane.workbench.replay import runs, titles
from rules import snapshot, workflow
from rules.admin.previewing import document_with

SHOWN = 50


class ScopeForm(forms.Form):
    days = forms.TypedChoiceField(
        label=_("Period"),
        coerce=int,
        choices=[(1, _("1 day")), (7, _("7 days")), (30, _("30 days")), (90, _("90 days"))],
    )
    limit = forms.TypedChoiceField(
        label=_("Most requests"), coerce=int, choices=[(10**power, f"{10**power:,}") for power in (3, 4, 5, 6)]
    )


@page("rules.view_rule", "rules.change_rule")
def preview_rule(request: HttpRequest) -> HttpResponse:
    """The rule form posts itself here, unsaved."""
    if request.method != "POST":
        return redirect("admin:rules_rule_changelist")
    try:
        document = document_with(request.POST)
    except Invalid as error:
        return render_page(
            request,
            "workbench/replay/refused.html",
            gettext("Nothing to preview yet"),
            reason=error.translated(gettext),
        )
    name = request.POST.get("name") or request.POST.get("id")
    title = titles.RULE.format(name=name) if name else titles.NAMELESS_RULE
    if workflow.state().editors:
        title = titles.WITH_DRAFT.format(title=title)
    return redirect(runs.start(document, request.user.get_username(), title))


@page("workbench.view_replay", "workbench.add_replay")
def replay(request: HttpRequest, number: int) -> HttpResponse:
    found = get_object_or_404(Replay.objects.defer("document"), id=number)
    form = ScopeForm(request.POST or None, initial={"days": found.days, "limit": found.limit})
    if form.is_valid():
        document = runs.document_of(found)
        return redirect(
            runs.start(document, request.user.get_username(), found.title, afresh=True, **form.cleaned_data)
        )
    impact = runs.impact_of(found)
    context = {
        "run": found,
        "impact": impact,
        "silent": runs.is_silent(found),
        "live": snapshot.live.get().version,
        "moves": impact.moves[:SHOWN] if impact else [],
        "more_moves": len(impact.moves[SHOWN:]) if impact else 0,
    }
    if "HX-Request" in request.headers:
        return render(request, "workbench/replay/result.html", context | {"embedded": "embedded" in request.GET})
    return render_page(request, "workbench/replay/page.html", titles.translated(found.title), form=form, **context)
