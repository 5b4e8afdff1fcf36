"""The list of rollouts, and the page of one."""

from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from django.utils.translation import gettext

from routingplane.core.errors import Refusal
from routingplane.core.language import translated
from routingplane.core.pages import page, render_page
from rules import snapshot
from rules.engine.document import Target
from rules.review.describe import target_in_words
from trials.models import Rollout
from trials.rollouts import evidence, lifecycle, statistics, wording
from trials.rollouts.statistics import ARMS, Estimate, Evidence, Point

_PER_PAGE = 50
_TONES = {"running": "info", "pending": "warn", "promoted": "good", "rolled_back": "bad"}
_ACTIONS = {"stop": lifecycle.stop, "promote": lifecycle.promote}


class Figure(NamedTuple):
    mean: str
    low: str
    high: str
    calls: int


def _summary(rollout: Rollout, seen: Evidence, now: datetime) -> dict[str, Any]:
    live = snapshot.live.get()
    rule, item = live.rules.get(rollout.rule), live.items.get(rollout.virtual_model)
    names = {each.id: each.name for each in live.document.items}
    return {
        "rollout": rollout,
        "name": rule.rule.name if rule else item.item.name if item else rollout.subject,
        "tone": _TONES.get(rollout.status, ""),
        "percent": f"{rollout.percent:g}",
        "why": translated(wording.why(rollout, seen, now), gettext),
        "candidate": target_in_words(rollout.plan.target, names),
        "control": rollout.control and target_in_words(msgspec.convert(rollout.control, Target), names),
    }


@page("trials.view_rollout")
def rollouts(request: HttpRequest) -> HttpResponse:
    shown = Paginator(Rollout.objects.defer("points").order_by("-id"), _PER_PAGE).get_page(request.GET.get("page"))
    rows = [_summary(each, evidence.of(each), timezone.now()) for each in shown]
    return render_page(request, "trials/list.html", gettext("Rollouts"), rows=rows, shown=shown)


@page("trials.view_rollout", "trials.change_rollout")
def rollout(request: HttpRequest, id: str) -> HttpResponse:
    found, now = get_object_or_404(Rollout, id=id), timezone.now()
    if request.method == "POST":
        try:
            if action := _ACTIONS.get(request.POST.get("action", "")):
                action(found.id, request.user.get_username())
        except Refusal as refusal:
            messages.error(request, refusal.translated(gettext))
        return redirect("workbench:rollout", found.id)
    seen, events, points = evidence.of(found), wording.events_of(found), evidence.points_of(found)
    summary = _summary(found, seen, now)
    measures = [_measure(found, seen, name, points, events) for name in statistics.MEASURES]
    return render_page(
        request,
        "trials/rollout.html",
        gettext("Rollout of %(name)s") % {"name": summary["name"]},
        **summary,
        arms=seen.arms,
        steps=[(f"{each:g}", any(event.percent == each for event in events)) for each in found.plan.steps],
        progress=_progress(found, seen, now) if found.status == Rollout.Status.RUNNING else None,
        measures=[each for each in measures if each["tolerated"] or each["figures"]],
        events=[(each, translated(wording.happened(found, each), gettext)) for each in reversed(events)],
    )


def _progress(rollout: Rollout, seen: Evidence, now: datetime) -> dict[str, Any]:
    plan, (calls, seconds) = rollout.plan, wording.still_needed(rollout, seen, now)
    return {
        "calls": seen.candidate_calls(rollout.percent),
        "calls_done": round(100 - 100 * calls / (plan.min_calls or 1)),
        "time_left": seconds and translated(wording.duration(seconds), gettext),
        "time_done": round(100 - 100 * seconds / (plan.step_seconds or 1)),
    }


def _figure(measure: str, estimate: Estimate | None) -> Figure | None:
    if not estimate:
        return None
    mean, low, high = (wording.amount(measure, each) for each in (estimate.mean, estimate.low, estimate.high))
    return Figure(mean, low, high, estimate.calls)


def _measure(
    rollout: Rollout, seen: Evidence, name: str, points: list[Point], events: list[wording.Event]
) -> dict[str, Any]:
    guards, estimates = rollout.plan.guards.given(), statistics.estimates(seen, name)
    labels = {"control": gettext("Control"), "candidate": gettext("Candidate")}
    lines = {
        arm: [
            (each.at * 1000, *msgspec.structs.astuple(at)) for each in points if (at := each.estimates[name].get(arm))
        ]
        for arm in ARMS
    }
    steps = [(each.at.timestamp() * 1000, f"{each.percent:g}%") for each in events if each.kind == "stepped"]
    return {
        "name": name,
        "title": translated(wording.MEASURE_NAMES[name], gettext),
        "tolerated": name in guards and translated(wording.tolerance(name, guards[name]), gettext),
        "compared": bool(statistics.compare(seen, name)),
        "broken": any(each.guard == name for each in events),
        "figures": estimates and [(arm, labels[arm], _figure(name, estimates.get(arm))) for arm in ARMS],
        "chart": any(len(line) > 1 for line in lines.values())
        and {"measure": name, "lines": lines, "labels": labels, "steps": steps},
    }
