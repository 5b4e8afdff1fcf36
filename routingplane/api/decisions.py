"""Routing, and all that can be done with a decision afterwards."""

from datetime import UTC, datetime
from typing import Annotated

import msgspec
from django.db.models import Q
from django.http import HttpResponse
from msgspec import Meta
from rest_framework.request import Request

from routingplane.access.caller import Caller
from routingplane.api.base import AsyncEndpoint, answer, body_of, check_id, query_of
from routingplane.api.pagination import Listing, Page, PageQuery
from routingplane.api.schema import documented
from routingplane.audit import store
from routingplane.audit.models import Result
from routingplane.audit.record import Record, decode, id_at
from routingplane.core import database, threads
from routingplane.core.errors import Conflict, Invalid, Unavailable
from routingplane.pipeline import answers, escalating, holds, settling
from routingplane.pipeline.answers import Decision, Status
from routingplane.pipeline.routing import RouteRequest, route
from rules import snapshot
from rules.engine.decision import Trace
from rules.engine.vocabulary import Id, Label

_TAG = "decisions"
_DECIDED = {200: Decision, 202: Decision, 422: Decision}
_HTTP = {"paused": 202, "rejected": 422}
_ANNOTATIONS = ("score", "escalated_to", "judge_score", "judged_by")


class Nothing(msgspec.Struct, forbid_unknown_fields=True):
    pass


class Feedback(msgspec.Struct, forbid_unknown_fields=True):
    score: Annotated[float, Meta(ge=0, le=1)]


class DecisionQuery(PageQuery):
    project: Id | None = None
    user_id: Id | None = None
    key: Id | None = None
    rollout: Id | None = None
    status: Status | None = None
    since: Annotated[Label, Meta(description="An instant or a date, inclusive. UTC unless it says.")] | None = None
    until: Annotated[Label, Meta(description="An instant or a date, exclusive. UTC unless it says.")] | None = None


class Route(AsyncEndpoint):
    writers = ("service",)

    @documented("Decide", _TAG, _DECIDED, body=RouteRequest, headers=["Idempotency-Key"], errors=[409])
    async def post(self, request: Request) -> HttpResponse:
        asked, meta = body_of(request, RouteRequest), request.META
        if key := meta.get("HTTP_IDEMPOTENCY_KEY"):
            asked.action_result_id = asked.action_result_id or check_id(key, "Idempotency-Key")
        routed = await route(asked, self.caller, traceparent=meta.get("HTTP_TRACEPARENT"))
        body = answers.decision(routed.record)
        if asked.explain:
            body.trace = await threads.run(_trace, routed.record, self.caller)
        return answer(body, _HTTP.get(body.status, 200))


class Decisions(Listing):
    readers = ("service", "analyst")
    query, ordering = DecisionQuery, "-id"

    @documented("List decisions, newest first", _TAG, {200: Page[Decision]}, query=DecisionQuery)
    def get(self, request: Request) -> HttpResponse:
        query = query_of(request, DecisionQuery)
        wanted = {
            "project": self.caller.own_project(query.project),
            "user_id": self.caller.own_user(query.user_id),
            "key_id": query.key,
            "rollout": query.rollout,
            "status": query.status,
            "id__gte": query.since and id_at(_instant(query.since, "since")),
            "id__lt": query.until and id_at(_instant(query.until, "until")),
        }
        rows = Result.objects.filter(**{name: value for name, value in wanted.items() if value})
        # A partial index is used only where the query repeats its condition.
        rows = rows.filter(*(~Q(**{name: ""}) for name in ("user_id", "key_id", "rollout") if wanted[name]))
        return self.paged(rows.only("record", *_ANNOTATIONS), _listed)


def _instant(text: str, param: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise Invalid(f"`{param}` must be an instant such as 2027-01-31T09:00:00Z.", param) from None


def _listed(row: Result) -> Decision:
    return _annotated(answers.decision(decode(row.record)), row)


def _annotated(body: Decision, row: Result) -> Decision:
    body.score, body.escalated_to = row.score, row.escalated_to or None
    body.judge_score, body.judged_by = row.judge_score, row.judged_by or None
    return body


class _OnDecision(AsyncEndpoint):
    readers = ("service", "analyst")
    writers = ("service",)

    async def find(self, decision_id: str) -> Record:
        record = await store.fetch(decision_id)
        if not (self.caller.sees(record.project) and self.caller.sees_user(record.request.user_id)):
            raise store.missing(decision_id)
        return record

    async def find_to_end(self, decision_id: str) -> Record:
        """A caller may not cancel its own stream, or report it as free, and go on reading.

        A call that was lost is booked at its estimate, and only an operator may replace that.
        """
        record = await self.find(decision_id)
        closed = ("run",) if self.caller.role == "operator" else ("run", "expired")
        if record.by_gateway and record.status in closed:
            raise Conflict("The gateway runs this decision, and settles it itself.", "id", code="invalid_state")
        return record


def _trace(record: Record, caller: Caller) -> Trace:
    """A bound key does not learn of the models that are reserved for other tenants."""
    policy = snapshot.at(record.decided_version or record.policy_version)
    trace = answers.trace(record, policy)
    if caller.is_bound:
        trace.dropped = [each for each in trace.dropped if caller.sees_item(policy.items[each.item].item)]
    return trace


def _in_full(record: Record, caller: Caller) -> Decision:
    body = answers.decision(record)
    body.trace = _trace(record, caller)
    try:
        with database.required():
            row = Result.objects.filter(id=record.id).only(*_ANNOTATIONS).first()
    except Unavailable:
        return body
    return _annotated(body, row or Result(judged_by="", escalated_to=""))


class OneDecision(_OnDecision):
    @documented("Read a decision, with its trace", _TAG, {200: Decision}, errors=[404])
    async def get(self, request: Request, id: str) -> HttpResponse:
        return answer(await threads.run(_in_full, await self.find(id), self.caller))


class _Ending(_OnDecision):
    # A report that was refused would leave a hold to expire, so these do not count towards a key's `rpm`.
    throttle_classes = ()


class Usage(_Ending):
    @documented("Settle a decision", _TAG, {200: answers.Settlement}, body=settling.Report, errors=[404, 409])
    async def post(self, request: Request, id: str) -> HttpResponse:
        report = body_of(request, settling.Report)
        settled = await settling.report(await self.find_to_end(id), report, bound_to=self.caller.project)
        return answer(answers.settlement(settled))


class Cancel(_Ending):
    @documented("Give up a decision, and free its hold", _TAG, {200: Decision}, errors=[404, 409])
    async def post(self, request: Request, id: str) -> HttpResponse:
        body_of(request, Nothing)
        return answer(answers.decision(await holds.cancel(await self.find_to_end(id))))


class Score(_OnDecision):
    @documented("Score a decision's answer", _TAG, {200: Decision}, body=Feedback, errors=[404, 409])
    async def post(self, request: Request, id: str) -> HttpResponse:
        feedback = body_of(request, Feedback)
        record = await self.find(id)
        await threads.run_for(record.project, escalating.score, record, feedback.score)
        body = answers.decision(record)
        body.score = feedback.score
        return answer(body)


class Escalate(_OnDecision):
    @documented("Get a linked decision on a stronger model", _TAG, _DECIDED, errors=[404, 409])
    async def post(self, request: Request, id: str) -> HttpResponse:
        body_of(request, Nothing)
        parent = await self.find(id)
        record = (await threads.run_for(parent.project, escalating.escalate, parent, caller=self.caller)).record
        return answer(answers.decision(record), _HTTP.get(record.status, 200))
