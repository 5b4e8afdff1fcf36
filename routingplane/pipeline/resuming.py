"""resume(): paused decisions run when there is room, oldest first, passing over those still too large.

A paused ticket is in the queue of the budget or wallet that stopped it, and the ledger keeps newcomers from the room
that this queue can use. The job looks only at projects that have a wakeup: see `billing.wakeups`.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice

from msgspec.structs import replace

from billing import balances, ledger, wakeups
from billing.ledger import Outcome, Overtaken, Shortfall
from billing.models import Ticket
from billing.payers import Payer, payers
from billing.webhooks.events import announce_all, is_heard
from routingplane.access import keys
from routingplane.access.caller import Caller
from routingplane.audit.record import Record, decode
from routingplane.core import database
from routingplane.core.errors import Busy, TooMany
from routingplane.core.threads import run_inline
from routingplane.pipeline import answers, capacity
from routingplane.pipeline.admission import deadline, hold_line, holding, is_too_large, missing_rate
from routingplane.pipeline.batches import BATCH_SIZE, commit_and_announce
from routingplane.pipeline.facts import note_for_rules, note_moment, with_required_tags
from routingplane.pipeline.spending import Change, spender_of
from routingplane.pipeline.transitions import advanced, passing_over
from rules import snapshot
from rules.catalog.service import service
from rules.engine.decide import decide, reconfirm, virtual_asked
from rules.snapshot import Snapshot

TURN_SECONDS = 2
# After this long, a project with more to resume goes behind the others.
PROJECT_SECONDS = 0.5
# A decision that nothing fits is decided again after this long, or when the policy, a model's health or its project
# changes.
UNFIT_FOR = timedelta(seconds=30)
FULL_FOR = timedelta(seconds=2)
_WAKEUPS_READ = 1000
_ANNOUNCED_AT_ONCE = 500

# What this process saw at its last turn.
_seen: dict[str, object] = {}
_unfit: dict[str, tuple[Payer, datetime, set[str]]] = {}


def resume(now: datetime) -> None:
    ends = time.monotonic() + TURN_SECONDS
    if not (Ticket.objects.filter(status="paused").exists() or wakeups.due(now, 1)):
        return
    policy = snapshot.live.fresh()
    _notice_changes(policy, now)
    # Busy traffic wakes its project all the time, and one whole look a turn is enough.
    done: set[str] = set()
    while due := wakeups.due(now, _WAKEUPS_READ, done):
        for project in due:
            if time.monotonic() > ends:
                return
            # The notes are read first, so that the project is at least as new as the change that wrote them.
            notes = wakeups.notes_of(project)
            try:
                with database.required():
                    payer = payers.fresh().get(project)
                    next_look = _Look(payer, policy, now).run() if payer else None
            except Busy:
                done.add(project)
                next_look = wakeups.AT_ONCE
            wakeups.replace(notes, project, next_look)
            if next_look != wakeups.AT_ONCE:
                done.add(project)


def _notice_changes(policy: Snapshot, now: datetime) -> None:
    """A new policy may change any paused decision's price. A model that is back may fit those that nothing fitted."""
    state = {"policy": policy, "out": service.fresh().out_at(now)}
    if state != _seen:
        same_policy = _seen.get("policy") is policy
        wakeups.wake_all(wakeups.waiting_projects(queue="") if same_policy else wakeups.waiting_projects())
        _unfit.clear()
        _seen.update(state)


class _Look:
    """One look at one project's paused work."""

    def __init__(self, payer: Payer, policy: Snapshot, now: datetime) -> None:
        self.payer, self.policy, self.now = payer, policy, now
        self.tickets = Ticket.objects.filter(project=payer.id, status="paused", due_at__gt=now)
        self.limits = [*payer.limits, payer.wallet] if payer.wallet else payer.limits
        # No queue has more room than this. One that is not listed may have any.
        self.rooms: dict[str, int] = {}
        self.callers: dict[str, Caller] = {}
        known = _unfit.pop(payer.id, None)
        if not (known and known[0] is payer and now < known[1]):
            known = (payer, now + UNFIT_FOR, set())
        _, self.unfit_until, self.unfit = known

    def run(self) -> datetime | None:
        """Returns when to look again if nothing happens meanwhile."""
        ends = time.monotonic() + PROJECT_SECONDS
        waiting = list(self.tickets.order_by("id").values_list("id", "queue", "needs", "policy_version", "announced"))
        self._announce([decision_id for decision_id, *_, announced in waiting if not announced])
        self._read_rooms({queue for _, queue, *_ in waiting})
        candidates, finished = self._candidates(waiting), True
        while finished and (batch := list(islice(candidates, BATCH_SIZE))):
            self._try(batch)
            finished = time.monotonic() < ends
        times = [limit.span(self.now).resets_at for limit in self.limits] if waiting else []
        if self.unfit:
            _unfit[self.payer.id] = (self.payer, self.unfit_until, self.unfit)
            times.append(self.unfit_until)
        return min(filter(None, times), default=None) if finished else wakeups.AT_ONCE

    def _announce(self, ids: list[str]) -> None:
        for start in range(0, len(ids), _ANNOUNCED_AT_ONCE):
            with database.brief():
                batch = Ticket.objects.filter(id__in=ids[start : start + _ANNOUNCED_AT_ONCE], status="paused")
                records = dict(batch.order_by("id").select_for_update().values_list("id", "record"))
                Ticket.objects.filter(id__in=records).update(announced=True)
                if is_heard(self.payer, "decision.paused"):
                    events = {}
                    for decision_id, text in records.items():
                        with passing_over(decision_id):
                            events[decision_id] = answers.event_data(decode(text))
                    announce_all(self.payer, "decision.paused", events, self.now)

    def _read_rooms(self, queues: set[str]) -> None:
        holders = defaultdict(set)
        for name, _, holder in (queue.partition("/") for queue in queues):
            holders[f"{name}/"].add(holder)
        for limit in self.limits:
            if names := holders.get(limit.queue("")):
                found = balances.open_standings(limit, names, self.now)
                self.rooms.update((limit.queue(each.holder), each.room) for each in found)

    def _candidates(self, waiting: list[tuple[str, str, int, int, bool]]) -> Iterator[str]:
        """Lazy, since each batch that is tried updates `rooms`."""
        for decision_id, queue, needs, version, _ in waiting:
            may_fit = needs <= self.rooms.get(queue, needs) or version != self.policy.version
            if may_fit and decision_id not in self.unfit:
                yield decision_id

    def _try(self, ids: list[str]) -> None:
        paused, runnable = [], []
        tickets = Ticket.objects.filter(id__in=ids, status="paused").order_by("id")
        for decision_id, text in tickets.values_list("id", "record"):
            with passing_over(decision_id):
                paused.append(decode(text))
        self.callers = keys.valid_callers({each.facts.key.id for each in paused if each.facts.key})
        for record in filter(None, map(self._under_present_key, paused)):
            with passing_over(record.id):
                if change := reconsidered(record, self.payer, self.policy, self.now):
                    runnable.append((record, change))
        unfit = set(ids) - {record.id for record, _ in runnable}
        ledger.prepare([(spender_of(record), change.limits) for record, change in runnable], self.now)
        changes = [found for record, change in runnable if (found := self._with_room(record, change))]
        outcomes = self._commit(changes)
        places = defaultdict(list)
        for (record, *_), outcome in zip(changes, outcomes, strict=True):
            if isinstance(outcome, Shortfall):
                self.rooms[outcome.queue] = outcome.room
                places[outcome.queue, outcome.needs, record.held].append(record.id)
            elif outcome and not isinstance(outcome, Overtaken):
                unfit.add(record.id)
        for (queue, needs, amount), stopped in places.items():
            self._requeue(stopped, queue=queue, needs=needs, amount=amount, policy_version=self.policy.version)
        # Work that cannot run must not keep room from newcomers.
        self._requeue(list(unfit), queue="", needs=0)
        self.unfit |= unfit

    def _under_present_key(self, record: Record) -> Record | None:
        """With what its key may do now. None if the key is revoked or has expired."""
        if not record.facts.key:
            return record
        if not (caller := self.callers.get(record.facts.key.id)):
            return None
        facts = replace(record.facts, allowed_models=caller.models or None)
        return replace(record, facts=facts, key_has_tpm=caller.tpm is not None)

    def _with_room(self, paused: Record, change: Change | None) -> Change | None:
        """Counts the call on its key and its item. Where the item is full, it is decided again without that item.

        With no room anywhere, it keeps its place in the queue, and is tried again soon.
        """
        full: set[str] = set()
        with suppress(TooMany):
            if paused.key_has_tpm and paused.facts.key:
                run_inline(capacity.take_for_key(self.callers[paused.facts.key.id], paused.request, paused.facts))
            while change:
                if run_inline(capacity.move(change.record, self.policy, item := item_of(change.record))):
                    return change
                full.add(item)
                change = reconsidered(paused, self.payer, self.policy, self.now, frozenset(full))
            run_inline(capacity.give_back_all(paused, self.policy))
        self.unfit.add(paused.id)
        self.unfit_until = min(self.unfit_until, self.now + FULL_FOR)
        return None

    def _commit(self, changes: list[Change]) -> list[Outcome | Exception]:
        booked = set()
        try:
            outcomes = commit_and_announce(self.payer, changes, "decision.resumed", self.now)
            booked = {each.record.id for each, outcome in zip(changes, outcomes, strict=True) if outcome is None}
            return outcomes
        finally:
            for record in (each.record for each in changes if each.record.id not in booked):
                run_inline(capacity.give_back_all(record, self.policy))

    def _requeue(self, ids: list[str], **place: object) -> None:
        Ticket.objects.filter(id__in=ids, status="paused").exclude(**place).update(**place)


def item_of(record: Record) -> str:
    assert record.decision.selected
    return record.decision.selected.item


def reconsidered(
    record: Record, payer: Payer, policy: Snapshot, now: datetime, full: frozenset[str] | None = None
) -> Change | None:
    """The change that would run a paused decision under the present policy, or None if it could not run."""
    request = with_required_tags(record.request, payer)
    facts = run_inline(note_moment(replace(record.facts, now=now, at_capacity=full), request, payer))
    if decision := reconfirm(policy, request, facts, record.decision):
        record = replace(record, decided_version=record.decided_version or record.policy_version)
    else:
        if virtual := virtual_asked(policy, request, facts):
            run_inline(note_for_rules(facts, policy, virtual, request, payer, None))
        decision, record = decide(policy, request, facts), replace(record, request=request, facts=facts)
    limits = payer.limits_for(spender_of(record))
    if not decision.selected or missing_rate(decision, limits) or (limits and is_too_large(decision)):
        return None
    if payer.prepaid and not request.user_id:
        return None
    resumed = advanced(
        record,
        decision=decision,
        status="run",
        policy_version=policy.version,
        resumed_at=now,
        expires_at=deadline(record, now),
        why=None,
        reason=None,
        blocked=None,
    )
    return Change(resumed := holding(resumed, limits), [hold_line(resumed)], limits)
