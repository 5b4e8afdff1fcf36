"""How the rate grows with the number of web processes."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks import load
from benchmarks.policies import route_requests
from benchmarks.report import Result
from benchmarks.routing import ROUTE
from benchmarks.stage import CHAT, Stage, chats
from tests.support.deployment import Web
from tests.support.processes import eventually

COUNTS = (1, 2, 4)


def processes(stage: Stage) -> Iterator[Result]:
    """Routes and budgeted gateway calls a second, with one, two and four web processes on one port."""
    targets = {
        "Route rate": stage.ours(ROUTE, route_requests()),
        "Gateway rate under one budget": stage.ours(CHAT, chats(), budgeted=True),
    }
    with contextlib.ExitStack() as servers:
        webs = {count: servers.enter_context(_web(stage, count)) for count in COUNTS}
        for count, web in webs.items():
            eventually(partial(_all_listen, web, count), 120, f"{count} web processes listen")
        for measure, target in targets.items():
            on_each = {
                str(count): replace(target, port=web.port, processes=[web, *target.processes])
                for count, web in webs.items()
            }
            one, *more = stage.rates(on_each).values()
            for count, rate in zip(COUNTS[1:], more, strict=True):
                # No target: the load, PostgreSQL, Redis and the worker take their share of the same cores.
                yield load.ratio(f"{measure} with {count} processes, to one, on {os.cpu_count()} cores", rate, one)


def _web(stage: Stage, count: int) -> Web:
    web = Web(f"web-of-{count}", stage.deployment.directory, stage.deployment.env)
    web.command[web.command.index("--workers") + 1] = str(count)
    return web


def _all_listen(web: Web, count: int) -> bool:
    """The first process to start answers the probe. Load that began then would keep all its connections on that one."""
    sockets = [[each.status for each in member.net_connections("tcp")] for member in web.family()[1:]]
    return sum("LISTEN" in statuses for statuses in sockets) >= count
