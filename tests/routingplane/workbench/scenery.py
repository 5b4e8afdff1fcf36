"""Policies and traffic for the tests of replay, the playground and shadow rules."""

import msgspec

from billing import projects
from billing.projects import BudgetTerms, ProjectTerms
from routingplane.audit import writer
from routingplane.core.threads import run_inline
from routingplane.pipeline import settling
from routingplane.pipeline.routing import RouteRequest, route
from rules import publish
from tests.rules.policies import document


def go_live(*rules, **sections):
    publish.apply(made := document(*rules, **sections), "tests")
    return made


def send(now=None, **fields):
    """An Auto request that is estimated at $0.006 on haiku, $0.01 on flash and $0.018 on sonnet."""
    asked = {"model": "auto", "input_tokens": 1000, "max_output_tokens": 1000, **fields}
    return audited(run_inline(route(msgspec.convert(asked, RouteRequest), now=now)).record)


def settle(record, input, output):
    usage = {"prompt_tokens": input, "completion_tokens": output}
    return audited(run_inline(settling.report(record, settling.Report(usage=usage))))


def audited(record):
    """On PostgreSQL, a record that moved money waits in its ticket for the worker."""
    writer.drain()
    return record


def cap(project, usd):
    projects.save_project(project, ProjectTerms())
    projects.save_budget(project, "grant", BudgetTerms(usd), "tests")
