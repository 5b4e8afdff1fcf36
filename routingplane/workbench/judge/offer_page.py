"""A training on live traffic: its progress, and then its router, offered as a rollout."""

from typing import NamedTuple

import msgspec
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils.translation import gettext

from routingplane.core.pages import page, render_page
from rules.learning.models import Training
from trials.judge import training
from trials.judge.models import LiveTraining


class Option(NamedTuple):
    """The changes are against the answers that callers got."""

    percent: int
    cost_change: str
    score_change: str
    link: str


def _option(live: LiveTraining, percent: int) -> Option:
    offered = training.offer(live, percent)
    cost_change = "–" if offered.saving is None else f"{-offered.saving:+z.0%}"
    score_change = f"{-offered.score_loss:+z.3f}"
    # The note is stored with the rollout, so it stays in English.
    note = f"Trained on live traffic. Expected change in score: {score_change}"
    query = {
        "rule": live.rule,
        "virtual_model": live.virtual_model,
        "target": msgspec.json.encode(offered.target).decode(),
        "note": note if offered.saving is None else f"{note}, and in cost: {cost_change}",
    }
    link = reverse("workbench:start_rollout", query={name: each for name, each in query.items() if each})
    return Option(percent, cost_change, score_change, link)


@page("learning.view_router")
def offer(request: HttpRequest, id: int) -> HttpResponse:
    rows = LiveTraining.objects.select_related("training__router")
    # Django turns a number that no id can be into a 404 only where it is compared with an integer field itself.
    training_id = get_object_or_404(Training.objects.only("id"), pk=id).pk
    live = get_object_or_404(rows.defer("training__examples", "training__router__artifact"), pk=training_id)
    if not (router := live.training.router):
        title = gettext("Training of %(name)s") % {"name": live.training.name}
        return render_page(request, "routers/training.html", title, training=live.training, project=live.project)
    suggested = training.suggested_percent(live)
    options = {percent: _option(live, percent) for percent in sorted({suggested, *range(0, 101, 10)})}
    return render_page(
        request,
        "judge/offer.html",
        gettext("Roll out the router %(router)s") % {"router": router},
        live=live,
        router=router,
        report=router.findings,
        suggested=options[suggested],
        options=options.values(),
    )
