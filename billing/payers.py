"""Projects and budgets as requests see them: a copy in memory, reloaded one project at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime

from billing.models import Budget, Project
from billing.periods import Span, span_at
from billing.scopes import JUDGE_KEY, WALLET, Scope, Spender, scope_of
from routingplane.core.caches import CachedRows
from routingplane.core.errors import Invalid
from routingplane.core.language import Phrase

TOPIC = "projects"


class Limit:
    """A budget, or a project's wallets. `holder` is a user's or a key's id, and empty where all share one balance."""

    def __init__(self, budget: Budget, scope: Scope | None = None) -> None:
        self.id, self.project, self.name, self.cap = budget.pk, budget.project_id, budget.name, budget.cap
        self.period, self.timezone, self.per_user = budget.period, budget.timezone, budget.per_user
        self.caps: dict[str, int] = budget.caps or {}
        self.scope = scope or scope_of(budget)
        self.is_wallet, self.holder = self.scope.is_wallet, self.scope.holder
        self._span: Span | None = None

    def span(self, moment: datetime) -> Span:
        span = self._span
        if span is None or not span.starts <= moment < span.ends:
            span = self._span = span_at(moment, self.period, self.timezone)
        return span

    def cap_for(self, holder: str) -> int:
        return self.caps.get(holder, self.cap)

    def queue(self, holder: str) -> str:
        """The name of the queue in which paused work waits for this holder's room. It outlasts a period."""
        return f"{self.id or 'wallet'}/{holder}"


def wallet_limit(project: str) -> Limit:
    """A wallet is a per-user total with a cap of zero, whose grants count as negative spending."""
    return Limit(Budget(project_id=project, name="wallet", cap=0, per_user=True), WALLET)


class Payer:
    """A project. `limits` are all its budgets."""

    def __init__(self, project: Project, budgets: Iterable[Budget] = ()) -> None:
        self.id, self.required_tags, self.on_expiry = project.id, project.required_tags, project.on_expiry
        self.has_webhook, self.reveal_model = bool(project.webhook_url), project.reveal_model
        self.prepaid, self.low_credits = project.prepaid, project.low_credits
        self.limits = [Limit(budget) for budget in budgets]
        self.wallet = wallet_limit(project.id) if project.prepaid else None
        self._has_filters = any(limit.scope.id for limit in self.limits)

    def budgets_for(self, spender: Spender) -> list[Limit]:
        if not self._has_filters and spender.user_id:
            return self.limits
        return [each for each in self.limits if each.scope.counts(spender)]

    def require_user(self, spender: Spender) -> None:
        """Refuses a call with no user that would need a user's own cap or wallet."""
        if spender.user_id or spender.key_id == JUDGE_KEY:
            return
        if self.prepaid:
            raise Invalid(Phrase('Project "{id}" is prepaid, so `user_id` is required.', id=self.id), "user_id")
        for limit in self.limits:
            if limit.per_user and limit.scope.covers(spender):
                raise Invalid(
                    Phrase('Budget "{name}" is per user, so `user_id` is required.', name=limit.name), "user_id"
                )

    def limits_for(self, spender: Spender) -> list[Limit]:
        """Everything that must have room for this spender's call: the budgets that apply, then the wallet."""
        budgets = self.budgets_for(spender)
        return [*budgets, self.wallet] if self.wallet and spender.user_id else budgets


def _load(ids: Collection[str] | None) -> dict[str, Payer]:
    projects, budgets = Project.objects.all(), Budget.objects.all()
    if ids is not None:
        projects, budgets = projects.filter(id__in=ids), budgets.filter(project__in=ids)
    by_project = defaultdict(list)
    for budget in budgets:
        by_project[budget.project_id].append(budget)
    return {each.id: Payer(each, by_project[each.id]) for each in projects}


payers = CachedRows(TOPIC, _load)
