"""Fills the results table to any size. One day goes through the engine and the writer; SQL repeats it for the rest."""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import islice

import msgspec
from django.db import connection

from benchmarks.policies import route_requests
from routingplane.audit import results, rollups, writer
from routingplane.audit.models import Rollup
from routingplane.audit.record import Call, Record, Settlement, new_id
from routingplane.audit.retention import midnight
from routingplane.audit.rows import COLUMNS
from rules import snapshot
from rules.engine.decide import decide
from rules.engine.pricing import Tokens
from rules.engine.request import Facts, Request

DAYS = 90
PROJECTS = ["default", *(f"project-{number}" for number in range(1, 8))]
# Values that only a few decisions have, all of them on the first day: the hardest case for a list that is newest first.
RARE = {
    "project": "rare",
    "user_id": "rare",
    "scene": "audio",
    "agent": "rare",
    "strategy": "escalation",
    "rule": "rare",
    "item": "rare",
    "status": "cancelled",
    "policy_version": 1000,
}
_SHIFT = "ago * interval '1 day'"
_MICROSECONDS = f"(extract(epoch FROM created_at - {_SHIFT}) * 1000000)::bigint"
_EARLIER = {
    "id": f"'rrt-' || lpad(to_hex({_MICROSECONDS}), 15, '0') || right(id, 14)",
    "created_at": f"created_at - {_SHIFT}",
    "period_at": f"period_at - {_SHIFT}",
    "policy_version": f"{DAYS} - ago",
    "item": "CASE WHEN ago > 45 AND item = 'item-0' THEN 'retired' ELSE item END",
    "action_result_id": "CASE action_result_id WHEN '' THEN '' ELSE action_result_id || '-' || ago END",
}


def _day(count: int, starts: datetime) -> Iterator[Record]:
    policy, draw = snapshot.live.fresh(), random.Random(3)
    bodies = [(body.pop("prompt"), msgspec.convert(body, Request)) for body in route_requests()]
    for number in range(count):
        prompt, request = draw.choice(bodies)
        request = msgspec.structs.replace(
            request,
            project=draw.choices(PROJECTS, range(len(PROJECTS), 0, -1))[0],
            user_id=f"user-{draw.randrange(count // 10 + 1)}",
            action_result_id=f"action-{number}" if number % 5 == 0 else None,
        )
        if number % 4 == 0:
            request.model, request.agent = None, f"agent-{draw.randrange(12)}"
        elif number % 101 == 0:
            request.model = "nonesuch"
        now = starts + timedelta(number / count)
        facts = Facts(new_id(now), now, draw.random() < 0.1, had_prompt=True, patterns=policy.patterns.matches(prompt))
        decision = decide(policy, request, facts)
        record = Record(facts.seed, request, facts, decision, "rejected", policy.version, now)
        if decision.selected:
            call = Call(decision.selected.item, "ok", Tokens(request.input_tokens or 0, 300), draw.randrange(300, 4000))
            record.status, record.settlement = "settled", Settlement(call, "auto", decision.estimate, 10**8, now)
        yield record


def _run(statement: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SET maintenance_work_mem = '1GB'; SET max_parallel_maintenance_workers = 0")
        cursor.execute(statement)
    connection.close()


def fill(size: int) -> float:
    """Returns the seconds that each record of the first day took to be written and rolled up."""
    _run("TRUNCATE audit_result, audit_rollup, audit_change; DELETE FROM runtime_stamp WHERE topic = 'pruned'")
    records, spent = _day(size // DAYS, midnight(datetime.now(UTC).date())), 0.0
    while batch := list(islice(records, writer.BATCH)):
        started = time.perf_counter()
        results.write(batch)
        spent += time.perf_counter() - started
    started = time.perf_counter()
    rollups.fold()
    spent += time.perf_counter() - started

    with connection.cursor() as cursor:
        cursor.execute("SELECT indexname, indexdef FROM pg_indexes WHERE tablename = 'audit_result'")
        indexes = dict(cursor.fetchall())
    del indexes["audit_result_pkey"]
    _run(f"""
        CREATE TEMPORARY TABLE one_day AS SELECT * FROM audit_result ORDER BY id;
        TRUNCATE audit_result;
        DROP INDEX {", ".join(indexes)};
        ALTER TABLE audit_result DROP CONSTRAINT audit_result_pkey, SET UNLOGGED;
        DO $$ BEGIN FOR ago IN REVERSE {DAYS - 1}..0 LOOP
            INSERT INTO audit_result ({", ".join(COLUMNS)})
            SELECT {", ".join(_EARLIER.get(name, name) for name in COLUMNS)} FROM one_day;
            IF ago = {DAYS - 1} THEN
                UPDATE audit_result SET {", ".join(f"{name} = {value!r}" for name, value in RARE.items())}
                WHERE id IN (SELECT id FROM audit_result LIMIT 5);
            END IF;
        END LOOP; END $$
    """)
    kept = [field.name for field in Rollup._meta.fields if field.name not in ("id", "starts")]
    _run(f"""
        INSERT INTO audit_rollup (id, starts, {", ".join(kept)})
        SELECT gen_random_uuid(), starts - {_SHIFT}, {", ".join(kept)}
        FROM generate_series(1, {DAYS - 1}) AS ago, audit_rollup ORDER BY ago DESC
    """)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(_run, indexes.values()))
    _run("ALTER TABLE audit_result ADD PRIMARY KEY (id); ANALYZE audit_result, audit_rollup")
    return spent / (size // DAYS)
