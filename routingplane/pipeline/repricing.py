"""Repricing: a preview, then correcting entries, the balances and the audit in one transaction."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256

import msgspec
from django.db import IntegrityError, transaction
from django.db.models import F, Max
from django.utils.translation import gettext as _

from billing import corrections, locks, wakeups
from billing.balances import ledger_total
from billing.corrections import Correction, Terms
from billing.models import Entry, Filter, Repricing
from billing.scopes import PROJECT, USER, WALLET, stored_scopes
from routingplane.audit import results, store
from routingplane.core import database
from routingplane.core.errors import Conflict, Invalid, NotFound, Stale
from routingplane.pipeline.transitions import advanced
from rules.engine.vocabulary import MAX_ID

_MAX_TOTAL = 10**18


@dataclass
class Sums:
    """Over the decisions that change: what is booked for them, and how much more it should be."""

    decisions: int = 0
    unpriced: int = 0
    cost: int = 0
    more_cost: int = 0
    credits: int = 0
    more_credits: int = 0

    def add(self, found: Correction) -> None:
        self.decisions += 1
        self.unpriced += found.was_unpriced
        self.cost += found.cost
        self.credits += found.credits
        self.more_cost += sum(each.cost or 0 for each in found.entries)
        self.more_credits += sum(each.credits or 0 for each in found.entries)

    @property
    def new_cost(self) -> int:
        return self.cost + self.more_cost

    @property
    def new_credits(self) -> int:
        return self.credits + self.more_credits


@dataclass
class Preview:
    total: Sums = field(default_factory=Sums)
    projects: dict[str, Sums] = field(default_factory=lambda: defaultdict(Sums))

    def add(self, batch: list[Correction]) -> None:
        for found in batch:
            self.total.add(found)
            self.projects[found.entries[0].project].add(found)
        if max(self.total.new_cost, self.total.new_credits) > _MAX_TOTAL:
            raise Invalid(_("At these rates the calls would come to more than 1,000,000,000 USD or credits."), "price")


def preview(terms: Terms, now: datetime) -> Preview:
    seen = Preview()
    with database.snapshot():
        for batch in corrections.find(terms, now):
            seen.add(batch)
    return seen


def reprice(terms: Terms, previewed_at: datetime, author: str, reason: str, now: datetime) -> Repricing | None:
    """Book what the preview of that instant showed, or answer None if nothing. A second time, nothing is booked."""
    if not 0 < len(reason := reason.strip()) <= MAX_ID or "\0" in reason:
        raise Invalid(_("A reason of at most %(max_id)s characters is required.") % {"max_id": MAX_ID}, "reason")
    digest = sha256(msgspec.json.encode([terms, previewed_at.timestamp()])).hexdigest()
    with transaction.atomic():
        database.lock("repricing")
        if earlier := Repricing.objects.filter(digest=digest).first():
            return earlier
        if Repricing.objects.filter(item=terms.item, created_at__gt=previewed_at).exists():
            raise Stale(_('"%(item)s" has been repriced since this preview. Preview it again.') % {"item": terms.item})
        run = Repricing.objects.create(
            item=terms.item,
            first_day=terms.first_day,
            last_day=terms.last_day,
            previewed_at=previewed_at,
            digest=digest,
            rates=terms.rates(),
            author=author[:MAX_ID],
            reason=reason,
            created_at=now,
        )
        newest, booked = Entry.objects.aggregate(id=Max("id"))["id"] or 0, Preview()
        for batch in corrections.find(terms, previewed_at):
            booked.add(batch)
            _book(batch, run)
        if not booked.projects:
            run.delete()
            return None
        run.decisions, run.cost, run.credits = booked.total.decisions, booked.total.more_cost, booked.total.more_credits
        run.save()
        _update_balances(terms, sorted(booked.projects), run, newest)
    return run


def _book(batch: list[Correction], run: Repricing) -> None:
    entries = [entry for found in batch for entry in found.entries]
    for entry in entries:
        entry.created_at = run.created_at
        entry.detail |= {"repricing": run.pk, "author": run.author, "reason": run.reason}
    for found in batch:
        if found.expired:
            _move_expired(found.entries[0])
    try:
        Entry.objects.bulk_create(entries)
    except IntegrityError:
        raise _overtaken() from None
    results.correct([each for each in entries if each.revision is None])


def _move_expired(entry: Entry) -> None:
    """A late report reverses what the record says was charged, so this correction is a move of the decision."""
    try:
        record = store.find(entry.decision_id)
    except NotFound:
        return
    if record.charged is None:
        raise _overtaken()
    record = advanced(record, charged=record.charged + (entry.cost or 0))
    if record.charged_credits is not None:
        record.charged_credits += entry.credits or 0
    entry.revision = record.revision
    results.write([record])


def _overtaken() -> Conflict:
    return Conflict(_("A late report came in for one of these calls, so nothing was booked. Try again."))


def _update_balances(terms: Terms, projects: list[str], run: Repricing, after_id: int) -> None:
    """Last of all, since each project's postings wait from here until the commit."""
    since, until = terms.span()
    made = Entry.objects.filter(kind="correction", detail__repricing=run.pk)
    # With the range of ids here too, a planner could read all the corrections again for each holder.
    in_span = made.filter(period_at__gte=since, period_at__lt=until)
    for project in projects:
        locks.lock_project(project)
        for scope in (PROJECT, USER, WALLET, *stored_scopes(Filter.objects.filter(project=project))):
            more = ledger_total(scope, "spent", in_span if scope.per else made.filter(id__gt=after_id))
            balances = scope.balances().filter(project=project, ends__gt=since, starts__lt=until)
            balances.update(spent=F("spent") + more, changed=True)
    wakeups.wake_all(projects)
