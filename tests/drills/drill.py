"""One drill: traffic, a fault, its end, more traffic, and then the checks."""

import time
from dataclasses import dataclass

from tests.drills import checks
from tests.drills.traffic import Traffic

# How long the processes get to notice that a part is gone, and that it is back. A freeze shows only by a timeout.
NOTICE_SECONDS = {"kill": 1.5, "freeze": 6}
RECOVERY_SECONDS = 3
CALM_SECONDS = 1
# Redis's loss may take with it the unbudgeted decisions of this last stretch, while the worker is well.
LOSS_WINDOW_SECONDS = 2


@dataclass
class Outcome:
    summary: str
    failures: list[str]


def drill(deployment, provider_url, fault, seconds):
    """`seconds` is how long the outage is watched, once it has been noticed."""
    part = fault.target(deployment)
    broken_web = deployment.webs[0] if fault.crashes_web else part
    with Traffic(deployment, provider_url) as traffic:
        traffic.watch(CALM_SECONDS)
        remark = fault.begin(part, deployment)
        began = time.monotonic()
        traffic.webs = [web for web in deployment.webs if web is not part]
        time.sleep(NOTICE_SECONDS["freeze" if fault.name.startswith("freeze") else "kill"])
        noticed = time.monotonic()
        if fault.outage or fault.locks_tight_budget:
            traffic.watch(seconds)
        ending = time.monotonic()
        fault.end(part)
        traffic.webs = deployment.webs
        time.sleep(RECOVERY_SECONDS)
        recovered = time.monotonic()
        traffic.watch(CALM_SECONDS)
    checks.wait_for_the_audit(deployment)

    calls = traffic.calls
    during = [call for call in calls if noticed < call.started and call.ended < ending]
    begun_during = [call for call in calls if began < call.started < ending]
    after = [call for call in calls if call.started > recovered]
    lost = [
        call
        for call in (checks.missing_from_the_audit(deployment, calls) if fault.loses_redis_data else ())
        if call.kind == "route" and began - LOSS_WINDOW_SECONDS < call.ended and call.started < began
    ]
    failures = [
        *checks.no_request_hung_or_crashed(calls, excused=broken_web),
        *(checks.failure_table_holds(fault, during) if fault.outage else ()),
        *(checks.other_projects_are_unhurt(begun_during) if fault.locks_tight_budget else ()),
        *checks.no_process_has_died(deployment),
        *checks.service_is_whole(after, "after the fault"),
        *checks.new_policies_arrive(during),
        *checks.new_policies_arrive(after),
        *checks.the_audit_is_whole(deployment, calls, forgiven=lost),
        *checks.usage_of_the_lost_is_booked_or_refused(deployment, lost),
        *checks.the_ledger_is_whole(deployment, calls),
        *checks.no_hold_went_over_the_cap(deployment),
        *checks.paused_work_still_resumes(deployment),
    ]
    slowest = max(call.seconds for call in calls if call.web is not broken_web)
    notes = [
        f"{len(calls):,} requests",
        f"{sum(call.status == 503 for call in calls)} got 503",
        f"slowest {slowest:.1f} s",
    ]
    if fault.loses_redis_data:
        window = max((began - call.ended for call in lost), default=0)
        notes.append(f"{len(lost)} unbudgeted decisions lost, from the last {window:.2f} s")
    if isinstance(remark, str):
        notes.append(remark)
    return Outcome(", ".join(notes), failures)
