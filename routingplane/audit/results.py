"""Writes records to the results table. A later revision replaces an earlier one, so writing twice is harmless.

Every change to a row is noted for the rollups in the same transaction.
"""

from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any

from django.db import transaction
from msgspec.structs import astuple, replace

from billing.models import Entry, Ticket
from routingplane.audit import rollout_evidence
from routingplane.audit.aggregate import HOUR, Cell, Sums, note, tally
from routingplane.audit.models import Result
from routingplane.audit.record import Record, decode
from routingplane.audit.rows import COLUMNS, WITHOUT_RECORD, Row, row
from routingplane.core.bulk import IdIn, Insert
from rules import snapshot
from rules.engine.vocabulary import SYSTEM_PROVIDER
from trials import counter

_insert = Insert(Result, COLUMNS, "DO NOTHING")
_replace = Insert(Result, COLUMNS, f"DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in COLUMNS[2:])}")


def _locked(ids: Iterable[str], columns: tuple[str, ...] = WITHOUT_RECORD) -> dict[str, Row]:
    """In order of id, so that two writers cannot deadlock."""
    if not (ids := list(ids)):
        return {}
    found = Result.objects.filter(IdIn(ids)).order_by("id").select_for_update().values_list(*columns)
    return {values[0]: Row(*values) for values in found}


@transaction.atomic
def write(records: Iterable[Record]) -> None:
    newest = {record.id: record for record in sorted(records, key=lambda record: (record.id, record.revision))}
    rows = [row(record) for record in newest.values()]
    # A first revision replaces nothing, so it need not look.
    earlier = _locked(each.id for each in rows if each.revision)
    missing = [each for each in rows if each.id not in earlier]
    inserted = _insert([astuple(each) for each in missing])
    # Another writer got these in since the look.
    earlier |= _locked(each.id for each in missing if each.revision and each.id not in inserted)
    later = [each for each in rows if each.id in earlier and each.revision > earlier[each.id].revision]
    for each in later:
        each.inherit(earlier[each.id])
    _replace([astuple(each) for each in later])
    written = [*later, *(each for each in missing if each.id in inserted)]
    note(tally(written, [earlier[each.id] for each in later]))
    settled_before = {each.id for each in earlier.values() if each.status == "settled"}
    rollout_evidence.note_settled(newest[each.id] for each in written if each.rollout and each.id not in settled_before)
    counter.note(
        (record.request.user_id, number, record.created_at)
        for record in newest.values()
        if (number := record.counted_in_trial) and record.request.user_id
    )


def annotate(record: Record, **columns: Any) -> None:
    """Set columns that are not part of the record, on a decision whose row may not have been written yet."""
    annotate_all([(record, columns)])


@transaction.atomic
def annotate_all(annotations: Sequence[tuple[Record, dict[str, Any]]]) -> None:
    """`annotate` for many decisions, in a fixed number of statements."""
    write(record for record, _ in annotations)
    before = _locked({record.id for record, _ in annotations}, COLUMNS)
    after = dict(before)
    for record, columns in annotations:
        after[record.id] = replace(after[record.id], **columns)
    _replace([astuple(each) for each in after.values()])
    note(tally(after.values(), before.values()))
    records = {record.id: record for record, _ in annotations}
    rollout_evidence.note_scored((record, before[key], after[key]) for key, record in records.items())


@transaction.atomic
def correct(entries: Iterable[Entry]) -> None:
    """Add ledger corrections to their decisions and the rollups. Call once, in the transaction that books them."""
    entries = list(entries)
    ids = {entry.decision_id for entry in entries}
    # Read before the results, since that is the way a record moves.
    on_their_way = [decode(text) for text in Ticket.objects.filter(id__in=ids).values_list("record", flat=True)]
    _locked(ids)
    write(on_their_way)
    before = _locked(ids, COLUMNS)
    after = {decision_id: copy(each) for decision_id, each in before.items()}
    for entry in entries:
        if entry.decision_id in after:
            after[entry.decision_id].correct(entry.cost, entry.credits)
            if (entry.detail or {}).get("was_unpriced"):
                after[entry.decision_id].unpriced = False
        else:
            _correct_pruned(entry)
    _replace([astuple(each) for each in after.values()])
    note(tally(after.values(), before.values()))


def _correct_pruned(entry: Entry) -> None:
    """The ledger knows the project and the model, but no longer the scene, agent or rule."""
    items = snapshot.live.get().items
    model, billed = items.get(entry.item), items.get(entry.requested or entry.billed_as)
    cell = Cell(
        int(entry.period_at.timestamp() // HOUR),
        entry.project,
        status="settled",
        item=entry.item,
        tier=model.tier if model else "",
        routed=bool(billed and billed.item.provider == SYSTEM_PROVIDER),
        size=0 if model and model.category == "llm" else None,
    )
    note({cell: Sums(cost=entry.cost or 0, priced_cost=entry.cost or 0, credits=entry.credits or 0)})
