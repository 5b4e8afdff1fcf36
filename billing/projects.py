"""Changes to projects and their budgets. The API, the admin and commands all go through these functions."""

from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Literal
from zoneinfo import available_timezones

import msgspec
from django.db import transaction
from django.db.models import F
from django.utils import translation
from django.utils.translation import gettext as _
from django.utils.translation import ngettext
from msgspec import Meta

from billing import thresholds, wakeups
from billing.models import Budget, CapChange, Project, new_webhook_secret
from billing.payers import TOPIC, Limit, Payer, payers
from billing.scopes import Only
from routingplane.core.caches import touch
from routingplane.core.errors import Invalid, NotFound
from routingplane.core.language import Phrase
from rules.engine.document import check_address
from rules.engine.money import MAX_AMOUNT, NANO, Amount, to_nanos
from rules.engine.vocabulary import MAX_ID, Id, Label, Text

__all__ = ["Limit", "Payer", "payer", "payers"]
MAX_CAPS = 10_000
zones = cache(available_timezones)


class ProjectTerms(msgspec.Struct, forbid_unknown_fields=True):
    """In a `prepaid` project each user spends from a wallet. `wallet.low` is sent at `low_credits`."""

    name: Label | None = None
    required_tags: Annotated[list[Id], Meta(max_length=1000)] = []
    webhook_url: Text | None = None
    on_expiry: Literal["charge", "release"] = "charge"
    reveal_model: bool = False
    prepaid: bool = False
    low_credits: Amount | None = None

    def __post_init__(self) -> None:
        if self.webhook_url:
            check_address(self.webhook_url, "webhook_url")
        if self.low_credits is not None:
            to_nanos(self.low_credits, "low_credits")


class BudgetTerms(msgspec.Struct, forbid_unknown_fields=True):
    """`only` narrows the calls that it counts. `caps` gives single users or keys another cap, in USD."""

    cap_usd: Amount
    period: Literal["total", "day", "week", "month"] = "total"
    timezone: Label = "UTC"
    per_user: bool = False
    per_key: bool = False
    only: Only | None = None
    caps: Annotated[dict[Id, Amount], Meta(max_length=MAX_CAPS)] | None = None

    def __post_init__(self) -> None:
        to_nanos(self.cap_usd, "cap_usd")
        if self.timezone not in zones():
            raise ValueError(Phrase("`timezone` must be the name of a time zone, such as America/New_York"))
        if self.per_user and self.per_key:
            raise ValueError(Phrase("`per_key` cannot go with `per_user`. Make one budget for each"))
        if self.caps and not (self.per_user or self.per_key):
            raise ValueError(Phrase("`caps` needs `per_user` or `per_key`"))
        self.caps_in_nanos()

    def caps_in_nanos(self) -> dict[str, int]:
        caps = {}
        for holder, cap in (self.caps or {}).items():
            try:
                caps[holder] = to_nanos(cap, "caps")
            except ValueError as error:
                raise ValueError(Phrase('{fault}, for "{holder}"', fault=error.args[0], holder=holder)) from None
        return caps


def check_path_segment(value: str, param: str) -> None:
    """A project's id and a budget's name are parts of URLs. Clients and proxies rewrite these ones."""
    if "/" in value or value.strip() in ("", ".", ".."):
        raise Invalid(
            _('`%(param)s` may not be blank, "." or "..", or contain a slash, since it is part of URLs.')
            % {"param": param},
            param,
        )


def payer(project_id: str) -> Payer | None:
    """A project that another process has only just made is found too."""
    return payers.get().get(project_id) or payers.fresh().get(project_id)


@transaction.atomic
def save_project(project_id: str, terms: ProjectTerms) -> Project:
    touch(TOPIC, project_id)
    low_credits = None if terms.low_credits is None else to_nanos(terms.low_credits)
    values = {"name": terms.name or "", "webhook_url": terms.webhook_url or "", "low_credits": low_credits}
    project, created = Project.objects.update_or_create(id=project_id, defaults=msgspec.structs.asdict(terms) | values)
    if created:
        check_path_segment(project_id, "id")
    else:
        project.budgets.update(changed=True)
        wakeups.wake(project_id)
    return project


def rotate_secret(project_id: str, now: datetime) -> None:
    rotated = {"previous_secret": F("webhook_secret"), "webhook_secret": new_webhook_secret(), "rotated_at": now}
    Project.objects.filter(id=project_id).update(**rotated)


@transaction.atomic
def save_budget(project_id: str, name: str, terms: BudgetTerms, author: str) -> Budget:
    # Touching first also makes changes to budgets take turns, so that the log of caps has no gaps.
    touch(TOPIC, project_id)
    if not Project.objects.filter(id=project_id).exists():
        raise NotFound(_('No project has the id "%(project)s".') % {"project": project_id}, "project")
    budget = Budget.objects.filter(project=project_id, name=name).first() or Budget(project_id=project_id, name=name)
    if budget.pk:
        _announce_reached(budget)
    else:
        check_path_segment(name, "name")
    before = (budget.cap if budget.pk else None, terms_in_words(budget), budget.only, budget.caps)
    budget.cap, budget.period, budget.timezone = to_nanos(terms.cap_usd), terms.period, terms.timezone
    budget.per_user, budget.per_key = terms.per_user, terms.per_key
    budget.only, budget.caps = msgspec.to_builtins(terms.only) or None, terms.caps_in_nanos() or None
    budget.changed = True
    budget.save()
    if before != (budget.cap, terms_in_words(budget), budget.only, budget.caps):
        _log(budget, before[0], budget.cap, author)
    return budget


@transaction.atomic
def raise_cap(budget_id: int, to: int, author: str, holder: str = "") -> Budget | None:
    """Raises the holder's own cap if it has one, and else the budget's. A cap that is higher already stays.

    It is meant for a raise by just what paused work needs, so thresholds that were announced are not announced again.
    """
    if to > MAX_AMOUNT * NANO:
        raise Invalid(_("A cap may be at most %(most)s USD.") % {"most": f"{MAX_AMOUNT:,}"}, "cap_usd")
    touch(TOPIC, *Budget.objects.filter(id=budget_id).values_list("project_id", flat=True))
    budget = Budget.objects.filter(id=budget_id).first()
    if not budget or (old := Limit(budget).cap_for(holder)) >= to:
        return budget
    _announce_reached(budget)
    if budget.caps and holder in budget.caps:
        budget.caps[holder] = to
    else:
        budget.cap, holder = to, ""
    budget.save(update_fields=["cap", "caps"])
    thresholds.carry_over(budget, holder, old, to)
    _log(budget, old, to, author, "the exception for one user or key" if holder else "")
    return budget


@transaction.atomic
def delete_budget(budget: Budget, author: str) -> None:
    touch(TOPIC, budget.project_id)
    _announce_reached(budget)
    _log(budget, budget.cap, None, author)
    budget.delete()


def terms_in_words(budget: Budget) -> str:
    """It names no user, since the log of caps keeps it for good."""
    periods = {
        "total": _("in total"),
        "day": _("a day (%(zone)s)"),
        "week": _("a week (%(zone)s)"),
        "month": _("a month (%(zone)s)"),
    }
    parts, only = [periods[budget.period] % {"zone": budget.timezone}], budget.only or {}
    if budget.per_user or budget.per_key:
        parts.append(_("per user") if budget.per_user else _("per key"))
    if count := len(only.get("users", ())):
        parts.append(ngettext("only %(count)s user", "only %(count)s users", count) % {"count": f"{count:,}"})
    if count := len(only.get("keys", ())):
        parts.append(ngettext("only %(count)s key", "only %(count)s keys", count) % {"count": f"{count:,}"})
    parts += (_('only by "%(name)s"') % {"name": name} for name in only.get("metadata", ()))
    if count := len(budget.caps or ()):
        parts.append(ngettext("%(count)s exception", "%(count)s exceptions", count) % {"count": f"{count:,}"})
    return ", ".join(parts)


def _announce_reached(budget: Budget) -> None:
    """The job that looks for thresholds may not have seen this cap fill, and will only see the next."""
    thresholds.announce_reached(budget, datetime.now(UTC))


def _log(budget: Budget, old: int | None, new: int | None, author: str, terms: str = "") -> None:
    """Records a change, in English, and lets paused work see whether it made room."""
    with translation.override(None):
        terms = terms or terms_in_words(budget)
    CapChange.objects.create(
        project=budget.project_id,
        budget=budget.name,
        old_cap=old,
        new_cap=new,
        terms=terms[:MAX_ID],
        author=author[:MAX_ID],
    )
    wakeups.wake(budget.project_id)
