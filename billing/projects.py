"""Projects and their budgets: how they change, and the copy that requests read from memory."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Literal
from zoneinfo import available_timezones

import msgspec
from django.db import transaction
from django.db.models import F
from msgspec import Meta

from billing.models import Budget, CapChange, Project, new_webhook_secret
from billing.periods import Span, span_at
from routingplane.core.caches import CachedRows, touch
from routingplane.core.errors import Invalid, NotFound
from routingplane.core.threads import run_inline
from rules.engine.document import check_address
from rules.engine.money import MAX_AMOUNT, NANO, Amount, to_nanos
from rules.engine.vocabulary import MAX_ID, Id, Label, Text

TOPIC = "projects"
zones = cache(available_timezones)


class ProjectTerms(msgspec.Struct, forbid_unknown_fields=True):
    name: Label | None = None
    required_tags: Annotated[list[Id], Meta(max_length=1000)] = []
    webhook_url: Text | None = None
    on_expiry: Literal["charge", "release"] = "charge"
    reveal_model: bool = False

    def __post_init__(self) -> None:
        if self.webhook_url:
            check_address(self.webhook_url, "webhook_url")


class BudgetTerms(msgspec.Struct, forbid_unknown_fields=True):
    cap_usd: Amount
    period: Literal["total", "day", "week", "month"] = "total"
    timezone: Label = "UTC"
    per_user: bool = False

    def __post_init__(self) -> None:
        to_nanos(self.cap_usd, "cap_usd")
        if self.timezone not in zones():
            raise ValueError("`timezone` must be the name of a time zone, such as America/New_York")


class Limit:
    """A budget as requests see it."""

    def __init__(self, budget: Budget) -> None:
        self.id, self.project, self.name, self.cap = budget.pk, budget.project_id, budget.name, budget.cap
        self.period, self.timezone, self.per_user = budget.period, budget.timezone, budget.per_user
        self._span: Span | None = None

    def span(self, moment: datetime) -> Span:
        span = self._span
        if span is None or not span.starts <= moment < span.ends:
            span = self._span = span_at(moment, self.period, self.timezone)
        return span

    def holder(self, user_id: str | None) -> str:
        return (user_id or "") if self.per_user else ""


class Payer:
    """A project as requests see it."""

    def __init__(self, project: Project, budgets: Iterable[Budget] = ()) -> None:
        self.id, self.required_tags, self.on_expiry = project.id, project.required_tags, project.on_expiry
        self.has_webhook, self.reveal_model = bool(project.webhook_url), project.reveal_model
        self.limits = [Limit(budget) for budget in budgets]
        self.per_user = next((limit for limit in self.limits if limit.per_user), None)


def _load(ids: Collection[str] | None) -> dict[str, Payer]:
    projects, budgets = Project.objects.all(), Budget.objects.all()
    if ids is not None:
        projects, budgets = projects.filter(id__in=ids), budgets.filter(project__in=ids)
    by_project = defaultdict(list)
    for budget in budgets:
        by_project[budget.project_id].append(budget)
    return {each.id: Payer(each, by_project[each.id]) for each in projects}


payers = CachedRows(TOPIC, _load)


def payer(project_id: str) -> Payer | None:
    """`payers.find`, for code that runs in a thread."""
    return run_inline(payers.find(project_id))


@transaction.atomic
def save_project(project_id: str, terms: ProjectTerms) -> Project:
    touch(TOPIC, project_id)
    values = msgspec.structs.asdict(terms) | {"name": terms.name or "", "webhook_url": terms.webhook_url or ""}
    return Project.objects.update_or_create(id=project_id, defaults=values)[0]


def rotate_secret(project_id: str, now: datetime) -> None:
    rotated = {"previous_secret": F("webhook_secret"), "webhook_secret": new_webhook_secret(), "rotated_at": now}
    Project.objects.filter(id=project_id).update(**rotated)


@transaction.atomic
def save_budget(project_id: str, name: str, terms: BudgetTerms, author: str) -> Budget:
    # Touching first also makes changes to budgets take turns, so that the log of caps has no gaps.
    touch(TOPIC, project_id)
    if not Project.objects.filter(id=project_id).exists():
        raise NotFound(f'No project has the id "{project_id}".', "project")
    budget = Budget.objects.filter(project=project_id, name=name).first() or Budget(project_id=project_id, name=name)
    if budget.pk:
        _announce_reached(budget)
    before = (budget.cap if budget.pk else None, terms_in_words(budget))
    budget.cap = to_nanos(terms.cap_usd)
    budget.period, budget.timezone, budget.per_user = terms.period, terms.timezone, terms.per_user
    budget.save()
    if before != (budget.cap, terms_in_words(budget)):
        _log(budget, before[0], budget.cap, author)
    return budget


@transaction.atomic
def raise_cap(budget_id: int, to: int, author: str) -> None:
    """A cap that someone else has raised further meanwhile stays as it is."""
    if to > MAX_AMOUNT * NANO:
        raise Invalid(f"A cap may be at most {MAX_AMOUNT:,} USD.", "cap_usd")
    touch(TOPIC, *Budget.objects.filter(id=budget_id).values_list("project_id", flat=True))
    if budget := Budget.objects.filter(id=budget_id, cap__lt=to).first():
        _announce_reached(budget)
        _log(budget, budget.cap, to, author)
        Budget.objects.filter(id=budget_id).update(cap=to)


@transaction.atomic
def delete_budget(budget: Budget, author: str) -> None:
    touch(TOPIC, budget.project_id)
    _announce_reached(budget)
    _log(budget, budget.cap, None, author)
    budget.delete()


def terms_in_words(budget: Budget) -> str:
    period = "in total" if budget.period == "total" else f"a {budget.period} ({budget.timezone})"
    return f"{period}, per user" if budget.per_user else period


def _announce_reached(budget: Budget) -> None:
    """The job that looks for thresholds may not have seen this cap fill, and will only see the next."""
    # Imported late, since it builds on this module.
    from billing.thresholds import announce_reached

    if budget.project.webhook_url:
        announce_reached(Payer(budget.project), Limit(budget), datetime.now(UTC))


def _log(budget: Budget, old: int | None, new: int | None, author: str) -> None:
    CapChange.objects.create(
        project=budget.project_id,
        budget=budget.name,
        old_cap=old,
        new_cap=new,
        terms=terms_in_words(budget),
        author=author[:MAX_ID],
    )
