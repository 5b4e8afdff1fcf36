"""A gateway call is booked even if its process dies, or the database is away when it ends."""

from datetime import timedelta

import pytest
from django.utils import timezone

from billing.models import Entry, Ticket
from routingplane.audit import results, stream
from routingplane.audit.record import LEASE, Call
from routingplane.core import database
from routingplane.core.errors import Unavailable
from routingplane.core.threads import run_inline
from routingplane.pipeline import gateway_calls
from routingplane.pipeline.routing import GatewayRequest, RouteRequest, route
from routingplane.pipeline.sessions import store
from rules.engine.pricing import Tokens
from tests.billing.world import budget, found, project, turn, usd
from trials import counter

pytestmark = pytest.mark.usefixtures("world")
MOMENT = timedelta(seconds=1)


def call(now=None, **request):
    asked = RouteRequest(**{"model": "dollar", "input_tokens": 2000, "wait": False} | request)
    return run_inline(route(asked, gateway=GatewayRequest(1000), now=now)).record


def bill(record):
    return gateway_calls.Bill(record, [Call("dollar", "ok", Tokens(1000))])


def spent(record):
    return usd(sum(cost or 0 for cost in Entry.objects.filter(decision_id=record.id).values_list("cost", flat=True)))


@pytest.mark.parametrize("cap", [None, 10])
def test_a_call_whose_lease_lapses_is_booked_at_its_estimate_until_the_truth_comes(cap):
    project(on_expiry="release")
    if cap:
        budget(cap)
    record = call()
    turn(record.created_at + LEASE + MOMENT)
    (entry,) = Entry.objects.filter(decision_id=record.id, kind="expiry")
    assert (found(record).status, spent(record), entry.detail["estimated"]) == ("expired", 3, True)
    run_inline(gateway_calls.book(bill(record)))
    assert (found(record).status, spent(record)) == ("settled", 1)


def test_a_hold_lasts_as_long_as_its_lease_is_renewed_whatever_its_ttl():
    budget(10)
    record = call(timezone.now() - 10 * LEASE, ttl_seconds=1)
    gateway_calls._renew([record.id])
    turn(timezone.now())
    assert found(record).status == "run"


@pytest.mark.services
def test_a_call_whose_record_waits_in_redis_gets_its_lease_from_the_audit_writer(in_redis, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr("routingplane.audit.store.connection", type("Outside", (), {"in_atomic_block": False}))
        lost, served = call(), call()
    assert (stream.backlog()[0], Ticket.objects.count()) == (2, 0)
    run_inline(gateway_calls.book(bill(served)))
    turn(timezone.now())
    turn(timezone.now() + LEASE + MOMENT)
    assert (spent(lost), spent(served), Ticket.objects.count()) == (3, 1, 0)


@pytest.mark.services
def test_a_settlement_waits_in_redis_while_the_database_is_away(in_redis, monkeypatch):
    record = call()
    with monkeypatch.context() as patched:
        patched.setattr(database, "_down", True)
        assert run_inline(gateway_calls.book(bill(record))).status == "run"
    assert (gateway_calls.any_waiting(), spent(record)) == (True, 0)
    gateway_calls.book_waiting()
    assert (gateway_calls.any_waiting(), spent(record), found(record).status) == (False, 1, "settled")


@pytest.mark.services
def test_a_call_whose_settlement_waited_counts_once_in_its_session(in_redis, monkeypatch, name):
    start = timezone.now().replace(microsecond=0)
    turns = [call(start + number * MOMENT, session_id=name) for number in range(2)]
    with monkeypatch.context() as patched:
        patched.setattr(database, "_down", True)
        for record, size in zip(turns, (5000, 6000), strict=True):
            run_inline(gateway_calls.book(gateway_calls.Bill(record, [Call("dollar", "ok", Tokens(size))])))
    gateway_calls.book_waiting()
    session = run_inline(store.get(store.digest("default", name.encode())))
    assert (session.calls, session.input, [spent(record) for record in turns]) == (2, 6000, [5, 6])


def test_an_idempotent_route_that_rolls_back_leaves_no_record_and_no_count(either_store, monkeypatch, settings):
    def fail(records):
        raise database.unavailable()

    monkeypatch.setattr(results, "write", fail)
    with pytest.raises(Unavailable):
        run_inline(route(RouteRequest(user_id="ann", action_result_id="once")))
    assert (counter.used("ann"), stream.backlog()[0] if settings.REDIS_URL else 0) == (0, 0)
