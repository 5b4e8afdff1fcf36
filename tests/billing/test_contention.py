"""Two connections in each other's way, on PostgreSQL. SQLite has one writer at a time."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

from billing import thresholds
from billing.models import Balance, Project, Ticket
from routingplane.audit import writer
from routingplane.core import database
from routingplane.core.errors import TooMany
from routingplane.pipeline import admission, gateway_calls
from tests.billing.world import NOW, ask, budget, project, spend

pytestmark = [
    pytest.mark.skipif(not database.is_postgres(), reason="needs PostgreSQL"),
    pytest.mark.django_db(transaction=True),
    pytest.mark.usefixtures("own_project", "world"),
]


@pytest.fixture
def own_project(transactional_db):
    """An earlier test that committed has emptied the tables."""
    if not Project.objects.exists():
        project()


def elsewhere(function, *arguments):
    try:
        return function(*arguments)
    finally:
        connection.close()


def test_the_audit_writer_passes_over_tickets_that_are_moving():
    budget(10)
    moving, _, _ = [ask(), spend()], ask(), spend()
    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        list(Ticket.objects.filter(id__in=[each.id for each in moving]).select_for_update())
        pool.submit(elsewhere, writer.drain).result()
    assert set(Ticket.objects.filter(audited=False).values_list("id", flat=True)) == {each.id for each in moving}
    writer.drain()
    assert list(Ticket.objects.values_list("status", "audited")) == [("run", True)] * 2


@pytest.mark.parametrize(
    "job",
    [
        pytest.param(lambda _: writer.drain(), id="audit"),
        pytest.param(lambda _: thresholds.announce_crossings(NOW), id="thresholds"),
        pytest.param(lambda running: gateway_calls._renew([running.id]), id="leases"),
    ],
)
def test_between_its_statements_a_frequent_job_locks_nothing_that_a_settlement_needs(job):
    budget(10)
    running = ask()
    thresholds.announce_crossings(NOW)
    spend()

    @transaction.atomic
    def free_rows():
        rows = Ticket.objects.filter(id=running.id), Balance.objects.all()
        return [len(each.select_for_update(skip_locked=True)) for each in rows]

    def look(execute, *statement):
        answer = execute(*statement)
        seen.append(pool.submit(elsewhere, free_rows).result())
        return answer

    seen = []
    with ThreadPoolExecutor(1) as pool, connection.execute_wrapper(look):
        job(running)
    assert {tuple(each) for each in seen} == {(1, 1)}


def test_requests_that_race_for_the_last_place_in_the_queue_get_one(monkeypatch):
    budget(0, per_user=True)
    monkeypatch.setattr(admission, "MAX_PAUSED", 1)
    together, commit = threading.Barrier(4, timeout=20), admission.commit

    def commit_together(record, *rest, **named):
        if record.status == "paused":
            together.wait()
        return commit(record, *rest, **named)

    monkeypatch.setattr(admission, "commit", commit_together)
    with ThreadPoolExecutor(4) as pool:
        asked = [pool.submit(elsewhere, lambda user=user: ask(user_id=user)) for user in "abcd"]
    assert (sum(isinstance(each.exception(), TooMany) for each in asked), Ticket.objects.count()) == (3, 1)
