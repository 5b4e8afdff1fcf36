"""What a decision adds to the rollups. A changed row is taken away as it was, and added as it is."""

import json
from bisect import bisect_left
from collections.abc import Iterable
from operator import add, sub
from typing import NamedTuple

import msgspec
from django.db import connection
from django.utils import timezone

from routingplane.audit.rows import Row
from rules.engine.vocabulary import CATEGORIES

HOUR = 3600
# Input sizes at which providers change their rates. Calls between two of them are priced alike on any one model.
SIZES = (32_000, 128_000, 200_000, 256_000, 272_000)


class Cell(NamedTuple):
    """All that the rollups tell apart. `size` is None unless it is a settled, priced call to a language model."""

    hour: int
    project: str
    scene: str = ""
    status: str = ""
    code: str = ""
    budget: str = ""
    agent: str = ""
    strategy: str = ""
    rule: str = ""
    outside: str = ""
    chosen: str = ""
    item: str = ""
    tier: str = ""
    routed: bool = False
    escalation: bool = False
    size: int | None = None

    @property
    def outside_rules(self) -> list[str]:
        return json.loads(self.outside or "[]")


class Sums(NamedTuple):
    """`priced` counts the settled calls whose cost is known. `timed` counts the good ones whose latency is."""

    requests: int = 0
    ran: int = 0
    resumed: int = 0
    trial_requests: int = 0
    trial_starts: int = 0
    escalated: int = 0
    cost: int = 0
    credits: int = 0
    settled: int = 0
    failed: int = 0
    priced: int = 0
    priced_cost: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    timed: int = 0
    latency_ms: int = 0
    scored: int = 0
    score: float = 0
    cost_squares: float = 0
    latency_squares: float = 0
    score_squares: float = 0


Cells = dict[tuple, tuple]
NOTHING = Sums()
_APPEND = "INSERT INTO audit_change (created_at, cells) VALUES (%s, %s)"
decode = msgspec.json.Decoder(list[tuple[Cell, tuple]]).decode


def _counted(row: Row) -> tuple[tuple, tuple]:
    """A Cell and its Sums, as plain tuples: this runs for every record."""
    settled = row.status == "settled"
    priced = settled and row.cost is not None and not row.unpriced
    timed = row.outcome == "ok" and row.latency_ms is not None
    cost, score, tokens = row.cost or 0, row.score or 0, row.input_tokens or 0
    priced_cost, latency = cost if priced else 0, (row.latency_ms or 0) if timed else 0
    cell = (
        int(row.period_at.timestamp() // HOUR),
        row.project,
        row.scene,
        row.status,
        row.code,
        row.budget,
        row.agent,
        row.strategy,
        row.rule,
        row.outside,
        row.chosen,
        row.item,
        row.tier,
        row.routed,
        row.parent != "",
        bisect_left(SIZES, tokens) if priced and row.scene not in CATEGORIES else None,
    )
    return cell, (
        1,
        row.status != "rejected" and not row.budget,
        row.period_at != row.created_at,
        row.in_trial,
        row.in_trial and row.trial_number == 1,
        row.escalated_to != "",
        cost,
        row.credits or 0,
        settled,
        settled and (row.outcome != "ok" or row.failed_attempts > 0),
        priced,
        priced_cost,
        tokens,
        row.output_tokens or 0,
        row.cache_read_tokens or 0,
        row.cache_write_tokens or 0,
        row.cache_write_1h_tokens or 0,
        timed,
        latency,
        row.score is not None,
        score,
        float(priced_cost) ** 2,
        float(latency) ** 2,
        score**2,
    )


def tally(added: Iterable[Row], removed: Iterable[Row] = ()) -> Cells:
    cells: Cells = {}
    for operation, rows in ((add, added), (sub, removed)):
        for cell, sums in map(_counted, rows):
            cells[cell] = tuple(map(operation, cells.get(cell, NOTHING), sums))
    return cells


def note(cells: Cells) -> None:
    """Call in the transaction that changed the rows, so that the rollups hear of it exactly once."""
    if changed := [(cell, sums) for cell, sums in cells.items() if any(sums)]:
        with connection.cursor() as cursor:
            now = connection.ops.adapt_datetimefield_value(timezone.now())
            cursor.execute(_APPEND, [now, msgspec.json.encode(changed).decode()])
