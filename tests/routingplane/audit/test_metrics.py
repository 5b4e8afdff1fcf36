import json
import logging

from prometheus_client.parser import text_string_to_metric_families

from routingplane import logs
from tests.routingplane.audit.traffic import ITEMS, ask, settle
from tests.support.inprocess import Api


def reading(text, name, **labels):
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    found = [
        each.value for each in samples if each.name == f"routingplane_{name}" and labels.items() <= each.labels.items()
    ]
    return sum(found) if found else None


def test_metrics_need_a_key_that_sees_every_project(client, api):
    assert client.get("/metrics").status_code == 401
    assert Api("analyst", "default").get("/metrics").status_code == 403
    assert Api("analyst").call("GET", "/metrics", accept="text/plain;version=0.0.4").status_code == 200


def test_budgets_show_their_use_and_per_user_the_fullest(api, set_policy):
    set_policy(items=ITEMS)
    api.put("/v1/projects/default/budgets/all", {"cap_usd": "1"})
    api.put("/v1/projects/default/budgets/each", {"cap_usd": "0.5", "per_user": True})
    for user, tokens in (("ann", 10_000), ("bo", 20_000), ("bo", 20_000)):
        api.route(model="c", user_id=user, input_tokens=tokens, max_output_tokens=0)
    text = api.get("/metrics").content.decode()
    assert [reading(text, "budget_used_ratio", budget=name) for name in ("all", "each")] == [0.45, 0.6]
    assert reading(text, "paused_decisions", project="default") == 1
    assert reading(text, "policy_version") == reading(text, "policy_published_version") == 2


def test_dry_runs_and_repeats_are_not_counted(api, set_policy):
    set_policy(items=ITEMS)
    before = reading(api.get("/metrics").content.decode(), "decisions_total") or 0
    api.route(dry_run=True), api.route(action_result_id="a"), api.route(action_result_id="a")
    assert reading(api.get("/metrics").content.decode(), "decisions_total") == before + 1


def test_log_lines_carry_the_decision_id_and_neither_user_nor_prompt(set_policy, caplog):
    set_policy(items=ITEMS)
    with caplog.at_level(logging.INFO, "routingplane.decisions"):
        record = settle(ask(user_id="ann", prompt="my secret"))
    decided, settled = lines = [logs.Json().format(each) for each in caplog.records]
    assert json.loads(decided).items() >= {"decision": record.id, "message": "Decided", "model": "l"}.items()
    assert json.loads(settled).items() >= {"decision": record.id, "cost_usd": "0.00025"}.items()
    assert not any("ann" in line or "secret" in line for line in lines)
    assert f'decision="{record.id}"' in logs.Text().format(caplog.records[0])
