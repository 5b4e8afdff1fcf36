"""Results as CSV or JSON Lines, written as they are read."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

import msgspec
from django.db.models import QuerySet

from routingplane.audit.listing import every
from routingplane.audit.models import Result
from routingplane.audit.record import decode
from routingplane.audit.rows import COLUMNS, Row
from rules.engine.money import spell

FORMATS = ("csv", "jsonl")
_AMOUNTS = {
    "estimate": "estimate_usd",
    "cost": "cost_usd",
    "credits": "credits",
    "cost_correction": "cost_correction_usd",
    "credits_correction": "credits_correction",
}
# New columns go last, since programs read these files.
_LAST = ("key_id", "protocol", "warmth", "estimated", "unpriced")
_NEWEST = ("judging", "judge_score", "judged_by", "rollout", "arm")
_PLAIN = [name for name in COLUMNS if name not in ("record", "revision", *_LAST, *_NEWEST)]
HEADER = [*(_AMOUNTS.get(name, name) for name in _PLAIN), "why", "session_id", "task", "metadata"]
HEADER += [*_LAST, "key_name", *_NEWEST]
_AMOUNT_PLACES = [_PLAIN.index(name) for name in _AMOUNTS]
_TIME_PLACES = [_PLAIN.index(name) for name in ("created_at", "period_at")]
_OUTSIDE = _PLAIN.index("outside")
_METADATA = HEADER.index("metadata")
_LINES_AT_ONCE = 100
_encoder = msgspec.json.Encoder()


def _values(row: Row, amount: type) -> list[Any]:
    values = [getattr(row, name) for name in _PLAIN]
    for place in _AMOUNT_PLACES:
        if values[place] is not None:
            values[place] = amount(spell(values[place]))
    record = decode(row.record)
    request = record.request
    values += [record.why or record.decision.why, request.session_id, request.task, request.metadata or {}]
    values += [*(getattr(row, name) for name in _LAST), record.facts.key.name if record.facts.key else ""]
    return values + [getattr(row, name) for name in _NEWEST]


def csv_rows(sources: list[QuerySet[Result]]) -> Iterator[list[Any]]:
    for row in every(sources, COLUMNS):
        values = _values(row, Decimal)
        for place in _TIME_PLACES:
            # With no zone after it, a spreadsheet takes this for a time.
            values[place] = values[place].replace(tzinfo=None).isoformat(" ", "milliseconds")
        values[_METADATA] = _encoder.encode(values[_METADATA]).decode() if values[_METADATA] else ""
        yield values


def _object(row: Row) -> dict[str, Any]:
    values = _values(row, str)
    values[_OUTSIDE] = msgspec.Raw(row.outside or "[]")
    return {name: None if value == "" else value for name, value in zip(HEADER, values, strict=True)}


def jsonl_chunks(sources: list[QuerySet[Result]]) -> Iterator[bytes]:
    objects = map(_object, every(sources, COLUMNS))
    while chunk := _encoder.encode_lines(islice(objects, _LINES_AT_ONCE)):
        yield chunk
