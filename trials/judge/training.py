"""Train a router on a judge's examples, and say what a rollout of it is expected to save and to lose."""

import re
from statistics import fmean
from typing import Any

import msgspec
from django.db import transaction
from django.utils.translation import gettext

from routingplane.core import database
from routingplane.core.errors import Conflict, Invalid
from rules.learning.examples import MAX_EXAMPLES, MIN_EXAMPLES, Reduced
from rules.learning.models import MAX_NAME
from rules.learning.tasks import start_reduced
from trials.judge import examples
from trials.judge.models import Judge, LiveTraining

# The share of the gap between the two models' scores that the suggested offer gives up, at most.
TOLERATED = 0.2
# Callers who get the weak model today have no saving to make. They are offered this share of the gap.
LEAST_RECOVERED = 0.5


class Offer(msgspec.Struct):
    """A target for a rollout, beside the answers that callers got. A negative `saving` or `score_loss` is a rise.

    `saving` is a share of the cost, and null where the answers were free.
    """

    strong_share: float
    target: dict[str, Any]
    saving: float | None
    score_loss: float


@transaction.atomic
def start(judge: Judge, author: str, rule: str | None = None, virtual_model: str | None = None) -> LiveTraining:
    """One source at a time, since a router's shares hold only for traffic like its examples."""
    database.lock("live training", judge.project)
    source = {"rule": rule or "", "virtual_model": virtual_model or ""}
    if LiveTraining.objects.filter(project=judge.project, **source, training__examples__isnull=False).exists():
        raise Conflict(gettext("These examples are being trained on already."), code="already_training")
    rows = list(examples.usable(judge).filter(**source).order_by("-created_at")[:MAX_EXAMPLES])
    if len(rows) < MIN_EXAMPLES:
        message = gettext("Training needs at least %(least)d examples, and the judge has collected %(count)d.")
        raise Invalid(message % {"least": MIN_EXAMPLES, "count": len(rows)}, code="too_few_examples")
    reduced = [
        Reduced(bytes(row.terms), row.measures, row.weak_score, row.strong_score, (row.weak_cost, row.strong_cost))
        for row in rows
    ]
    name = re.sub(r"[^\w.]+", "-", f"live {judge.project} {rule or virtual_model or ''}".strip())[:MAX_NAME]
    return LiveTraining.objects.create(
        training=start_reduced(name, reduced, author),
        project=judge.project,
        weak=judge.weak,
        strong=judge.strong,
        served_score=fmean(row.strong_score if row.strong_served else row.weak_score for row in rows),
        served_cost=fmean(row.strong_cost if row.strong_served else row.weak_cost for row in rows),
        **source,
    )


def recent(project: str, most: int) -> list[LiveTraining]:
    """The newest first."""
    rows = LiveTraining.objects.filter(project=project).select_related("training__router").order_by("-pk")
    return list(rows.defer("training__examples", "training__router__artifact")[:most])


def offer(live: LiveTraining, percent: int) -> Offer:
    """With this percentage of the prompts on the strong model. The figures are from cross-validation."""
    router = live.training.router
    assert router
    report = router.findings
    learned = {"router": str(router), "weak": live.weak, "strong": live.strong, "strongShare": percent / 100}
    saving = round(1 - report.costs[percent] / live.served_cost, 4) if report.costs and live.served_cost else None
    return Offer(percent / 100, {"learned": learned}, saving, round(live.served_score - report.curve[percent], 4))


def suggested_percent(live: LiveTraining) -> int:
    """The smallest share that keeps the score near that of the answers served."""
    assert live.training.router
    curve = live.training.router.findings.curve
    gap = max(0.0, curve[-1] - curve[0])
    wanted = max(live.served_score - TOLERATED * gap, curve[0] + LEAST_RECOVERED * gap)
    return next((percent for percent, score in enumerate(curve) if score >= wanted - 1e-9), 100)
