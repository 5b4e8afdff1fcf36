"""The drills' promises for the embedded mode, which also show that their checks can fail."""

import resource
import time
from dataclasses import replace

import pytest

from benchmarks.provider import Provider
from tests.drills import checks
from tests.drills.traffic import Traffic, prepare
from tests.support.processes import eventually


@pytest.fixture(scope="module")
def calls(embedded):
    """Traffic during which the one process was killed and started again."""
    with Provider(embedded.directory) as provider:
        prepare(embedded, provider.url)
        with Traffic(embedded, provider.url) as traffic:
            eventually(lambda: len(traffic.calls) > 200, 60)
            embedded.webs[0].kill()
            embedded.webs[0].start()
            back = time.monotonic()
            eventually(lambda: sum(call.started > back for call in traffic.calls) > 200, 60)
    assert any(call.status is None for call in traffic.calls)
    return traffic.calls


def test_killing_the_server_loses_no_decision_or_settlement_and_frees_no_spend(embedded, calls):
    assert list(checks.the_audit_is_whole(embedded, calls)) == []
    assert list(checks.the_ledger_is_whole(embedded, calls)) == []
    assert list(checks.no_hold_went_over_the_cap(embedded)) == []


def test_a_trial_is_counted_across_a_kill(embedded):
    embedded.publish(
        {"providers": [{"id": "lab"}], "items": [{"id": "only", "provider": "lab"}], "trial": {"count": 2}}
    )
    first = embedded.api.route(user_id="ann")["in_trial"]
    embedded.webs[0].kill()
    embedded.webs[0].start()
    assert [first, *(embedded.api.route(user_id="ann")["in_trial"] for _ in range(2))] == [True, True, False]


def test_the_checks_notice_what_was_acknowledged_but_never_stored(embedded, calls):
    route, settle = (next(call for call in calls if call.kind == kind and call.ok) for kind in ("route", "settle"))
    made_up = [replace(route, body={"id": "rrt-never"}), replace(settle, subject="rrt-never")]
    assert "not in the audit" in next(checks.the_audit_is_whole(embedded, made_up))
    assert "not in the ledger once" in next(checks.the_ledger_is_whole(embedded, made_up))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it needs Linux")
def test_a_server_whose_disk_is_full_says_that_it_is_not_ready_until_there_is_room(embedded):
    probe, server = embedded.client(), embedded.webs[0].server
    limits = server.rlimit(resource.RLIMIT_FSIZE)
    server.rlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        eventually(lambda: probe.get("/readyz").status == 503)
        assert "cannot be written" in probe.get("/readyz")["error"]["message"]
        assert embedded.api.route().status == 503
    finally:
        server.rlimit(resource.RLIMIT_FSIZE, limits)
    eventually(lambda: probe.get("/readyz").status == 200)
    assert embedded.api.route().status == 200
