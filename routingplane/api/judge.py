"""A project's judge: its settings, what it has found, and training on its examples."""

from datetime import UTC, datetime
from statistics import fmean
from typing import Literal

import msgspec
from django.http import HttpResponse
from rest_framework.request import Request

from routingplane.api.base import answer, body_of
from routingplane.api.projects import OnProjects
from routingplane.api.schema import documented
from routingplane.core.errors import Forbidden, NotFound
from routingplane.pipeline.judging import report, settings
from routingplane.pipeline.judging.settings import JudgeTerms, Pair
from rules.engine.money import spell
from rules.engine.vocabulary import Id
from trials.judge import counts, examples, models, training

_TAG = "judge"
_TRAININGS = 10


class JudgeScores(msgspec.Struct):
    """A model's scores for the answers of one item."""

    item: str
    answers: int
    mean: float


class LiveTraining(msgspec.Struct):
    """`offer.target` is ready for `POST /v1/rollouts`, with this `rule` or `virtual_model`."""

    id: int
    status: Literal["waiting", "training", "trained", "failed"]
    rule: str | None
    virtual_model: str | None
    error: str | None
    router: str | None = None
    apgr: float | None = None
    better_than_chance: bool | None = None
    offer: training.Offer | None = None


class Judge(msgspec.Struct):
    """Counts and scores are of the last 14 days. The cap is null if its budget was deleted, which stops the judge."""

    project: str
    model: str
    percent: float
    rubric: str
    learning: Pair | None
    cap_usd: str | None
    period: str | None
    spent_usd: str | None
    scoring: report.Outcomes
    comparing: report.Outcomes
    scores: list[JudgeScores]
    agreement: report.Agreement | None
    sources: list[examples.Source]
    trainings: list[LiveTraining]


class JudgeDeleted(msgspec.Struct):
    project: str
    deleted: Literal[True]


class ExamplesDeleted(msgspec.Struct):
    project: str
    deleted: int


class TrainingSource(msgspec.Struct, forbid_unknown_fields=True):
    """With neither field, the source that has the most examples."""

    rule: Id | None = None
    virtual_model: Id | None = None

    def __post_init__(self) -> None:
        if self.rule and self.virtual_model:
            raise ValueError("`virtual_model` cannot go with `rule`")


def _training(live: models.LiveTraining) -> LiveTraining:
    row = live.training
    shown = LiveTraining(row.pk, "waiting", live.rule or None, live.virtual_model or None, row.error or None)
    if row.router:
        found = row.router.findings
        shown.status, shown.router, shown.better_than_chance = "trained", str(row.router), found.better_than_chance
        shown.apgr = found.apgr.value if found.apgr else None
        shown.offer = training.offer(live, training.suggested_percent(live))
    elif row.error or row.starts:
        shown.status = "failed" if row.error else "training"
    return shown


def _shown(row: models.Judge) -> Judge:
    now, project = datetime.now(UTC), row.project
    cap, spend = settings.cap_of(project), report.spend(project, now)
    by_item, agreement = report.scores(project, now)
    return Judge(
        project,
        row.model,
        row.percent,
        row.rubric,
        Pair(row.weak, row.strong) if row.weak else None,
        spell(cap.cap) if cap else None,
        cap.period if cap else None,
        spell(spend.spent) if spend else None,
        report.outcomes(project, counts.SCORE, now),
        report.outcomes(project, counts.EXAMPLE, now),
        [JudgeScores(item, len(scores), round(fmean(scores), 4)) for item, scores in by_item.items()],
        agreement,
        examples.sources(row),
        [_training(each) for each in training.recent(project, _TRAININGS)],
    )


class OnJudge(OnProjects):
    def judge(self, project_id: str) -> models.Judge:
        if not (found := models.Judge.objects.filter(project=self.project(project_id).id).first()):
            raise NotFound(f'Project "{project_id}" has no judge.', "id")
        return found


class ProjectJudge(OnJudge):
    @documented("Read a project's judge", _TAG, {200: Judge}, errors=[404])
    def get(self, request: Request, id: str) -> HttpResponse:
        self.project(id)
        self.caller.require("analyst")
        if self.caller.user_id:
            raise Forbidden("The judge's figures cover every user, so they need a key that is not bound to one.")
        return answer(_shown(self.judge(id)))

    @documented("Turn on or change a project's judge", _TAG, {200: Judge}, body=JudgeTerms, errors=[404, 409])
    def put(self, request: Request, id: str) -> HttpResponse:
        return answer(_shown(settings.save(self.project(id), body_of(request, JudgeTerms), self.caller.author)))

    @documented("Turn off a project's judge", _TAG, {200: JudgeDeleted}, errors=[404])
    def delete(self, request: Request, id: str) -> HttpResponse:
        settings.delete(self.judge(id).project, self.caller.author)
        return answer(JudgeDeleted(id, True))


class Train(OnJudge):
    @documented(
        "Train a router on a judge's examples", _TAG, {202: LiveTraining}, body=TrainingSource, errors=[404, 409]
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        judge, asked = self.judge(id), body_of(request, TrainingSource)
        source = asked if asked.rule or asked.virtual_model else next(iter(examples.sources(judge)), asked)
        return answer(_training(training.start(judge, self.caller.author, source.rule, source.virtual_model)), 202)


class Examples(OnJudge):
    @documented("Delete a judge's examples", _TAG, {200: ExamplesDeleted}, errors=[404])
    def delete(self, request: Request, id: str) -> HttpResponse:
        return answer(ExamplesDeleted(id, examples.forget(self.judge(id).project)))
