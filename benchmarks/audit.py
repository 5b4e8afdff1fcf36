"""The dashboard, lists, search, export and pruning at two sizes, on PostgreSQL. Run it as `python -m benchmarks.audit`.

The decisions cover 90 days, eight projects, 100 rules and 20 models. Ten million of them need 20 GB of disk.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import IO, Any
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import django
import psutil

from benchmarks.policies import policy
from benchmarks.report import Result, report
from tests.support.deployment import COMMAND, Deployment

TABLE = "/admin/audit/result/"
COMMON = {
    "project": "project-3",
    "user_id": "user-7",
    "scene": "agent",
    "agent": "agent-5",
    "strategy": "rule_based",
    "rule": "everyone",
    "item": "item-1",
    "status": "rejected",
    "policy_version": 30,
}
# Exports and pruning take this many of the days, so they grow with the table.
PART = 6


def _day(ago: int) -> str:
    return str(datetime.now(UTC).date() - timedelta(ago))


def _pages() -> dict[str, tuple[str, dict[str, Any]]]:
    from benchmarks.audit_table import DAYS, RARE
    from routingplane.audit.models import Result as Decision
    from routingplane.workbench.dashboard.home import TABS

    middle = Decision.objects.filter(period_at__gte=f"{_day(DAYS // 2)}T00:00Z").order_by("period_at")[0]
    lists = {
        "list: unfiltered": {},
        "list: a page 45 days in": {"before": f"{_day(DAYS // 2)}T00:00~"},
        "list: one day": {"since": _day(31), "until": _day(30)},
        **{f"list: common {name}": {name: value} for name, value in COMMON.items()},
        **{f"list: rare {name}": {name: value} for name, value in RARE.items()},
        "list: a busy model, retired 45 days ago": {"item": "retired"},
        "list: project, model and time": {"project": "project-3", "item": "item-1", "since": _day(13)},
        "search: decision": {"q": middle.id},
        "search: user": {"q": "user-7"},
        "search: action": {"q": "action-5-40"},
        "search: no match": {"q": "nobody"},
    }
    dashboards = {
        **{f"dashboard: {tab}": {"tab": tab} for tab in TABS},
        "dashboard: today, by the hour": {"since": _day(0)},
        "dashboard: 90 days": {"since": _day(DAYS - 1)},
        "dashboard: one project and scene": {"project": "project-3", "scene": "agent"},
    }
    return {
        name: (path, query) for path, kind in (("/admin/", dashboards), (TABLE, lists)) for name, query in kind.items()
    }


class Analyst:
    def __init__(self, site: Deployment) -> None:
        from django.contrib.auth.models import User
        from django.test import Client

        client = Client()
        client.force_login(User.objects.create_superuser("analyst"), "django.contrib.auth.backends.ModelBackend")
        self.site, self.headers = site, {"Cookie": f"sessionid={client.cookies['sessionid'].value}"}

    def open(self, path: str, query: dict[str, Any]) -> IO[bytes]:
        return urlopen(Request(f"{self.site.url}{path}?{urlencode(query)}", headers=self.headers))

    def milliseconds(self, path: str, query: dict[str, Any], rounds: int) -> float:
        readings = []
        for _ in range(rounds + 1):
            started = time.perf_counter()
            page = self.open(path, query).read()
            readings.append(1000 * (time.perf_counter() - started))
            assert b'role="alert"' not in page, query
            assert b"<tbody>" in page or query == {"q": "nobody"}, query
        return statistics.median(readings[1:])

    def export_megabytes(self, until: str, rows: int) -> float:
        """The web process's memory at its highest while it streams."""
        workers, peak, lines = self.site.webs[0].family(), 0, 0
        with self.open(TABLE, {"export": "csv", "until": until}) as reply:
            while chunk := reply.read(2**22):
                lines += chunk.count(b"\n")
                peak = max(peak, *(each.memory_info().rss for each in workers))
        assert lines == rows + 1
        return peak / 2**20


def _command_megabytes(site: Deployment, *arguments: str) -> float:
    command, peak = psutil.Popen([COMMAND, "audit", *arguments], env=site.env, stdout=subprocess.DEVNULL), 0
    while command.poll() is None:
        peak = max(peak, command.memory_info().rss)
        time.sleep(0.02)
    assert command.returncode == 0
    return peak / 2**20


def _measure(analyst: Analyst, size: int, rounds: int) -> dict[tuple[str, str], float]:
    from benchmarks.audit_table import DAYS, fill

    print(f"Filling in {size:,} decisions", flush=True)
    site, until, rows = analyst.site, _day(DAYS - 1 - PART), size // DAYS * PART
    figures = {("writing and rolling up a record", "µs"): 1e6 * fill(size)}
    print("Measuring", flush=True)
    for name, (path, query) in _pages().items():
        figures[name, "ms"] = analyst.milliseconds(path, query, rounds)
    figures["memory: CSV from the admin", "MB"] = analyst.export_megabytes(until, rows)
    exporting = ("export", "--format", "jsonl", "--until", until)
    figures["memory: JSON Lines by command", "MB"] = _command_megabytes(site, *exporting)
    figures["memory: pruning", "MB"] = _command_megabytes(site, "prune", "--days", str(DAYS - 1 - PART))
    assert not site.sql(f"SELECT 1 FROM audit_result WHERE period_at < '{until}T00:00Z' LIMIT 1")
    return figures


def measure(sizes: list[int], rounds: int) -> Iterator[Result]:
    with Deployment(services=True) as site:
        site.publish(policy(100, 20))
        site.worker.stop()
        os.environ.update(site.env, DJANGO_SETTINGS_MODULE="routingplane.settings")
        django.setup()
        from benchmarks.audit_table import PROJECTS

        for project in PROJECTS:
            site.api.put(f"/v1/projects/{project}", {})
        analyst = Analyst(site)
        small, large = (_measure(analyst, size, rounds) for size in sizes)
    for (name, unit), before in small.items():
        after, limit = large[name, unit], {"ms": 2, "MB": 1.2}.get(unit)
        basis = f"{before:,.0f} {unit} at {sizes[0]:,}; {after:,.0f} {unit} at {sizes[1]:,}"
        yield Result(name, after / before, at_most=limit, basis=basis)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.audit", description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=[1_000_000, 10_000_000], help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=7, help="requests for each page; default: %(default)s")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    return report(list(measure(options.sizes, options.rounds)))


if __name__ == "__main__":
    sys.exit(main())
