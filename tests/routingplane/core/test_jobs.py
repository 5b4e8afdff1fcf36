from concurrent.futures import Future

import pytest
from celery import current_app

from routingplane.core import jobs, redis
from routingplane.core.schedule import LONGEST_BACKOFF_SECONDS, RESTING_SECONDS, Timer


@pytest.fixture
def failing(db, monkeypatch, request):
    """`failing(times)` is a task that fails so often, and the list of its runs."""
    monkeypatch.setattr(jobs, "JOBS", {})

    def make(times, **options):
        runs = []

        @jobs.job(name=request.node.name, **options)
        def work():
            runs.append(len(runs))
            if len(runs) <= times:
                raise ValueError("it broke")

        return current_app.tasks[request.node.name], runs

    return make


def test_a_failed_task_is_logged_and_tried_again(failing, caplog):
    task, runs = failing(2)
    assert task.apply().successful()
    assert len(runs) == 3
    assert caplog.text.count("ValueError: it broke") == 2


def test_a_task_that_keeps_failing_ends_as_a_failure(failing):
    task, runs = failing(100)
    assert isinstance(task.apply().result, ValueError)
    assert len(runs) == 1 + jobs.RETRIES


def test_a_frequent_task_is_not_retried_since_its_next_turn_is_near(failing):
    task, runs = failing(1, every=1)
    assert task.apply().failed()
    assert len(runs) == 1


def timer(when=None):
    return Timer(jobs.Job("work", print, 0.25, False, when), started=0, period=0.25, writes_seen=1)


def test_a_frequent_job_rests_until_something_is_written():
    assert not timer().is_due(0.1, writes=2)
    assert timer().is_due(0.3, writes=2)
    assert not timer().is_due(0.3, writes=1)
    assert timer().is_due(RESTING_SECONDS, writes=1)


def test_work_that_waits_elsewhere_wakes_a_resting_job():
    def away():
        raise redis.Away

    assert [timer(when).is_due(0.3, writes=1) for when in (lambda: True, lambda: False, away)] == [True, False, False]


def test_a_job_never_overlaps_itself_and_backs_off_while_it_fails():
    failing = timer()
    failing.running = Future()
    assert not failing.is_due(100, writes=2)
    failing.running.set_result(False)
    assert [failing.is_due(now, writes=2) for now in (1, 2)] == [False, True]
    failing.failures = 20
    assert failing.is_due(LONGEST_BACKOFF_SECONDS, writes=2)
