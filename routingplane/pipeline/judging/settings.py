"""Turn a project's judge on or off. The API and the admin both go through these functions."""

from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec
from django.db import transaction
from django.utils.translation import gettext
from msgspec import Meta

from billing import projects
from billing.models import Budget, Project
from billing.payers import Limit, payers
from billing.projects import BudgetTerms
from billing.scopes import JUDGE_KEY, Only
from routingplane.core.caches import touch
from routingplane.core.errors import Conflict, Invalid
from rules import snapshot
from rules.engine.decide import decide
from rules.engine.money import Amount, to_nanos
from rules.engine.request import Facts, GatewayFacts, Needs, Request
from rules.engine.vocabulary import AUTO, MAX_ID, Id
from trials.judge import examples
from trials.judge.judges import TOPIC
from trials.judge.models import Judge

BUDGET = "judge"
MAX_RUBRIC = 8000
USUAL_RUBRIC = "A good answer is correct, does all that was asked, follows the system text, and is clear."
_ONLY = {"keys": [JUDGE_KEY]}


class Pair(msgspec.Struct, forbid_unknown_fields=True):
    """Two items. A sampled prompt that one of them answered is also sent to the other, and both answers are judged."""

    weak: Id
    strong: Id


class JudgeTerms(msgspec.Struct, forbid_unknown_fields=True):
    """`model` scores `percent` of the gateway's answers against `rubric`, for at most `cap_usd` in each `period`."""

    model: Id
    cap_usd: Amount
    period: Literal["total", "day", "week", "month"] = "day"
    percent: Annotated[float, Meta(ge=0, le=100)] = 5
    rubric: Annotated[str, Meta(min_length=1, max_length=MAX_RUBRIC, pattern=r"^[^\x00]*$")] = USUAL_RUBRIC
    learning: Pair | None = None

    def __post_init__(self) -> None:
        to_nanos(self.cap_usd, "cap_usd")


def cap_of(project: str) -> Limit | None:
    """The judge's own budget, which counts only the judge's calls. Without it the judge does not run."""
    limits = payer.limits if (payer := payers.get().get(project)) else []
    return next((each for each in limits if each.name == BUDGET and _is_cap(each)), None)


def _is_cap(limit: Limit) -> bool:
    return limit.scope.only == _ONLY and not limit.per_user


@transaction.atomic
def save(project: Project, terms: JudgeTerms, author: str) -> Judge:
    if not terms.rubric.strip():
        raise Invalid(gettext("The rubric may not be blank."), "rubric")
    _check_model(project, terms.model, "model", virtual=True)
    if pair := terms.learning:
        _check_model(project, pair.weak, "learning.weak")
        _check_model(project, pair.strong, "learning.strong")
        if pair.weak == pair.strong:
            raise Invalid(gettext("Choose two different models."), "learning.strong")
    touch(TOPIC, project.id)
    budget = _budget(project.id)
    if budget and not _is_cap(Limit(budget)):
        message = gettext(
            'The judge keeps its cap in the budget "judge", which now counts other calls. Delete it first.'
        )
        raise Conflict(message, "cap_usd")
    cap = BudgetTerms(terms.cap_usd, terms.period, budget.timezone if budget else "UTC", only=Only(keys=[JUDGE_KEY]))
    projects.save_budget(project.id, BUDGET, cap, author)
    values = {"model": terms.model, "percent": terms.percent, "rubric": terms.rubric, "updated_by": author[:MAX_ID]}
    values |= {"weak": pair.weak, "strong": pair.strong} if pair else {"weak": "", "strong": ""}
    return Judge.objects.update_or_create(project=project.id, defaults=values)[0]


@transaction.atomic
def delete(project: str, author: str) -> None:
    """Its budget and its examples go too. Scores, routers and the ledger stay."""
    touch(TOPIC, project)
    Judge.objects.filter(project=project).delete()
    examples.forget(project)
    if (budget := _budget(project)) and _is_cap(Limit(budget)):
        projects.delete_budget(budget, author)


def _budget(project: str) -> Budget | None:
    return Budget.objects.filter(project=project, name=BUDGET).first()


def _check_model(project: Project, name: str, param: str, *, virtual: bool = False) -> None:
    policy = snapshot.live.get()
    if not (model := policy.items.get(name)):
        raise Invalid(gettext('No item has the id "%(name)s".') % {"name": name}, param)
    if name == AUTO or (model.virtual and not virtual):
        raise Invalid(gettext('"%(name)s" chooses among models. Name one model.') % {"name": name}, param)
    if not model.virtual and (missing := sorted(set(project.required_tags) - model.tags)):
        message = gettext('"%(name)s" lacks tags that the project requires: %(tags)s.')
        raise Invalid(message % {"name": name, "tags": ", ".join(missing)}, param)
    request = Request(name, project=project.id, needs=Needs(tags=project.required_tags))
    decision = decide(policy, request, Facts("", datetime.now(UTC), budgeted=True, gateway=GatewayFacts("chat")))
    if not decision.selected:
        why = decision.reason.translated(gettext) if decision.reason else decision.why
        raise Invalid(gettext("The judge could not call this model for the project: %(why)s.") % {"why": why}, param)
    if decision.estimate is None:
        raise Invalid(gettext('"%(name)s" has no price, so the cap could not hold it.') % {"name": name}, param)
