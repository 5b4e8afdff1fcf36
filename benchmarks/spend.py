"""/v1/spend for one month, before and after that month's ledger grows tenfold."""

import statistics
import time
from collections.abc import Iterator

from benchmarks.report import Result
from benchmarks.stage import Stage
from tests.support.deployment import Deployment
from tests.support.processes import eventually

CALLS = 100_000
_MONTH = "since=2020-03-01&until=2020-04-01"
_QUERIES = {
    **{f"by {by}": f"group_by={by}&{_MONTH}" for by in ("project", "user", "key", "item", "day", "metadata.team")},
    "by item, in one project": f"group_by=item&project=default&{_MONTH}",
    "by user, for a month in Berlin": "group_by=user&since=2020-02-29T23:00:00Z&until=2020-03-31T22:00:00Z",
}
# 500 users, 50 keys, 20 models and 10 teams in five projects, spread evenly over the month.
_FILL = """
    INSERT INTO billing_entry (created_at, period_at, project, user_id, decision_id, line, kind, held, cost, credits,
                               item, billed_as, requested, policy_version, key_id, metadata, detail)
    SELECT at, at, (ARRAY['default', 'a', 'b', 'c', 'd'])[1 + n % 5], 'user-' || n % 500, 'rrt-' || n, 0, 'charge', 0,
           1000 + n % 997, 80000, 'item-' || n % 20, 'auto', 'auto', 1, 'key-' || n % 50,
           jsonb_build_object('team', 'team-' || n % 10), '{{"tokens": {{"input": 1000, "output": 100}}}}'
    FROM generate_series({first}, {last}) AS n, LATERAL (
        SELECT timestamptz '2020-03-01Z' + (n - {first})::float / ({last} - {first} + 1) * interval '744 hours' AS at
    ) AS spread
"""


def spend(stage: Stage, calls: int = CALLS) -> Iterator[Result]:
    """/v1/spend for a month of 100,000 calls, and of a million."""
    with Deployment(services=True) as deployment:
        small, large = (_timed(deployment, *span, 5 * stage.rounds) for span in ((1, calls), (calls + 1, 10 * calls)))
    for name in _QUERIES:
        basis = f"{small[name] * 1000:.1f} ms at {calls:,} calls, {large[name] * 1000:.1f} ms at {10 * calls:,}"
        yield Result(f"Spend {name}, at ten times the ledger", large[name] / small[name], at_most=2, basis=basis)


def _timed(deployment: Deployment, first: int, last: int, times: int) -> dict[str, float]:
    """Adds the calls from `first` to `last`, waits until the worker has summed them, and times each query."""
    deployment.postgres.sql(_FILL.format(first=first, last=last))
    summed = "SELECT 1 FROM spend_progress WHERE last_entry = (SELECT max(id) FROM billing_entry)"
    eventually(lambda: deployment.postgres.sql(summed), 900)
    deployment.postgres.sql("VACUUM ANALYZE")
    assert sum(each["calls"] for each in deployment.api.get(f"/v1/spend?{_MONTH}")["data"]) == last

    def once(query: str) -> float:
        started = time.perf_counter()
        assert deployment.api.get(f"/v1/spend?{query}").status == 200
        return time.perf_counter() - started

    return {name: statistics.median(once(query) for _ in range(times)) for name, query in _QUERIES.items()}
