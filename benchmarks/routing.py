"""`POST /v1/route`, with the trial and the audit on."""

import time
from collections.abc import Callable, Iterator

from benchmarks import load
from benchmarks.policies import route_requests
from benchmarks.report import Result
from benchmarks.stage import Stage

ROUTE = "/v1/route"


def route(stage: Stage) -> Iterator[Result]:
    """Decisions a second beside an empty DRF view, with and without a budget, and the memory then used."""
    empty, plain, budgeted = stage.rates(
        {
            "empty": stage.ours("/v1/ping"),
            "plain": stage.ours(ROUTE, route_requests()),
            "budgeted": stage.ours(ROUTE, route_requests(), budgeted=True),
        }
    ).values()
    yield load.ratio("Route rate, no budget, to an empty DRF view's", plain, empty, at_least=0.5)
    yield load.ratio("Route rate under a budget, to that with none", budgeted, plain, at_least=0.5)
    yield Result("Memory of a web process", load.megabytes(stage.deployment.webs[0])[0], " MB", at_most=150)


def scale(stage: Stage) -> Iterator[Result]:
    """Decisions a second under a policy ten times as large."""
    target = stage.ours(ROUTE, route_requests())
    stage.warm_up(target)

    def under(rules: int, items: int) -> Callable[[], load.Rate]:
        def run() -> load.Rate:
            stage.publish(rules, items)
            return load.rate(target, stage.seconds)

        return run

    # The small policy goes last, since the other measures expect it.
    rounds = load.interleave(stage.rounds, {"large": under(1000, 200), "small": under(100, 20)})
    large, small = map(load.median_rate, rounds.values())
    yield load.ratio("Route rate at 1,000 rules and 200 items, to 100 and 20", large, small, at_least=0.7)


def sql(stage: Stage) -> Iterator[Result]:
    """Statements that PostgreSQL logs for warm requests, less those it logs in as long a time with none."""
    deployment, count = stage.deployment, 1000
    postgres, target = deployment.postgres, stage.ours(ROUTE, route_requests()[:50])
    load.latencies(target, count)

    def set_logging(level: str) -> None:
        postgres.sql(f"alter system set log_statement = '{level}'")
        postgres.sql("select pg_reload_conf()")
        time.sleep(0.5)

    def logged() -> int:
        return postgres.log.count("LOG:")

    deployment.worker.stop()  # or its writing of the audit would be counted
    set_logging("all")
    at_start, started = logged(), time.monotonic()
    load.latencies(target, count)
    busy = logged() - at_start
    time.sleep(time.monotonic() - started)
    idle = logged() - at_start - busy
    set_logging("none")
    deployment.worker.start()
    load.wait_until_idle(target.processes)
    basis = f"{busy} statements during {count:,} requests, {idle} while idle"
    # The allowance is for timers, which tick a few times more in one span than in the other.
    yield Result("SQL statements for a warm route", max(busy - idle, 0) / count, "", at_most=0.01, basis=basis)
