"""What must be true of a drill. Each check yields a sentence for everything that is not."""

import statistics
from collections import Counter, defaultdict

from tests.drills.traffic import COST_NANOS, DOLLAR, PATIENCE, TIGHT_CAP_NANOS, USAGE
from tests.support.processes import eventually

DECIDING = ("route", "hold", "crowd", "action")
SERVING = ("route", "hold", "action", "settle", "chat")
OF_THE_TIGHT_BUDGET = ("crowd", "cancel")
NEEDS_THE_DATABASE = ("hold", "crowd", "action", "settle", "settle unbudgeted", "cancel", "chat", "publish")
# Well under the second for which a process waits on Redis before it gives up on it.
PROMPT_SECONDS = 0.5
# Under the five seconds for which PostgreSQL waits for a lock.
UNHURT_SECONDS = 4


def _some(calls, complaint):
    if calls:
        yield f"{len(calls)} {complaint}, such as {calls[0]}"


def no_request_hung_or_crashed(calls, excused):
    """`excused` is the web process that was itself killed or frozen."""
    yield from _some([call for call in calls if call.status not in (None, 503) and call.status >= 500], "crashed")
    heard = [call for call in calls if call.web is not excused]
    yield from _some([call for call in heard if call.status is None], f"had no answer within {PATIENCE} s")


def no_process_has_died(deployment):
    yield from (f"{part.name} has died" for part in (*deployment.webs, deployment.worker) if not part.running)


def service_is_whole(calls, when, kinds=(*SERVING, "publish")):
    if missing := set(kinds) - {call.kind for call in calls if call.ok}:
        yield f"no {' or '.join(sorted(missing))} succeeded {when}"
    yield from _some([call for call in calls if call.failed], f"failed {when}")
    yield from _some(
        [call for call in calls if call.kind == "route" and not call.body.get("in_trial")], f"had no trial {when}"
    )


def failure_table_holds(fault, calls):
    """`calls` began once the outage had been noticed, and ended before it did."""
    routes = [call for call in calls if call.kind == "route"]
    if not routes:
        yield "no route was answered during the outage"
        return
    if (usual := statistics.median(call.seconds for call in routes)) > PROMPT_SECONDS:
        yield f"a route usually took {usual:.1f} s during the outage"
    if (part := fault.part) == "postgres":
        failed = [call for call in calls if call.kind in ("route", "chat unbudgeted") and not call.ok]
        yield from _some(failed, "unbudgeted requests failed with no database")
        passed = [call for call in calls if call.kind in NEEDS_THE_DATABASE and call.status != 503]
        yield from _some(passed, "did not get 503 with no database")
    elif part == "redis":
        # The one report that cannot be taken is for a decision that is still in Redis.
        failed = [call for call in calls if call.failed and (call.kind, call.status) != ("settle unbudgeted", 503)]
        yield from _some(failed, "failed with no Redis")
        # A full Redis can still add to the counts that it has.
        if fault.name != "fill-redis":
            yield from _some([call for call in routes if call.body.get("in_trial")], "were in trial with no Redis")
    elif part == "web":
        # A process that froze while it published keeps others from publishing, though not from anything else.
        yield from service_is_whole([call for call in calls if call.kind != "publish"], "with one web process", SERVING)
    else:
        yield from service_is_whole(calls, f"with no {part}")


def other_projects_are_unhurt(calls):
    others = [call for call in calls if call.kind not in OF_THE_TIGHT_BUDGET]
    yield from service_is_whole(others, "while another project's balance was locked")
    yield from _some([call for call in others if call.seconds > UNHURT_SECONDS], "waited for another project's lock")
    if (usual := statistics.median(call.seconds for call in others)) > PROMPT_SECONDS:
        yield f"a request usually took {usual:.1f} s while another project's balance was locked"


def new_policies_arrive(calls):
    """No process may decide by an older version once a newer one has been live for a second."""
    published = [(call.ended + 1, call.body["version"]) for call in calls if call.kind == "publish" and call.ok]
    stale = [
        call
        for call in calls
        if call.kind == "route" and call.ok
        if any(due < call.started and version > call.body["policy_version"] for due, version in published)
    ]
    yield from _some(stale, "were decided by a policy that had been replaced")


def wait_for_the_audit(deployment):
    def caught_up():
        redis = deployment.redis and deployment.redis.client
        waiting = redis and (redis.xlen("routingplane:results") or redis.exists("routingplane:settlements"))
        return not waiting and not deployment.sql("SELECT 1 FROM billing_ticket WHERE NOT audited LIMIT 1")

    eventually(caught_up, 60, "the audit has been written")


def missing_from_the_audit(deployment, calls):
    written = {decision for (decision,) in deployment.sql("SELECT id FROM audit_result")}
    return [call for call in calls if call.kind in DECIDING and call.ok and call.body["id"] not in written]


def the_audit_is_whole(deployment, calls, forgiven=()):
    """An id is the table's primary key, so a decision cannot be there twice; an action could."""
    lost = [call for call in missing_from_the_audit(deployment, calls) if call not in forgiven]
    yield from _some(lost, "acknowledged decisions are not in the audit")
    decisions = defaultdict(set)
    for call in calls:
        if call.kind == "action" and call.ok:
            decisions[call.subject].add(call.body["id"])
    if split := [action for action, ids in decisions.items() if len(ids) > 1]:
        yield f"{len(split)} actions were decided twice, such as {split[0]}"
    statuses = dict(deployment.sql("SELECT id, status FROM audit_result"))
    for kinds, status in ((("settle", "settle unbudgeted"), "settled"), (("cancel",), "cancelled")):
        behind = [call for call in calls if call.kind in kinds and call.ok and statuses.get(call.subject) != status]
        yield from _some(behind, f"decisions are not {status} in the audit")
    if refused := deployment.sql("SELECT reason FROM audit_refused"):
        yield f"the audit refused {len(refused)} records: {refused[0][0]}"


def usage_of_the_lost_is_booked_or_refused(deployment, lost):
    for call in lost:
        reply = deployment.api.post(f"/v1/decisions/{call.body['id']}/usage", {"usage": USAGE})
        booked = deployment.sql(f"SELECT 1 FROM billing_entry WHERE decision_id = '{call.body['id']}'")
        if (reply.status, bool(booked)) not in ((200, True), (404, False)):
            yield f"usage for a lost decision got {reply}"


def the_ledger_is_whole(deployment, calls):
    charges = deployment.sql("SELECT decision_id, user_id, cost FROM billing_entry WHERE kind = 'charge'")
    booked = Counter(decision for decision, _, cost in charges if cost == COST_NANOS)
    booked.update(user for _, user, cost in charges if user.startswith("chatter") and cost)
    wrong = [
        call for call in calls if call.kind.startswith(("settle", "chat")) and call.ok and booked[call.subject] != 1
    ]
    yield from _some(wrong, "acknowledged settlements are not in the ledger once")
    holds = Counter(
        decision for (decision,) in deployment.sql("SELECT decision_id FROM billing_entry WHERE kind = 'hold'")
    )
    unheld = [
        call
        for call in calls
        if call.kind in ("hold", "crowd", "action") and call.status == 200 and holds[call.body["id"]] != 1
    ]
    yield from _some(unheld, "budgeted decisions ran without exactly one hold")
    verified = deployment.run("ledger", "verify", check=False)
    if verified.returncode:
        yield f"ledger verify failed: {verified.stdout}{verified.stderr}"


def no_hold_went_over_the_cap(deployment):
    """Entries are numbered while the budget is locked, so their order is the order in which they were admitted."""
    ((fullest,),) = deployment.sql(
        """SELECT max(used) FROM (SELECT sum(held + coalesce(cost, 0)) OVER (ORDER BY id) AS used
           FROM billing_entry WHERE project = 'tight') AS history"""
    )
    if fullest > TIGHT_CAP_NANOS:
        yield f"a budget of {TIGHT_CAP_NANOS} came to hold {fullest}"
    if fullest + 1_000_000_000 <= TIGHT_CAP_NANOS:
        yield "the budget was never full, so its cap was not tried"


def paused_work_still_resumes(deployment):
    """It takes the schedule to free each hold, and to resume the decision that waits for it."""
    asked = {**DOLLAR, "project": "tight", "ttl_seconds": 1}
    *_, last = (deployment.api.route(**asked)["id"] for _ in range(3))
    try:
        eventually(lambda: deployment.api.get(f"/v1/decisions/{last}")["status"] != "paused", 40, "paused work resumes")
    except AssertionError as error:
        yield str(error)
