import multiprocessing
from types import SimpleNamespace

import pytest

from routingplane.core import load
from routingplane.core.load import Limits, Load
from routingplane.core.threads import run_inline


def take(limits, call_id, tokens=0, seconds=60):
    return run_inline(load.take([limits], call_id, tokens, seconds))[0]


def finish(name, call_id, tokens, **how):
    run_inline(load.finish(name, call_id, tokens, **how))


def read(name):
    return run_inline(load.read([name]))[0]


def test_requests_count_for_a_minute_whether_or_not_they_have_ended(either_store, name):
    limits = Limits(name, rpm=2)
    assert [take(limits, "a"), take(limits, "b")] == [0, 0]
    finish(name, "a", 5)
    assert 0 < take(limits, "c") <= 60
    assert read(name) == Load(2, 5, 1)


def test_tokens_count_at_the_estimate_until_the_call_ends(either_store, name):
    limits = Limits(name, tpm=1000)
    assert (take(limits, "a", 700), bool(take(limits, "b", 400))) == (0, True)
    finish(name, "a", 600)
    assert (take(limits, "b", 400), read(name).tokens) == (0, 1000)


def test_a_call_larger_than_the_limit_runs_alone(either_store, name):
    limits = Limits(name, tpm=1000)
    assert (take(limits, "a", 5000), bool(take(limits, "b", 1))) == (0, True)


def test_a_place_is_free_once_its_call_ends_and_a_call_taken_back_leaves_nothing(either_store, name):
    limits = Limits(name, parallel=1)
    assert (take(limits, "a", 9), take(limits, "b")) == (0, 1)
    finish(name, "a", None)
    assert (read(name), take(limits, "b")) == (Load(0, 0, 0), 0)


def test_nothing_is_counted_where_one_of_the_limits_is_full_or_the_call_only_asks(either_store, name):
    full, free = Limits(f"{name}-full", parallel=1), Limits(name, rpm=5)
    take(full, "a")
    assert run_inline(load.take([free, full], "b", 1)) == [0, 1]
    assert (take(free, ""), read(name)) == (0, Load(0, 0, 0))


def test_a_call_that_is_told_of_late_is_counted_only_if_it_never_was(either_store, name):
    finish(name, "aged out", 10)
    finish(name, "fallback", 20, uncounted=True)
    assert read(name) == Load(1, 20, 0)


def test_the_window_slides_in_a_process(name, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(load, "time", clock)
    limits, waits = Limits(name, rpm=2), []
    for now in (1000, 1040, 1050, 1061, 1062):
        waits.append(take(limits, str(now), 10))
    assert (waits, read(name)) == ([0, 0, 10, 0, 38], Load(2, 20, 2))


@pytest.mark.services
def test_the_window_slides_in_redis(in_redis, name):
    limits = Limits(name, rpm=2)
    take(limits, "old", 10), take(limits, "new", 20)
    in_redis.zincrby(f"routingplane:load:calls:{name}", -45_000, "old")
    assert 0 < take(limits, "third") <= 15
    in_redis.zincrby(f"routingplane:load:calls:{name}", -16_000, "old")
    assert (take(limits, "third", 1), read(name)) == (0, Load(2, 21, 3))


def _race(limits, process, admitted):
    admitted.put(sum(not take(limits, f"{process}-{n}", 10) for n in range(60)))


@pytest.mark.services
@pytest.mark.parametrize("limit", [{"rpm": 100}, {"tpm": 1000}, {"parallel": 100}])
def test_a_limit_holds_exactly_across_four_processes(in_redis, name, limit):
    fork = multiprocessing.get_context("fork")
    admitted = fork.Queue()
    processes = [fork.Process(target=_race, args=(Limits(name, **limit), n, admitted)) for n in range(4)]
    for each in processes:
        each.start()
    assert sum(admitted.get(timeout=60) for _ in processes) == 100
    for each in processes:
        each.join()
