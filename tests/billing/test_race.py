"""Four web processes race for one cap. The guard is taken out in the test's own deployment only."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import pytest

from tests.billing.world import ITEMS
from tests.support.deployment import Deployment
from tests.support.processes import eventually

REQUESTS, FITS = 2000, 100
# With a pause between the check and the write, so that a gap which is there is also hit.
WITHOUT_THE_LOCK = """DO $$ BEGIN
    EXECUTE (SELECT regexp_replace(
        replace(pg_get_functiondef(oid), 'FOR NO KEY UPDATE', ''), 'IF ids IS NOT', 'PERFORM pg_sleep(0.01); \\&'
    ) FROM pg_proc WHERE proname = 'billing_book');
END $$"""
UNGUARDABLE = {"DJANGO_SETTINGS_MODULE": "tests.billing.unguardable", "PYTHONPATH": str(Path(__file__).parents[2])}


@pytest.fixture(scope="module", params=["embedded", pytest.param("production", marks=pytest.mark.services)])
def four(request):
    services = request.param == "production"
    with Deployment(services=services, webs=4, env=None if services else UNGUARDABLE, direct=True) as deployment:
        deployment.publish({"providers": [{"id": "acme"}], "items": ITEMS})
        yield deployment


def capped(deployment, project, **terms):
    """A request for one dollar, once every process knows of the cap."""
    deployment.api.put(f"/v1/projects/{project}", {})
    deployment.api.put(f"/v1/projects/{project}/budgets/cap", {"cap_usd": FITS, **terms})
    request = {"project": project, "model": "dollar", "input_tokens": 1000, "max_output_tokens": 0, "user_id": "ann"}
    too_large = request | {"input_tokens": 10**9, "dry_run": True}
    clients = [deployment.client(deployment.key, web=web) for web in deployment.webs]
    eventually(lambda: all(each.route(**too_large)["status"] == "paused" for each in clients))
    return request


def race(deployment, project):
    request = capped(deployment, project)
    statuses = Counter()
    with ThreadPoolExecutor(32) as pool:
        for status in pool.map(lambda _: deployment.api.route(**request, wait=False).status, range(REQUESTS)):
            statuses[status] += 1
            if statuses[200] > FITS:
                pool.shutdown(cancel_futures=True)
                raise AssertionError("overspent")
    assert statuses == {200: FITS, 422: REQUESTS - FITS}


def test_exactly_what_fits_is_admitted(four):
    race(four, "guarded")
    assert four.api.get("/v1/projects/guarded/budgets/cap")["held_usd"] == str(FITS)


def test_the_ledger_can_be_verified_and_repriced_while_traffic_runs(four):
    request, done = capped(four, "busy", cap_usd=100_000, per_user=True), threading.Event()

    def traffic(worker):
        calls = 0
        while not done.wait(0.02):
            decision = four.api.route(**request | {"user_id": f"user-{worker}-{calls // 5}"})
            usage = {"usage": {"prompt_tokens": 1000, "completion_tokens": 0}}
            assert four.api.post(f"/v1/decisions/{decision['id']}/usage", usage).status == 200
            calls += 1
        return calls

    reprice = ["ledger", "reprice", "dollar", "--from", "2020-01-01", "--to", "2999-01-01", "--confirm"]
    reprice += ["--reason", "Too high", "--price", '{"input": 500, "output": 500}']
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(traffic, range(4))
        try:
            assert "adds up" in four.run("ledger", "verify").stdout
            assert "Booked" in four.run(*reprice).stdout
            assert "adds up" in four.run("ledger", "verify").stdout
        finally:
            done.set()
    four.run(*reprice)
    assert float(four.api.get("/v1/projects/busy/budgets/cap")["spent_usd"]) == sum(counts) / 2


def test_no_cap_is_passed_and_nothing_deadlocks_under_every_kind_of_budget_and_a_wallet(four):
    """Each kind is the tightest for some of the calls. A dollar is billed as two credits."""
    api, url = four.api, "/v1/projects/shop"
    api.put(url, {"prepaid": True})
    keys = [api.post("/v1/keys", {"name": f"shop {n}", "project": "shop"}) for n in range(3)]
    credits = {"ann": 10, "bob": 200, "cat": 200, "dan": 200, "eve": 200}
    for user, amount in credits.items():
        api.post(f"{url}/wallets/{user}/grants", {"credits": amount, "reference": "first"})
    for name, terms in {
        "keys": {"cap_usd": 40, "per_key": True, "caps": {keys[0]["id"]: 7}},
        "users": {"cap_usd": 30, "per_user": True, "caps": {"bob": 6}},
        "team": {"cap_usd": 12, "only": {"metadata": {"team": ["ads"]}}},
        "whole": {"cap_usd": 70},
    }.items():
        api.put(f"{url}/budgets/{name}", terms)
    # A process that knows this last budget knows the others too.
    api.put(f"{url}/budgets/a-probe", {"cap_usd": 0, "only": {"metadata": {"team": ["probe"]}}})
    request = {"model": "dollar", "input_tokens": 1000, "max_output_tokens": 0, "wait": False}
    clients = [[four.client(key["key"], web=web) for web in four.webs] for key in keys]
    probe = request | {"user_id": "cat", "dry_run": True, "metadata": {"team": "probe"}}
    eventually(lambda: all(each.route(**probe).status == 422 for row in clients for each in row))

    def call(seed):
        draw = Random(seed)
        key, user, team = draw.randrange(3), draw.choice(list(credits)), draw.choice(["ads", "search"])
        client = draw.choice(clients[key])
        reply = client.route(**request, user_id=user, metadata={"team": team})
        assert reply.status in (200, 422), reply
        if reply.status != 200:
            return ()
        ending = draw.choice(["usage", "usage", "cancel", None])
        if ending:
            body = {"usage": {"prompt_tokens": 1000, "completion_tokens": 0}} if ending == "usage" else None
            assert client.post(f"/v1/decisions/{reply['id']}/{ending}", body).status == 200
        if seed % 5 == 0:
            gift = {"credits": 1, "reference": f"gift-{seed}"}
            assert api.post(f"{url}/wallets/eve/grants", gift).status == 200
        return () if ending == "cancel" else (key, user, team, "whole")

    with ThreadPoolExecutor(24) as pool:
        used = Counter(name for names in pool.map(call, range(500)) for name in names)
    caps = {0: 7, 1: 40, 2: 40, "ann": 5, "bob": 6, "cat": 30, "dan": 30, "eve": 30, "ads": 12, "whole": 70}
    assert {name: used[name] for name, cap in caps.items() if used[name] > cap} == {}
    whole = api.get(f"{url}/budgets/whole")
    assert float(whole["spent_usd"]) + float(whole["held_usd"]) == used["whole"] == 70
    assert "adds up" in four.run("ledger", "verify").stdout
    if four.services:
        assert "deadlock detected" not in four.postgres.log


def test_the_same_race_is_lost_with_the_guard_taken_out(four):
    if four.services:
        four.sql(WITHOUT_THE_LOCK)
    else:
        (four.home / "unguarded").touch()
    with pytest.raises(AssertionError, match="^overspent"):
        race(four, "unguarded")
