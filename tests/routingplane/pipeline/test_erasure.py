import io
import json

import pytest
from django.apps import apps
from django.contrib.admin.models import CHANGE, LogEntry
from django.core.management import call_command

from billing.models import Entry
from billing.thresholds import announce_crossings
from routingplane.audit import store
from routingplane.audit.models import Refused, Result
from routingplane.core.threads import run_inline
from routingplane.pipeline import holds, resuming
from routingplane.workbench.replay import runs
from rules import draft, snapshot
from rules.engine.document import parse, to_plain
from rules.models import Preference
from tests.routingplane.audit.traffic import ITEMS, NOON, all_rollups, ask, catch_up, money, settle
from trials import counter

USER = 'zoë"@example'
BIG = {"project": "capped", "model": "c", "input_tokens": 40_000, "max_output_tokens": 0}


def run(*arguments):
    call_command(*arguments, stdout=(out := io.StringIO()))
    return out.getvalue()


def tables_with(text):
    def plain(value):
        return bytes(value).decode() if isinstance(value, bytes | memoryview) else str(value)

    return {
        model._meta.db_table
        for model in apps.get_models()
        if text in json.dumps(list(model.objects.values_list()), default=plain)
    }


@pytest.fixture
def open_work(api, set_policy, staff):
    """The user has been everywhere. One decision of theirs is running, and one is paused behind it."""
    set_policy(items=ITEMS)
    api.put("/v1/projects/capped", {"webhook_url": "http://127.0.0.1:9/hook"})
    api.put("/v1/projects/capped/budgets/each", {"cap_usd": "1", "per_user": True})
    api.post(f"/v1/projects/capped/wallets/{USER}/grants", {"credits": 5, "reference": f"for {USER}"})
    api.put(f"/v1/users/{USER}/preferences", {"tiers": {"lite": "d"}})
    settle(ask(user_id=USER, session_id=USER, metadata={"owner": USER}, action_result_id="first"))
    settle(ask(user_id="other", project="capped"))
    running, paused = ask(user_id=USER, **BIG), ask(user_id=USER, **BIG)
    announce_crossings(NOON)
    Refused.objects.create(id="broken", record=json.dumps({"user_id": USER}, ensure_ascii=False).encode())
    LogEntry.objects.log_actions(staff("operator").user.pk, Preference.objects.all(), CHANGE)
    rule = {"id": "vip", "condition": {"users": [USER]}, "target": {"model": "c"}}
    runs.start(draft.checked(parse(to_plain(snapshot.live.get().document) | {"rules": [rule]})), "tests", "A try")
    catch_up()
    return running, paused


def test_the_id_is_left_in_no_table_and_the_totals_stay(open_work):
    expected = {"audit_refused", "audit_result", "billing_balance", "billing_crossing", "billing_delivery"}
    expected |= {"billing_entry", "billing_grant", "billing_ticket", "spend_sum", "rules_preference"}
    assert tables_with("@example") >= expected
    before = all_rollups(), money(Entry), money(Result)
    assert "3  decisions" in run("erase_user", USER)
    assert tables_with("@example") == set()
    assert (all_rollups(), money(Entry), money(Result)) == before
    assert (counter.used("other"), Result.objects.filter(user_id="other").count()) == (1, 1)
    run("ledger", "verify")
    assert "No record" in run("erase_user", USER)


def test_work_in_flight_settles_and_resumes_without_bringing_the_id_back(open_work):
    running, paused = open_work
    run("erase_user", USER)
    settle(running)
    resuming.resume(NOON)
    assert store.find(paused.id).status == "run"
    run_inline(holds.cancel(paused))
    catch_up()
    assert tables_with("@example") == set()
    run("ledger", "verify")


def test_it_says_which_policies_list_the_user(set_policy):
    set_policy(items=ITEMS, rules=[{"id": "r", "condition": {"not": {"users": ["ann"]}}, "target": {"model": "c"}}])
    set_policy(items=[ITEMS[0] | {"only_for": {"users": ["ann"]}}])
    said = run("erase_user", "ann")
    assert "The policy still lists this user" in said
    assert "list the user: 2, 3." in said
