"""Writes records to the results table. A later revision replaces an earlier one, so writing twice is harmless."""

from collections.abc import Iterable
from typing import Any

from django.db import connection, transaction

from routingplane.audit.models import Result
from routingplane.audit.record import Record, encode
from rules.runtime import database
from trials import counter

_COLUMNS = {
    "id": "text",
    "created_at": "timestamptz",
    "revision": "int",
    "status": "text",
    "code": "text",
    "project": "text",
    "user_id": "text",
    "scene": "text",
    "agent": "text",
    "strategy": "text",
    "rule": "text",
    "requested": "text",
    "item": "text",
    "tier": "text",
    "routed": "bool",
    "in_trial": "bool",
    "policy_version": "int",
    "action_result_id": "text",
    "action_result_version": "int",
    "parent": "text",
    "estimate": "bigint",
    "cost": "bigint",
    "credits": "bigint",
    "input_tokens": "bigint",
    "output_tokens": "bigint",
    "outcome": "text",
    "latency_ms": "int",
    "record": "text",
}
_INSERT = f"INSERT INTO audit_result ({', '.join(_COLUMNS)})"
_UPSERT = f"""ON CONFLICT (id) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in list(_COLUMNS)[2:])}
    WHERE audit_result.revision < excluded.revision"""
# One JSON parameter costs a tenth of what adapting each value does.
_POSTGRES = f"""{_INSERT} SELECT {", ".join(f"(r->>{n})::{kind}" for n, kind in enumerate(_COLUMNS.values()))}
    FROM jsonb_array_elements(%s::jsonb) AS r {_UPSERT}"""
_SQLITE = f"{_INSERT} VALUES ({', '.join(['%s'] * len(_COLUMNS))}) {_UPSERT}"
_MAX_AMOUNT = 2**63 - 1


def row(record: Record) -> list[Any]:
    request, decision, settlement = record.request, record.decision, record.settlement
    choice, call = record.choice, settlement.call if settlement else None
    tokens = call.tokens if call else None
    return [
        record.id,
        record.created_at,
        record.revision,
        record.status,
        record.code or decision.code or "",
        request.project,
        request.user_id or "",
        request.scene,
        request.agent or "",
        decision.strategy or "",
        decision.rule.id if decision.rule else "",
        decision.requested.item if decision.requested else "",
        choice.item if choice else "",
        choice.tier if choice else "",
        decision.routed,
        record.facts.in_trial,
        record.policy_version,
        request.action_result_id or "",
        request.action_result_version or 0,
        record.facts.escalation.parent if record.facts.escalation else "",
        decision.estimate and min(decision.estimate, _MAX_AMOUNT),
        record.booked,
        settlement.credits if settlement else None,
        tokens.input if tokens else None,
        tokens.output if tokens else None,
        call.outcome if call else "",
        call.latency_ms if call else None,
        encode(record).decode(),
    ]


@transaction.atomic
def write(records: Iterable[Record]) -> None:
    newest = {record.id: record for record in sorted(records, key=lambda record: (record.id, record.revision))}
    rows = [row(record) for record in newest.values()]
    with connection.cursor() as cursor:
        if database.is_postgres():
            cursor.execute(_POSTGRES, [encode(rows).decode()])
        else:
            stamp = connection.ops.adapt_datetimefield_value
            cursor.executemany(_SQLITE, [(each[0], stamp(each[1]), *each[2:]) for each in rows])
    counter.note(
        (record.request.user_id, record.trial_number, record.created_at)
        for record in newest.values()
        if record.trial_number and record.request.user_id
    )


def annotate(record: Record, **columns: Any) -> None:
    """Set columns that are not part of the record, on a decision whose row may not have been written yet."""
    write([record])
    Result.objects.filter(id=record.id).update(**columns)
