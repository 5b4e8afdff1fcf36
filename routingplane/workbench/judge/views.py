"""The judge's pages: the list of projects that have one, one project's report, and its settings."""

from datetime import UTC, datetime
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext, ngettext
from django.views.decorators.http import require_POST

from billing.models import Project
from routingplane.core.errors import Refusal
from routingplane.core.pages import page, render_page
from routingplane.pipeline.judging import report, settings
from routingplane.workbench.dashboard import intervals
from routingplane.workbench.judge.forms import PERIODS, JudgeForm
from rules.learning.examples import MIN_EXAMPLES
from trials.judge import counts, examples, training
from trials.judge.models import Judge

VIEW, CHANGE, TRAIN = "billing.view_project", "billing.change_project", "learning.add_router"
# With fewer answers that have both scores, agreement says little.
ENOUGH = 30
_TRAININGS = 5


@page(VIEW)
def judges(request: HttpRequest) -> HttpResponse:
    chosen = request.GET.get("project", "")
    if "\0" not in chosen and Project.objects.filter(id=chosen).exists():
        return redirect("judge:settings", chosen)
    now, rows = datetime.now(UTC), Judge.objects.order_by("project")
    return render_page(
        request,
        "judge/list.html",
        gettext("Judges"),
        judges=[_summary(each, now) for each in rows],
        others=Project.objects.exclude(id__in=rows.values("project")).values_list("id", flat=True),
        days=report.DAYS,
    )


def _summary(row: Judge, now: datetime) -> dict[str, Any]:
    scoring, cap = report.outcomes(row.project, counts.SCORE, now), settings.cap_of(row.project)
    return {
        "judge": row,
        "scoring": scoring,
        "skipped": sum(scoring.skipped.values()),
        "cap": cap,
        "period": cap and PERIODS[cap.period],
        "spend": report.spend(row.project, now),
    }


@page(VIEW)
def judge(request: HttpRequest, id: str) -> HttpResponse:
    project, now = get_object_or_404(Project, id=id), datetime.now(UTC)
    if not (row := Judge.objects.filter(project=id).first()):
        return redirect("judge:settings", id)
    by_item, agreement = report.scores(id, now)
    summary, comparing = _summary(row, now), report.outcomes(id, counts.EXAMPLE, now)
    return render_page(
        request,
        "judge/judge.html",
        gettext("Judge of %(project)s") % {"project": project},
        **summary,
        scores=[
            (item, len(each), intervals.mean(len(each), sum(each), sum(score**2 for score in each), 1))
            for item, each in by_item.items()
        ],
        agreement=agreement,
        skips=_worded(summary["scoring"]),
        comparison_skips=_worded(comparing),
        sources=examples.sources(row),
        has_examples=examples.kept(id).exists(),
        trainings=training.recent(id, _TRAININGS),
        days=report.DAYS,
        most=report.MOST_SCORES,
        enough=ENOUGH,
        least=MIN_EXAMPLES,
    )


def _worded(outcomes: report.Outcomes) -> list[tuple[Any, int]]:
    return [(counts.SKIPS.get(reason, reason), number) for reason, number in outcomes.skipped.items()]


@page(VIEW, CHANGE)
def edit(request: HttpRequest, id: str) -> HttpResponse:
    project = get_object_or_404(Project, id=id)
    form = JudgeForm(request.POST if request.method == "POST" else None, project)
    if form.is_valid() and form.save(request.user.get_username()):
        messages.success(request, gettext("The judge's settings were saved."))
        return redirect("judge:project", id)
    title, row = (
        gettext("Settings of the judge of %(project)s") % {"project": project},
        Judge.objects.filter(project=id),
    )
    return render_page(request, "judge/settings.html", title, form=form, judge=row.first())


@page(VIEW, CHANGE)
@require_POST
def turn_off(request: HttpRequest, id: str) -> HttpResponse:
    settings.delete(get_object_or_404(Judge, project=id).project, request.user.get_username())
    messages.success(request, gettext("The judge was turned off, and its examples were deleted."))
    return redirect("judge:judges")


@page(VIEW, CHANGE)
@require_POST
def delete_examples(request: HttpRequest, id: str) -> HttpResponse:
    count = examples.forget(get_object_or_404(Judge, project=id).project)
    said = ngettext("%(count)d example was deleted.", "%(count)d examples were deleted.", count)
    messages.success(request, said % {"count": count})
    return redirect("judge:project", id)


@page(VIEW, TRAIN)
@require_POST
def train(request: HttpRequest, id: str) -> HttpResponse:
    row, asked = get_object_or_404(Judge, project=id), request.POST
    try:
        live = training.start(row, request.user.get_username(), asked.get("rule"), asked.get("virtual_model"))
    except Refusal as refusal:
        messages.error(request, refusal.translated(gettext))
        return redirect("judge:project", id)
    return redirect("judge:offer", live.pk)
