"""Records on their way through Redis, with a real worker."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from routingplane.audit.stream import INDEX, STREAM
from tests.support.processes import eventually


@pytest.fixture(autouse=True)
def _policy(production):
    item = {"id": "m", "provider": "acme", "price": {"input": 1, "output": 1}}
    production.publish({"providers": [{"id": "acme"}], "items": [item]})


@contextmanager
def no_worker(production):
    production.worker.kill()
    try:
        yield
    finally:
        production.worker.start()


def rows(production, user):
    return production.sql(f"select id, status from audit_result where user_id = '{user}' order by id")


def test_a_decision_is_read_and_settled_before_it_is_written(production):
    with no_worker(production):
        made = production.api.route(user_id="early")["id"]
        assert production.api.get(f"/v1/decisions/{made}")["status"] == "run"
        usage = {"usage": {"input_tokens": 5, "output_tokens": 5}}
        assert production.api.post(f"/v1/decisions/{made}/usage", usage)["cost_usd"] == "0.00001"
        assert production.api.get(f"/v1/decisions/{made}")["status"] == "settled"
        assert rows(production, "early") == []
    eventually(lambda: rows(production, "early") == [(made, "settled")])
    eventually(lambda: not production.redis.client.xlen(STREAM) and not production.redis.client.exists(INDEX))
    eventually(lambda: production.sql("select count(*) from billing_ticket") == [(0,)])


def test_a_record_that_is_refused_blocks_no_other(production):
    with no_worker(production):
        first = production.api.route(user_id="around")["id"]
        record = production.redis.client.xrange(STREAM)[-1][1].popitem()[1]
        record = record if isinstance(record, bytes) else record.encode()
        too_long = record.replace(first.encode(), b"rrt-long").replace(b"around", b"x" * 300)
        production.redis.client.xadd(STREAM, {"rrt-long": too_long})
        production.redis.client.xadd(STREAM, {"rrt-garbled": b"{"})
        second = production.api.route(user_id="around")["id"]
    eventually(lambda: rows(production, "around") == [(first, "run"), (second, "run")])
    assert sorted(production.sql("select id from audit_refused")) == [("rrt-garbled",), ("rrt-long",)]


def test_repeats_racing_across_processes_are_one_decision_and_one_trial_request(production):
    def send(_):
        return production.client(production.key).route(model="auto", user_id="racer", action_result_id="once")["id"]

    with ThreadPoolExecutor(16) as pool:
        (made,) = set(pool.map(send, range(32)))
    assert rows(production, "racer") == [(made, "run")]
    assert int(production.redis.client.get("routingplane:trial:racer")) == 1


def test_the_worker_shares_the_policy_for_five_minutes(production):
    version = production.publish({"trial": {"count": 77}})
    shared = "routingplane:1:policy"
    eventually(lambda: f'"number": {version}' in str(production.redis.client.get(shared)))
    assert 0 < production.redis.client.ttl(shared) <= 300
