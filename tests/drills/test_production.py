"""Faults whose outcome is exact, each on its own. `make drills` breaks the same parts under load."""

import http.client
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.contract.provider import Provider
from tests.deploy.streams import start_stream
from tests.support.processes import eventually

DOLLAR = {"model": "talker", "input_tokens": 1_000_000, "max_output_tokens": 0}
CHAT = {"model": "talker", "messages": [{"role": "user", "content": "Hello"}]}
CHAT_NANOS = 12_000


@pytest.fixture
def site(production):
    """Whatever a test has broken is mended after it."""
    with Provider() as provider:
        items = [{"id": "talker", "provider": "lab", "price": {"input": 1, "output": 1}}]
        production.publish({"providers": [{"id": "lab", "base_url": f"{provider.url}/usual/v1"}], "items": items})
        yield production
    production.redis.make_room()
    for part in (production.postgres, production.worker, *production.webs):
        if not part.running:
            part.start()
    wait_for_readiness(production, status="ok")


def wait_for_readiness(site, **wanted):
    for web in site.webs:
        probe = site.client(web=web)
        eventually(lambda probe=probe: wanted.items() <= probe.get("/readyz").json.items(), what=f"/readyz: {wanted}")


def add_project(site, project, cap=None):
    assert site.api.put(f"/v1/projects/{project}", {}).status == 200
    if cap is not None:
        assert site.client(site.key, web=site.webs[0]).put(f"/v1/projects/{project}/budgets/main", {"cap_usd": cap})[
            "name"
        ]
    time.sleep(1)  # for every process to know


def charges(site, project):
    return site.sql("SELECT cost FROM billing_entry WHERE project = %s AND kind = 'charge'", [project])


def status(site, decision):
    return site.api.get(f"/v1/decisions/{decision['id']}")["status"]


def test_calls_answered_with_no_database_are_booked_though_their_process_is_killed(site):
    add_project(site, "outage")
    web = site.webs[0]
    client = site.client(site.key, web=web)
    site.postgres.kill()
    wait_for_readiness(site, status="degraded", database=False)
    answers = [client.post("/v1/chat/completions", CHAT, {"X-Routing-Project": "outage"}) for _ in range(50)]
    assert {answer.status for answer in answers} == {200}

    web.kill()
    site.postgres.start()
    eventually(lambda: len(charges(site, "outage")) >= 50, 60, "every call is booked")
    assert charges(site, "outage") == [(CHAT_NANOS,)] * 50


def test_a_process_that_is_replaced_during_an_outage_serves_and_then_catches_up(site):
    add_project(site, "guarded", cap=5)
    web, version = site.webs[0], site.api.route(dry_run=True)["policy_version"]
    client = site.client(site.key, web=web)
    time.sleep(2)  # for the copy to be saved
    site.postgres.kill()
    web.crash()

    assert client.route(**DOLLAR)["policy_version"] == version
    assert client.post("/v1/chat/completions", CHAT).status == 200
    assert client.route(**DOLLAR, project="guarded").status == 503
    assert site.client("rp-wrong", web=web).route().status in (401, 503)
    (saved,) = site.home.glob(f"metrics/*-{web.port}/caches")
    assert b"talker" not in saved.read_bytes()

    site.postgres.start()
    wait_for_readiness(site, status="ok")
    assert site.publish(client.get("/v1/policy").json | {"trial": {"count": 1}}) > version


def test_streams_that_a_kill_cuts_short_are_booked_as_marked_estimates(site, halfway):
    add_project(site, "unbudgeted")
    add_project(site, "budgeted", cap=5)
    site.publish(halfway.policy)
    streams = [
        start_stream(http.client.HTTPConnection("127.0.0.1", site.webs[0].port, timeout=60), site.key, project)
        for project in ("unbudgeted", "budgeted")
    ]
    site.webs[0].kill()

    other = site.client(site.key, web=site.webs[1])
    for stream, project in zip(streams, ("unbudgeted", "budgeted"), strict=True):
        booked = "SELECT decision_id, detail -> 'estimated' FROM billing_entry WHERE project = %s AND cost > 0"
        entries = eventually(partial(site.sql, booked, [project]), 90, "the call is booked")
        assert entries == [(stream.headers["X-Routing-Decision"], True)]
    assert other.get("/v1/projects/budgeted/budgets/main")["held_usd"] == "0"


def test_a_locked_balance_holds_up_its_own_project_alone(site):
    add_project(site, "stuck", cap=100)
    add_project(site, "neighbour", cap=1)
    site.api.route(**DOLLAR, project="stuck", ttl_seconds=1)
    with ThreadPoolExecutor(20) as pool, site.postgres.balances_locked("stuck"):
        waiting = [pool.submit(site.api.route, **DOLLAR, project="stuck") for _ in range(20)]

        assert site.api.route(**DOLLAR).status == 200
        site.api.put("/v1/projects/neighbour", {"on_expiry": "release"})
        expiring, paused = (site.api.route(**DOLLAR, project="neighbour", ttl_seconds=ttl) for ttl in (2, 60))
        assert expiring.status == 200
        eventually(lambda: status(site, paused) == "run", what="the neighbour's hold expires and its work resumes")
        assert site.api.post(f"/v1/decisions/{paused['id']}/cancel").status == 200

        for refusal in (each.result() for each in waiting):
            assert refusal.status == 503
            assert "lock" in refusal["error"]["message"]
    assert site.api.route(**DOLLAR, project="stuck").status == 200
    site.run("ledger", "verify")


def test_room_goes_to_paused_work_before_newcomers(site):
    add_project(site, "queue", cap=0)
    paused = [site.api.route(**DOLLAR, project="queue") for _ in range(20)]
    assert {each.status for each in paused} == {202}

    with ThreadPoolExecutor(8) as pool:
        newcomers = [pool.submit(site.api.route, **DOLLAR, project="queue", wait=False) for _ in range(120)]
        newcomers[10].result()
        assert site.api.put("/v1/projects/queue/budgets/main", {"cap_usd": "15"}).status == 200
    eventually(lambda: status(site, paused[14]) == "run")
    assert [status(site, each) for each in paused] == ["run"] * 15 + ["paused"] * 5
    assert {each.result()["status"] for each in newcomers} == {"rejected"}


def test_the_worker_outlasts_a_full_redis_and_empties_it(site):
    site.worker.stop()
    waiting = site.api.route(**DOLLAR)["id"]
    # Publishing sends the worker a task, which it cannot acknowledge in a full Redis.
    site.publish(site.api.get("/v1/policy").json | {"trial": {"count": 2}})
    eventually(lambda: site.redis.client.llen("routingplane"))
    site.redis.fill()
    wait_for_readiness(site, status="degraded", redis=False)
    refused = site.redis.client.info("errorstats")["errorstat_OOM"]["count"]
    site.worker.start(wait=False)

    eventually(lambda: site.sql("SELECT 1 FROM audit_result WHERE id = %s", [waiting]), 120)
    eventually(lambda: not site.redis.client.xlen("routingplane:results"))
    eventually(lambda: site.redis.client.info("errorstats")["errorstat_OOM"]["count"] > refused + 1)
    assert site.api.route(**DOLLAR).status == 200

    site.redis.make_room()
    site.publish(site.api.get("/v1/policy").json | {"trial": {"count": 3}})
    eventually(lambda: not site.redis.client.llen("routingplane"), 90, "the worker takes tasks again")
    assert site.worker.running


def test_a_node_that_can_record_nothing_is_not_ready(site):
    site.redis.fill()
    site.postgres.kill()
    probe = site.client(web=site.webs[0])
    eventually(lambda: probe.get("/readyz").status == 503)
    assert probe.get("/healthz").status == 200
    assert site.api.route(**DOLLAR).status == 503
