"""The audit with PostgreSQL, Redis, a worker and several web processes."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.routingplane.audit.test_metrics import reading
from tests.routingplane.audit.traffic import ITEMS
from tests.support.browser import sign_in
from tests.support.processes import eventually

USAGE = {"usage": {"input_tokens": 1000, "output_tokens": 0}}
ROLLED_UP = "select sum(requests), sum(cost), sum(scored) from audit_rollup where view = 'model' and project = ''"
IN_TABLE = "select count(*), (select sum(cost) from billing_entry), count(score) from audit_result"


@pytest.fixture(scope="module")
def site(production):
    production.publish({"providers": [{"id": "acme"}], "items": ITEMS})
    production.api.put("/v1/projects/capped", {})
    production.api.put("/v1/projects/capped/budgets/each", {"cap_usd": "100", "per_user": True})
    time.sleep(1)
    return production


def test_rollups_stay_exact_while_the_worker_is_killed_and_they_are_rebuilt(site):
    stopping = False

    def send(project):
        client, sent = site.client(site.key), 0
        while not stopping:
            decision = client.route(project=project, user_id="ann")["id"]
            assert client.post(f"/v1/decisions/{decision}/usage", USAGE).status == 200
            assert client.post(f"/v1/decisions/{decision}/feedback", {"score": 1}).status == 200
            sent += 1
        return sent

    with ThreadPoolExecutor() as pool:
        senders = [pool.submit(send, project) for project in ("default", "capped")]
        try:
            site.worker.kill()
            site.worker.start()
            site.run("audit", "rebuild")
            site.worker.kill()
            site.worker.start()
        finally:
            stopping = True
    sent = sum(each.result() for each in senders)
    exact = [(sent, sent * 250_000, sent)]
    eventually(lambda: site.sql(ROLLED_UP) == site.sql(IN_TABLE) == exact, 30)


def test_with_no_worker_the_lag_shows_a_decision_opens_and_erasing_reaches_the_stream(site, page):
    login = site.create_user("analyst")
    site.worker.stop()
    try:
        decision = site.api.route(user_id="leaver")["id"]
        site.api.route(user_id="leaver", project="capped")
        text = site.api.get("/metrics").text
        for queue in ("redis", "database"):
            assert reading(text, "audit_backlog", queue=queue) == 1
            assert reading(text, "audit_lag_seconds", queue=queue) > 0
        sign_in(page, site.url, login)
        page.goto(f"{site.url}/admin/audit/result/?q={decision}")
        assert "on its way to the table" in page.inner_text(".rp-page")
        site.run("erase_user", "leaver")
        assert site.api.get(f"/v1/decisions/{decision}")["user_id"].startswith("erased-")
        assert not [key for key in site.redis.client.scan_iter() if b"leaver" in key]
        site.run("ledger", "verify")
    finally:
        site.worker.start()
