"""This version beside the last release."""

import contextlib
from collections.abc import Iterator

from benchmarks import load
from benchmarks.report import Result
from benchmarks.stage import BUDGETED, CHAT, Stage, chats, target_on
from tests.upgrade.release import released_environment

_BINDINGS = {"no budget": (), "under a budget": ("--project", BUDGETED)}


def release(stage: Stage) -> Iterator[Result]:
    """Chat calls a second, beside the last release. Each has a new database."""
    targets = {}
    with contextlib.ExitStack() as cleanup:
        for version, env in (("this", None), ("last", released_environment())):
            deployment = stage.deploy(cleanup, env)
            for label, binding in _BINDINGS.items():
                key = deployment.run("key", "create", label, "--role", "service", *binding).stdout.strip()
                targets[f"{version}, {label}"] = target_on(deployment, CHAT, chats(), key)
        rates = stage.rates(targets)
    for label in _BINDINGS:
        measure = f"Gateway rate, {label}, to the last release's"
        yield load.ratio(measure, rates[f"this, {label}"], rates[f"last, {label}"], at_least=1)
