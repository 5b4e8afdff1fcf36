"""Ledger entries written straight to the table, for tests of the reports that read it."""

from datetime import UTC, datetime
from itertools import count

from billing.models import Entry

MARCH = datetime(2031, 3, 1, tzinfo=UTC)
_numbers = count()


def book(cost=1, at=MARCH, kind="charge", **columns):
    usual = {"project": "default", "item": "dime", "decision_id": f"rrt-{next(_numbers)}"}
    return Entry.objects.create(kind=kind, cost=cost, created_at=at, period_at=at, **usual | columns)
