"""A rolling upgrade from the last release, under traffic, by the steps of docs/deploying.md."""

import time

import pytest

from benchmarks.provider import Provider
from routingplane import __version__
from tests.drills import checks
from tests.drills.traffic import Traffic, prepare
from tests.support.deployment import Deployment
from tests.upgrade.release import released_environment

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def site():
    """Two web processes and a worker of the last release. From here on, whatever is started runs this one."""
    with Deployment(services=True, webs=2, env=released_environment(), blank=True) as site:
        del site.env["PYTHONPATH"]
        yield site


def versions(site):
    return [site.client(web=web).get("/healthz").json.get("version") for web in site.webs]


def migrate(site):
    """It may give up on a lock, and the manual then says to run it again."""
    for _ in range(3):
        if not (done := site.run("migrate", check=False)).returncode:
            return
        print(done.stdout[-200:], done.stderr)
        assert "lock" in done.stderr
    pytest.fail("the migration never got its locks")


def replace(web, traffic):
    """As behind a load balancer: it gets no new request, and is stopped while the last ones may still run."""
    traffic.webs = [each for each in traffic.deployment.webs if each is not web]
    time.sleep(0.5)
    assert web.stop() == 0
    web.start()
    traffic.webs = traffic.deployment.webs


def test_a_rolling_upgrade_fails_no_request_and_loses_nothing(site):
    with Provider(site.directory) as provider:
        prepare(site, provider.url)
        assert versions(site) == [None, None]
        with Traffic(site, provider.url) as traffic:
            traffic.watch(1)
            began = time.monotonic()
            migrate(site)
            migrated = time.monotonic()
            traffic.watch(1)

            # Web first, since Kubernetes keeps no order: the old worker then reads what a new process has written.
            replace(site.webs[0], traffic)
            assert versions(site) == [__version__, None]
            traffic.watch(3)
            site.worker.restart()
            traffic.watch(2)
            replace(site.webs[1], traffic)
            traffic.watch(1)
    checks.wait_for_the_audit(site)

    calls = traffic.calls
    # While a table is locked to be altered, a request that needs it may be told to try again.
    told_to_retry = [call for call in calls if call.status == 503 and call.started < migrated and call.ended > began]
    calls = [call for call in calls if call not in told_to_retry]
    print(f"{len(calls):,} requests, and {len(told_to_retry)} that got 503 during the migration")
    assert versions(site) == [__version__] * 2
    assert [
        *checks.service_is_whole(calls, "during the upgrade"),
        *checks.new_policies_arrive(calls),
        *checks.the_audit_is_whole(site, calls),
        *checks.the_ledger_is_whole(site, calls),
        *checks.no_hold_went_over_the_cap(site),
        *checks.paused_work_still_resumes(site),
    ] == []
