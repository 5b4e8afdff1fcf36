"""Replaces a user's id with a stand-in in the ledger, balances, wallets and budgets. Every sum stays as it was."""

import re
from typing import Any

from django.db.models import QuerySet

from billing import balances, locks
from billing.models import Balance, Budget, Crossing, Entry, Filter, Grant, Ticket
from billing.payers import TOPIC
from routingplane.core.caches import touch

_BATCH = 500


def erase_user(user_id: str, stand_in: str) -> dict[str, int]:
    """Call in a transaction. Returns how many rows of each kind held the id. Tickets are left to the caller."""
    entries = Entry.objects.filter(user_id=user_id).exclude(user_id="")
    filters = Filter.objects.filter(id__in=_listing(Filter.objects.all(), user_id))
    budgets = _listing(Budget.objects.all(), user_id) + [
        id for id, caps in Budget.objects.filter(per_user=True).values_list("id", "caps") if user_id in (caps or ())
    ]
    scoped = Balance.objects.filter(holder=user_id).exclude(scope__in=Filter.objects.filter(per="key").values("id"))
    plain, tickets = Balance.objects.filter(user_id=user_id), Ticket.objects.filter(user_id=user_id)
    listed_in = _projects(filters)
    # The user's postings wait, so none falls between the ledger and the balances.
    for project in sorted(listed_in.union(*map(_projects, (entries, scoped, plain, tickets)))):
        if project in listed_in:
            locks.lock_project(project)
            balances.forget_filters(project, filters)
        else:
            locks.lock_user(project, user_id)
    _in_metadata(entries, user_id, stand_in)
    return {
        "ledger entries": entries.update(user_id=stand_in),
        "balances and wallets": plain.update(user_id=stand_in) + scoped.update(holder=stand_in),
        "grants": _in_grants(user_id, stand_in),
        "budget thresholds": Crossing.objects.filter(user_id=user_id, budget__per_key=False).update(user_id=stand_in),
        "budgets": _in_budgets(budgets, user_id, stand_in),
    }


def _projects(rows: QuerySet[Any]) -> set[str]:
    return set(rows.values_list("project", flat=True).distinct())


def _listing(rows: QuerySet[Any], user_id: str) -> list[Any]:
    """The ids of the rows whose `only` names the user."""
    found = rows.filter(only__isnull=False).values_list("id", "only").iterator()
    return [id for id, only in found if any(user_id in each for each in _lists(only))]


def _lists(only: dict[str, Any]) -> list[list[str]]:
    return [only.get("users", []), *only.get("metadata", {}).values()]


def _in_metadata(entries: QuerySet[Entry], user_id: str, stand_in: str) -> None:
    tagged, after = entries.filter(metadata__isnull=False).order_by("id").only("metadata"), 0
    while batch := list(tagged.filter(id__gt=after)[:_BATCH]):
        naming = [entry for entry in batch if user_id in (entry.metadata or {}).values()]
        for entry in naming:
            entry.metadata = {name: stand_in if v == user_id else v for name, v in (entry.metadata or {}).items()}
        Entry.objects.bulk_update(naming, ["metadata"])
        after = batch[-1].pk


def _in_grants(user_id: str, stand_in: str) -> int:
    grants, mention = list(Grant.objects.filter(user_id=user_id)), re.compile(rf"(?<!\w){re.escape(user_id)}(?!\w)")
    for grant in grants:
        grant.user_id, grant.reason = stand_in, "" if mention.search(grant.reason) else grant.reason
        if mention.search(grant.reference):
            grant.reference = f"{stand_in}-{grant.pk}"
    Grant.objects.bulk_update(grants, ["user_id", "reason", "reference"], _BATCH)
    return len(grants)


def _in_budgets(ids: list[int], user_id: str, stand_in: str) -> int:
    """The stand-in takes the user's place, so that a list never becomes empty and matches everyone."""
    budgets = Budget.objects.filter(id__in=ids)
    if ids:
        touch(TOPIC, *_projects(budgets))
    for budget in budgets:
        for names in _lists(budget.only or {}):
            names[:] = [stand_in if each == user_id else each for each in names]
        if budget.per_user and budget.caps and user_id in budget.caps:
            budget.caps[stand_in] = budget.caps.pop(user_id)
        budget.save(update_fields=["only", "caps"])
    return len(budgets)
