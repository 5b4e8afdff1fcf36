"""What the last release stored opens whole, and the work that it left open goes on."""

from datetime import UTC, datetime

from routingplane.client import Client
from tests.rules.learning.samples import EASY, HARD
from tests.support.processes import eventually
from tests.upgrade.conftest import BUDGET, CHAT, DOLLAR, QUARTER, TYPED_KEY, metrics, operations
from tests.upgrade.release import missing

GROUPINGS = {"project": "shop", "user": "ann", "model": "mini"}
EDIT = """
from rules.models import Rule
from rules.publish import editing
with editing("a script", "Rename") as edit:
    Rule.objects.update(name="Renamed")
print(edit.published, edit.version)
"""


def audited(site, decision):
    return [status for (status,) in site.sql("SELECT status FROM audit_result WHERE id = %s", [decision])]


def test_every_page_reads_as_it_did(upgraded):
    site, before = upgraded.site, upgraded.before
    assert list(missing(before.pages, {path: site.api.get(path).json for path in before.pages})) == []
    assert site.sql("SELECT id, kind, decision_id, held, cost, credits FROM billing_entry ORDER BY id") == before.ledger


def test_records_that_were_waiting_reach_the_audit(upgraded):
    for decision in upgraded.before.waiting:
        eventually(lambda decision=decision: audited(upgraded.site, decision) == ["run"])
    assert upgraded.site.api.post(f"/v1/decisions/{decision}/usage", QUARTER)["cost_usd"] == "0.25"


def test_the_trained_router_scores_and_routes_as_it_did(upgraded):
    site = upgraded.site
    assert site.run("learn", "score", "support", "prompts.csv").stdout == upgraded.before.scores
    assert [site.api.route(prompt=prompt)["selected"]["item"] for prompt in (EASY, HARD)] == ["mini", "maxi"]


def test_the_typed_key_still_reaches_its_provider(upgraded):
    upgraded.provider.take_requests()
    assert upgraded.site.api.post("/v1/chat/completions", CHAT).status == 200
    (request,) = upgraded.provider.take_requests()["usual"]
    assert request["headers"]["authorization"] == f"Bearer {TYPED_KEY}"


def test_trials_and_preferences_carry_on(upgraded):
    api = upgraded.site.api
    assert [api.route(user_id=user)["in_trial"] for user in ("cat", "dan")] == [False, True]
    assert api.route(user_id="bob")["selected"]["item"] == "maxi"


def test_open_holds_end_and_paused_work_takes_their_room(upgraded):
    site, before = upgraded.site, upgraded.before
    till = site.client(before.key)
    assert till.route(**DOLLAR, action_result_id="job-0")["id"] == before.to_settle
    assert till.get(f"/v1/decisions/{before.paused}")["status"] == "paused"
    assert till.post(f"/v1/decisions/{before.to_settle}/usage", QUARTER)["credits"] == "25"
    assert till.post(f"/v1/decisions/{before.to_cancel}/cancel")["status"] == "cancelled"
    eventually(lambda: till.get(f"/v1/decisions/{before.paused}")["status"] == "run")
    assert (till.get(BUDGET)["spent_usd"], till.get(BUDGET)["held_usd"]) == ("0.5", "1")
    site.run("ledger", "verify")


def test_statements_take_the_old_groupings(upgraded):
    calls = [f"call_command('ledger', 'statement', '{datetime.now(UTC):%Y-%m}', '--by', '{by}')" for by in GROUPINGS]
    printed = upgraded.site.python("\n".join(["from django.core.management import call_command", *calls]))
    assert [name for name in GROUPINGS.values() if name not in printed] == []


def test_every_route_and_metric_is_still_there(upgraded):
    api, before = upgraded.site.api, upgraded.before
    assert before.operations - operations(api) == set()
    assert before.metrics - metrics(api) == set()
    assert {api.get(path).status for path in ("/healthz", "/readyz", "/v1/docs", "/v1/decisions")} == {200}


def test_the_client_runs_and_reports_a_call(upgraded):
    with Client(upgraded.site.url, upgraded.site.key).run(model="mini", user_id="ann") as call:
        assert str(call.report(QUARTER["usage"]).cost_usd) == "0.25"


def test_a_script_still_edits_the_policy(upgraded):
    site = upgraded.site
    version = site.api.route(dry_run=True)["policy_version"]
    assert site.python(EDIT) == f"True {version + 1}"
    eventually(lambda: site.api.route(prompt=HARD)["rule"]["name"] == "Renamed")


def test_the_last_release_runs_beside_this_one(upgraded, old_node):
    site, budget = upgraded.site, "/v1/projects/both/budgets/main"
    new_node = site.api
    assert old_node.put("/v1/projects/both", {}).status == 200
    assert old_node.put(budget, {"cap_usd": "10"}).status == 200
    version = site.publish(new_node.get("/v1/policy").json | {"trial": {"count": 5}})
    eventually(lambda: old_node.route(dry_run=True)["policy_version"] == version)
    eventually(lambda: new_node.route(**DOLLAR | {"project": "both"}, dry_run=True).status == 200)

    for decides, settles in ((old_node, new_node), (new_node, old_node)):
        for project in ("both", "default"):
            decision = decides.route(**DOLLAR | {"project": project})["id"]
            assert settles.post(f"/v1/decisions/{decision}/usage", QUARTER)["cost_usd"] == "0.25"
            eventually(lambda decision=decision: audited(site, decision) == ["settled"])
        assert decides.post("/v1/chat/completions", CHAT).status == 200
    for node in (old_node, new_node):
        assert (node.get(budget)["spent_usd"], node.get(budget)["held_usd"]) == ("0.5", "0")
    assert old_node.put("/v1/policy", old_node.get("/v1/policy").json | {"trial": {"count": 6}})["version"] > version
    eventually(lambda: new_node.route(dry_run=True)["policy_version"] > version)
    assert site.sql("SELECT reason FROM audit_refused") == []
    site.run("ledger", "verify")
