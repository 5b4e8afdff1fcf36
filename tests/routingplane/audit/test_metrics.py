import json
import logging
import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from routingplane.core import logs
from tests.routingplane.audit.traffic import ITEMS, ask, settle
from tests.support.client import Client, answers
from tests.support.deployment import COMMAND, Deployment
from tests.support.inprocess import Api
from tests.support.processes import Process, eventually, free_port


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


def test_any_worker_gives_the_sum_of_all_with_the_gateway_s_decisions():
    port = free_port()
    serve = [COMMAND, "serve", "--port", port, "--workers", 2]
    with (
        Deployment(webs=0, env={"ROUTINGPLANE_DEMO": "true"}) as site,
        Process("web", serve, site.directory, env=site.env, ready=lambda: answers(port, "/readyz")),
    ):
        client, sent = Client([port], site.key), []
        provider = {"id": "acme", "base_url": f"http://127.0.0.1:{port}/simulated/v1"}
        client.put("/v1/policy", {"format": 1, "providers": [provider], "items": ITEMS})
        chat = {"model": "l", "messages": [{"role": "user", "content": "Hello"}]}

        def both_workers_have_called_the_provider():
            sent.append(client.post("/v1/chat/completions", chat).status)
            return sum(b"calls_total" in each.read_bytes() for each in site.home.glob("metrics/*/counter_*")) == 2

        eventually(both_workers_have_called_the_provider, 60)
        client.route(model="d")
        eventually(lambda: reading(client.get("/metrics").text, "calls_total", outcome="ok") == sent.count(200))
        for text in (client.get("/metrics").text for _ in range(6)):
            assert reading(text, "decisions_total") == reading(text, "decision_seconds_count") == len(sent) + 1


def test_the_example_alerts_name_only_metrics_that_exist(api, settings, monkeypatch):
    settings.REDIS_URL = "redis://unused"
    monkeypatch.setattr("routingplane.core.redis.available", lambda: False)
    offered = set(re.findall(r"# TYPE (\w+)", api.get("/metrics").content.decode()))
    named = set(re.findall(r"routingplane_\w+", (Path(__file__).parents[3] / "deploy/alerts.yaml").read_text()))
    assert {name.removesuffix("_bucket") for name in named} <= offered
