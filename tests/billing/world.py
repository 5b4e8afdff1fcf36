"""A small world for tests of money. At these prices, a thousand tokens of `dollar` cost one dollar."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import uuid4

import pytest

from billing import balances, projects, verification, wallets
from billing.models import Budget, Entry
from routingplane.audit import store, writer
from routingplane.core.threads import run_inline
from routingplane.pipeline import holds, resuming, routing, settling
from rules.engine.money import NANO

NOW = datetime(2031, 3, 12, 12, tzinfo=UTC)
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


def item(id, rate, **fields):
    price = None if rate is None else {"input": rate, "output": rate}
    return {"id": id, "provider": "acme", "price": price, **fields}


ITEMS = [
    item("dollar", 1000, order=1, credits={"input": 2000, "output": 2000}),
    item("dime", 100, order=2),
    item("unpriced", None, order=3),
]
RULES = [{"id": "all", "target": {"model": "dollar", "fallbacks": ["dime", "unpriced"]}}]


@pytest.fixture
def world(set_policy):
    set_policy(items=ITEMS, rules=RULES)
    yield set_policy
    assert differences() == []


def project(id="default", **terms):
    return projects.save_project(id, projects.ProjectTerms(**terms))


def budget(cap, name="cap", project="default", **terms):
    return projects.save_budget(project, name, projects.BudgetTerms(str(cap), **terms), "tests")


def grant(credits, user_id="ann", now=NOW, reference=None, **terms):
    """At the model `dollar`, one dollar is billed as two credits."""
    terms = wallets.GrantTerms(str(credits), reference or uuid4().hex, **terms)
    return wallets.grant("default", user_id, terms, "tests", now)


def wallet(user_id="ann", now=NOW):
    """The balance and what is held, in credits."""
    found = wallets.contents("default", user_id, now)
    return usd(found.balance), usd(found.held)


def ask(dollars=1, now=NOW, model="dollar", **request):
    asked = routing.RouteRequest(model=model, input_tokens=round(dollars * 1000), max_output_tokens=0, **request)
    return run_inline(routing.route(asked, now=now)).record


def tokens(count):
    return {"prompt_tokens": count, "completion_tokens": 0}


def settle(record, dollars=1, now=NOW, **report):
    return run_inline(settling.report(found(record), settling.Report(tokens(round(dollars * 1000)), **report), now))


def spend(dollars=1, now=NOW, **request):
    return settle(ask(dollars, now, **request), dollars, now)


def cancel(record, now=NOW):
    return run_inline(holds.cancel(found(record), now))


def turn(now=NOW):
    """What the schedule does."""
    holds.expire_due(now)
    resuming.resume(now)
    writer.drain()


def found(record):
    return store.find(record.id)


def statuses(*records):
    return [found(each).status for each in records]


def usd(nanos):
    return float(Decimal(nanos) / NANO)


def standing(name="cap", now=NOW, user_id=None):
    """Spent and held, in dollars."""
    stands = balances.standing(projects.Limit(Budget.objects.get(name=name)), user_id, now)
    return usd(stands.spent), usd(stands.held)


def kinds(record):
    return list(Entry.objects.filter(decision_id=record.id).order_by("id").values_list("kind", flat=True))


def differences():
    verification.verify((seen := []).append)
    return seen
