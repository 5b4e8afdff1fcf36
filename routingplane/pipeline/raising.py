"""Raising caps by just what paused work needs."""

from collections import Counter
from datetime import datetime

from django.db import transaction
from django.utils.translation import gettext as _

from billing import balances, ledger, projects
from billing.ledger import Overtaken
from billing.models import Ticket
from billing.payers import Limit, Payer, payers
from billing.webhooks.events import announce
from routingplane.audit import store
from routingplane.audit.record import Record, decode
from routingplane.core import database
from routingplane.core.errors import Conflict, NotFound
from routingplane.core.threads import run_inline
from routingplane.pipeline import answers, capacity
from routingplane.pipeline.resuming import item_of, reconsidered
from routingplane.pipeline.spending import Change, needs, spender_of
from routingplane.pipeline.transitions import cannot, commit
from rules import snapshot


def make_room(record: Record, author: str, now: datetime) -> dict[str, int]:
    """Raise each cap in a paused decision's way by just enough, and run it. Returns each budget's new cap.

    It is one transaction, so that the room cannot go to other work first.
    """
    if record.status != "paused":
        raise cannot(record, "resumed")
    payer, policy = payers.fresh()[record.project], snapshot.live.fresh()
    if not (change := reconsidered(record, payer, policy, now)):
        raise Conflict(_("No model with a price fits this decision now, so a higher cap would not let it run."))
    ledger.prepare([(spender_of(record), change.limits)], now)
    if not run_inline(capacity.move(change.record, policy, item := item_of(change.record))):
        raise Conflict(_("%(item)s is at its rate or parallel limit. Try again shortly.") % {"item": item})
    try:
        return _raise_and_run(change, payer, author, now)
    except Overtaken:
        raise cannot(store.find(record.id), "resumed") from None
    except Exception:
        run_inline(capacity.give_back(record.id, policy, item))
        raise


@database.brief()
def _raise_and_run(change: Change, payer: Payer, author: str, now: datetime) -> dict[str, int]:
    limits, raised = list(change.limits), {}
    while short := run_inline(commit(change.record, change.lines, now, limits)):
        if short.limit.is_wallet:
            raise Conflict(_("Its user's wallet is short of credits, so a higher cap would not let it run."))
        raised[short.limit.name] = cap = short.spent + short.held + short.needs
        if budget := projects.raise_cap(short.limit.id, cap, author, short.holder):
            limits[limits.index(short.limit)] = Limit(budget)
    announce(payer, "decision.resumed", change.record.id, answers.event_data(change.record), now)
    return raised


def make_room_for_all(project: str, author: str, now: datetime) -> dict[str, int]:
    """Raise a project's caps by what all its paused work needs. Returns each raised budget's highest new cap.

    The work then resumes by itself, ahead of newcomers. Work that waits for a wallet is left out.
    """
    if not (payer := payers.fresh().get(project)):
        raise NotFound(_('No project has the id "%(project)s".') % {"project": project}, "project")
    wanted = Counter[tuple[Limit, str]]()
    paused = Ticket.objects.filter(project=project, status="paused").exclude(queue__startswith="wallet/")
    for record in map(decode, paused.values_list("record", flat=True).iterator()):
        for limit in payer.budgets_for(spender := spender_of(record)):
            wanted[limit, limit.holder(spender)] += needs(record, limit)
    caps: dict[tuple[Limit, str], int] = {}
    for (limit, holder), amount in wanted.items():
        if amount > (found := balances.standing(limit, holder, now)).room:
            whose = (limit, holder if holder in limit.caps else "")
            caps[whose] = max(caps.get(whose, 0), found.spent + found.held + amount)
    with transaction.atomic():
        for (limit, holder), cap in caps.items():
            projects.raise_cap(limit.id, cap, author, holder)
    return {limit.name: cap for (limit, _), cap in sorted(caps.items(), key=lambda each: each[1])}
