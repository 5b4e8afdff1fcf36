"""Projects and their budgets."""

from datetime import UTC, datetime
from typing import ClassVar, Literal

import msgspec
from django.http import HttpResponse
from rest_framework.request import Request

from billing import balances, models, projects
from billing.projects import BudgetTerms, ProjectTerms
from billing.scopes import Only, Spender
from routingplane.api.base import Stored, answer, body_of, query_of
from routingplane.api.pagination import Listing, Page, PageQuery
from routingplane.api.schema import documented
from routingplane.core.errors import Forbidden, NotFound
from rules.engine.money import spell, spell_known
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
    prepaid: bool
    low_credits: str | None


class Budget(msgspec.Struct):
    """With no `user_id` or `key`, a per-user or per-key budget shows the sums of all its users or keys.

    With one, `cap_usd` is that user's or key's own cap.
    """

    project: str
    name: str
    cap_usd: str
    period: str
    timezone: str
    per_user: bool
    per_key: bool
    only: Only | None
    caps: dict[str, str]
    user_id: str | None
    key: str | None
    spent_usd: str
    held_usd: str
    resets_at: datetime | None


class Deleted(msgspec.Struct):
    name: str
    deleted: Literal[True]


class BudgetQuery(msgspec.Struct, forbid_unknown_fields=True):
    user_id: Id | None = None
    key: Id | None = None


class BudgetsQuery(PageQuery):
    user_id: Id | None = None
    key: Id | None = None


class OnProjects(Stored):
    readers: ClassVar[tuple[str, ...]] = ("service", "analyst")

    def project(self, project_id: str) -> models.Project:
        found = models.Project.objects.filter(id=project_id).first()
        if not found or not self.caller.sees(project_id):
            raise NotFound(f'No project has the id "{project_id}".', "id")
        return found

    def budget(self, project_id: str, name: str) -> models.Budget:
        found = self.project(project_id).budgets.filter(name=name).first()
        if not found or not self.may_see(found):
            raise NotFound(f'Project "{project_id}" has no budget called "{name}".', "name")
        return found

    def shown(self, row: models.Project) -> Project:
        url = row.webhook_url if self.caller.role == "operator" else ""
        secret = row.webhook_secret if url else None
        return Project(
            row.id,
            row.name or row.id,
            row.required_tags,
            url or None,
            row.on_expiry,
            row.reveal_model,
            secret,
            row.prepaid,
            spell_known(row.low_credits),
        )

    def may_see(self, row: models.Budget) -> bool:
        """A key that is bound to a user sees only the budgets that can apply to its own calls."""
        caller, only = self.caller, msgspec.convert(row.only or {}, Only)
        if not caller.user_id:
            return True
        # Metadata that the key does not fix is the caller's to choose.
        fixed = (caller.metadata or {}).items()
        parts = [(caller.user_id, only.users), (caller.id, only.keys), *((v, only.metadata.get(n)) for n, v in fixed)]
        return all(value in listed for value, listed in parts if listed)

    def asked_about(self, query: BudgetQuery | BudgetsQuery) -> Spender:
        caller = self.caller
        if not caller.user_id:
            return Spender(query.user_id, query.key)
        if query.key not in (None, caller.id):
            raise Forbidden("This key is bound to a user, so it can read only its own share of a budget.", "key")
        return Spender(caller.own_user(query.user_id), caller.id)

    def shown_budget(self, row: models.Budget, asked: Spender) -> Budget:
        limit = projects.Limit(row)
        found = balances.standing(limit, limit.holder(asked), datetime.now(UTC))
        only, caps = msgspec.convert(row.only, Only | None), limit.caps
        if user_id := self.caller.user_id:
            # It learns of no other user or key.
            caps = {holder: cap for holder, cap in caps.items() if holder == found.holder}
            only = only and Only(only.users and [user_id], only.keys and [self.caller.id], only.metadata)
        return Budget(
            row.project_id,
            row.name,
            spell(found.cap),
            row.period,
            row.timezone,
            row.per_user,
            row.per_key,
            only,
            {holder: spell(cap) for holder, cap in caps.items()},
            asked.user_id if row.per_user else None,
            asked.key_id if row.per_key else None,
            spell(found.spent),
            spell(found.held),
            found.span.resets_at,
        )


class Projects(OnProjects, Listing):
    readers = ("analyst",)

    @documented("List projects", _TAG, {200: Page[Project]}, query=PageQuery)
    def get(self, request: Request) -> HttpResponse:
        rows = models.Project.objects.filter(**({"id": self.caller.project} if self.caller.project else {}))
        return self.paged(rows, self.shown)


class OneProject(OnProjects):
    @documented("Read a project", _TAG, {200: Project}, errors=[404])
    def get(self, request: Request, id: str) -> HttpResponse:
        # Found first: to a bound key of any role, another's project does not exist.
        found = self.project(id)
        self.caller.require("analyst")
        return answer(self.shown(found))

    @documented("Create or replace a project", _TAG, {200: Project}, body=ProjectTerms, errors=[404])
    def put(self, request: Request, id: str) -> HttpResponse:
        return answer(self.shown(projects.save_project(id, body_of(request, ProjectTerms))))


class Budgets(OnProjects, Listing):
    query, ordering = BudgetsQuery, "name"

    @documented("List a project's budgets", _TAG, {200: Page[Budget]}, query=BudgetsQuery, errors=[404])
    def get(self, request: Request, id: str) -> HttpResponse:
        query = query_of(request, BudgetsQuery)
        rows, asked = self.project(id).budgets.all(), self.asked_about(query)
        if self.caller.user_id:
            rows = rows.filter(id__in=[row.pk for row in rows if self.may_see(row)])
        return self.paged(rows, lambda row: self.shown_budget(row, asked))


class OneBudget(OnProjects):
    @documented("Read a budget", _TAG, {200: Budget}, query=BudgetQuery, errors=[404])
    def get(self, request: Request, id: str, name: str) -> HttpResponse:
        return answer(self.shown_budget(self.budget(id, name), self.asked_about(query_of(request, BudgetQuery))))

    @documented("Create or replace a budget", _TAG, {200: Budget}, body=BudgetTerms, errors=[404])
    def put(self, request: Request, id: str, name: str) -> HttpResponse:
        saved = projects.save_budget(id, name, body_of(request, BudgetTerms), self.caller.author)
        return answer(self.shown_budget(saved, Spender()))

    @documented("Delete a budget", _TAG, {200: Deleted}, errors=[404])
    def delete(self, request: Request, id: str, name: str) -> HttpResponse:
        projects.delete_budget(self.budget(id, name), self.caller.author)
        return answer(Deleted(name, True))
