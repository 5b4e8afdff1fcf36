"""Rollouts: a new target is tried on a growing share of users, and is promoted or rolled back by itself."""

from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from django.http import HttpResponse
from rest_framework.request import Request

from routingplane.api.base import Stored, answer, body_of, query_of
from routingplane.api.decisions import Nothing
from routingplane.api.pagination import Listing, Page, PageQuery
from routingplane.api.schema import documented
from routingplane.core.errors import Forbidden
from rules.engine.parts.rollout import Guards, Plan
from rules.engine.parts.routing import Target
from rules.engine.vocabulary import Id
from trials import models
from trials.rollouts import evidence, lifecycle, statistics, wording

_TAG = "rollouts"
RolloutStatus = Literal["pending", "running", "promoted", "rolled_back", "stopped"]


class Interval(msgspec.Struct):
    """A mean in which no user has much weight, its 95% interval, and the number of calls behind it."""

    mean: float
    low: float
    high: float
    calls: int


class ArmFigures(msgspec.Struct):
    """`calls` are those that have settled. `uncompared` are those of them for which the new target had no fit.

    `latency` is in milliseconds, and `cost` in USD for each call.
    """

    calls: int
    errors: int
    users: int
    uncompared: int
    error_rate: Interval | None = None
    score: Interval | None = None
    latency: Interval | None = None
    cost: Interval | None = None


class Arms(msgspec.Struct):
    control: ArmFigures
    candidate: ArmFigures


class RolloutEvent(msgspec.Struct):
    at: datetime
    policy_version: int | None
    why: str


class RolloutState(msgspec.Struct):
    """`percent` is the share that the new target serves now. It is `pending` while it waits in a draft for review."""

    id: str
    status: RolloutStatus
    percent: float
    why: str
    arms: Arms
    rule: str | None
    virtual_model: str | None
    target: Target
    steps: list[float]
    step_seconds: int
    min_calls: int
    guards: Guards
    author: str
    created_at: datetime
    step_started_at: datetime | None
    ended_at: datetime | None
    events: list[RolloutEvent]


class RolloutQuery(PageQuery):
    status: RolloutStatus | None = None
    rule: Id | None = None
    virtual_model: Id | None = None


def _state(rollout: models.Rollout) -> RolloutState:
    seen, plan = evidence.of(rollout), rollout.plan
    arms = {arm: ArmFigures(**msgspec.structs.asdict(counts)) for arm, counts in seen.arms.items()}
    for measure in statistics.MEASURES:
        for arm, estimate in statistics.estimates(seen, measure).items():
            setattr(arms[arm], measure, Interval(*msgspec.structs.astuple(estimate)))
    return RolloutState(
        rollout.id,
        str(rollout.status),  # type: ignore[arg-type]
        int(rollout.percent) if float(rollout.percent).is_integer() else rollout.percent,
        str(wording.why(rollout, seen, datetime.now(UTC))),
        Arms(**arms),
        plan.rule,
        plan.virtual_model,
        plan.target,
        plan.steps,
        plan.step_seconds,
        plan.min_calls,
        plan.guards,
        rollout.author,
        rollout.created_at,
        rollout.step_started_at,
        rollout.ended_at,
        [RolloutEvent(e.at, e.version, str(wording.happened(rollout, e))) for e in wording.events_of(rollout)],
    )


class _OnRollouts(Stored):
    readers = ("analyst",)

    def initial(self, request: Request, *args: Any, **ids: str) -> None:
        super().initial(request, *args, **ids)
        if self.caller.is_bound:
            raise Forbidden("A rollout spans projects and users, so a key that is bound to one cannot see it.")


class Rollouts(_OnRollouts, Listing):
    query, ordering = RolloutQuery, "-id"

    @documented("List rollouts, newest first", _TAG, {200: Page[RolloutState]}, query=RolloutQuery)
    def get(self, request: Request) -> HttpResponse:
        query = query_of(request, RolloutQuery)
        wanted = {name: value for name in ("status", "rule", "virtual_model") if (value := getattr(query, name))}
        return self.paged(models.Rollout.objects.filter(**wanted).defer("points"), _state)

    @documented("Start a rollout", _TAG, {201: RolloutState, 202: RolloutState}, body=Plan, errors=[409])
    def post(self, request: Request) -> HttpResponse:
        state = _state(lifecycle.start(body_of(request, Plan), self.caller.author))
        return answer(state, 202 if state.status == "pending" else 201)


class OneRollout(_OnRollouts):
    @documented("Read a rollout", _TAG, {200: RolloutState}, errors=[404])
    def get(self, request: Request, id: str) -> HttpResponse:
        return answer(_state(lifecycle.find(id)))


class Stop(_OnRollouts):
    @documented("Stop a rollout, and keep the old target", _TAG, {200: RolloutState}, errors=[404, 409])
    def post(self, request: Request, id: str) -> HttpResponse:
        body_of(request, Nothing)
        return answer(_state(lifecycle.stop(id, self.caller.author)))


class Promote(_OnRollouts):
    @documented("Promote a rollout's target at once", _TAG, {200: RolloutState}, errors=[404, 409])
    def post(self, request: Request, id: str) -> HttpResponse:
        body_of(request, Nothing)
        return answer(_state(lifecycle.promote(id, self.caller.author)))
