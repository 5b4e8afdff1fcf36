"""Projects and their budgets."""

from datetime import UTC, datetime
from typing import ClassVar, Literal

import msgspec
from django.http import HttpResponse
from rest_framework.request import Request

from billing import balances, models, projects
from billing.projects import BudgetTerms, ProjectTerms
from routingplane.api.base import Stored, answer, body_of, query_of
from routingplane.api.pagination import Listing, Page, PageQuery
from routingplane.api.schema import documented
from routingplane.core.errors import NotFound
from rules.engine.money import spell
from rules.engine.vocabulary import Id

_TAG = "projects"


class Project(msgspec.Struct):
    """`webhook_secret` signs the webhook's events. Only an operator key is shown it, or the webhook's address."""

    id: str
    name: str
    required_tags: list[str]
    webhook_url: str | None
    on_expiry: str
    reveal_model: bool
    webhook_secret: str | None


class Budget(msgspec.Struct):
    """With no `user_id`, a per-user budget shows the sums of all its users."""

    project: str
    name: str
    cap_usd: str
    period: str
    timezone: str
    per_user: bool
    user_id: str | None
    spent_usd: str
    held_usd: str
    resets_at: datetime | None


class Deleted(msgspec.Struct):
    name: str
    deleted: Literal[True]


class BudgetQuery(msgspec.Struct, forbid_unknown_fields=True):
    user_id: Id | None = None


class BudgetsQuery(PageQuery):
    user_id: Id | None = None


class _OnProjects(Stored):
    readers: ClassVar[tuple[str, ...]] = ("service", "analyst")

    def project(self, project_id: str) -> models.Project:
        found = models.Project.objects.filter(id=project_id).first()
        if not found or not self.caller.sees(project_id):
            raise NotFound(f'No project has the id "{project_id}".', "id")
        return found

    def budget(self, project_id: str, name: str) -> models.Budget:
        if not (found := self.project(project_id).budgets.filter(name=name).first()):
            raise NotFound(f'Project "{project_id}" has no budget called "{name}".', "name")
        return found

    def shown(self, row: models.Project) -> Project:
        url = row.webhook_url if self.caller.role == "operator" else ""
        secret = row.webhook_secret if url else None
        return Project(
            row.id, row.name or row.id, row.required_tags, url or None, row.on_expiry, row.reveal_model, secret
        )


def _budget(row: models.Budget, user_id: str | None) -> Budget:
    found = balances.standing(projects.Limit(row), user_id, datetime.now(UTC))
    return Budget(
        row.project_id,
        row.name,
        spell(row.cap),
        row.period,
        row.timezone,
        row.per_user,
        user_id if row.per_user else None,
        spell(found.spent),
        spell(found.held),
        found.span.resets_at,
    )


class Projects(_OnProjects, Listing):
    readers = ("analyst",)

    @documented("List projects", _TAG, {200: Page[Project]}, query=PageQuery)
    def get(self, request: Request) -> HttpResponse:
        rows = models.Project.objects.filter(**({"id": self.caller.project} if self.caller.project else {}))
        return self.paged(rows, self.shown)


class OneProject(_OnProjects):
    @documented("Read a project", _TAG, {200: Project}, errors=[404])
    def get(self, request: Request, id: str) -> HttpResponse:
        # Found first: to a bound key of any role, another's project does not exist.
        found = self.project(id)
        self.caller.require("analyst")
        return answer(self.shown(found))

    @documented("Create or replace a project", _TAG, {200: Project}, body=ProjectTerms, errors=[404])
    def put(self, request: Request, id: str) -> HttpResponse:
        return answer(self.shown(projects.save_project(id, body_of(request, ProjectTerms))))


class Budgets(_OnProjects, Listing):
    query, ordering = BudgetsQuery, "name"

    @documented("List a project's budgets", _TAG, {200: Page[Budget]}, query=BudgetsQuery, errors=[404])
    def get(self, request: Request, id: str) -> HttpResponse:
        query = query_of(request, BudgetsQuery)
        return self.paged(self.project(id).budgets.all(), lambda row: _budget(row, query.user_id))


class OneBudget(_OnProjects):
    @documented("Read a budget", _TAG, {200: Budget}, query=BudgetQuery, errors=[404])
    def get(self, request: Request, id: str, name: str) -> HttpResponse:
        return answer(_budget(self.budget(id, name), query_of(request, BudgetQuery).user_id))

    @documented("Create or replace a budget", _TAG, {200: Budget}, body=BudgetTerms, errors=[404])
    def put(self, request: Request, id: str, name: str) -> HttpResponse:
        return answer(_budget(projects.save_budget(id, name, body_of(request, BudgetTerms), self.caller.author), None))

    @documented("Delete a budget", _TAG, {200: Deleted}, errors=[404])
    def delete(self, request: Request, id: str, name: str) -> HttpResponse:
        projects.delete_budget(self.budget(id, name), self.caller.author)
        return answer(Deleted(name, True))
