import json

import pytest
from playwright.sync_api import expect

from tests.rules.policies import ITEMS, rule
from tests.support.browser import sign_in
from tests.support.processes import eventually

RULES = [
    rule("sql", "sonnet", 9, promptRegex="sql"),
    rule("watch", "flash", 5, shadow=True),
    rule("everyone", "haiku"),
]
COPY_DECISIONS = """
from msgspec.structs import replace
from routingplane.audit import results, store
from routingplane.audit.record import new_id
record = store.find({id!r})
results.write([replace(record, id=new_id(record.created_at)) for _ in range(2500)])
"""


@pytest.fixture(autouse=True)
def _patience():
    expect.set_options(timeout=30_000)


def prepare(deployment, page, role, project):
    deployment.publish({"providers": [{"id": "p"}], "items": ITEMS, "rules": RULES})
    deployment.api.put(f"/v1/projects/{project}", {})
    made = [deployment.api.route(project=project, input_tokens=1000, prompt="hi")["id"] for _ in range(3)]
    eventually(lambda: len(deployment.api.get(f"/v1/decisions?project={project}")["data"]) == 3, what="the audit")
    sign_in(page, deployment.url, deployment.create_user(role))
    return made


def test_an_analyst_tries_a_request_reads_a_shadow_rule_and_opens_its_example(embedded, page):
    prepare(embedded, page, "analyst", "reading")
    page.get_by_role("link", name="Playground").click()
    page.get_by_label("Prompt").fill("fix my sql")
    page.get_by_role("button", name="Try on the live policy").click()
    expect(page.locator("#outcome h2")).to_have_text("Sonnet")
    expect(page.locator("#rules-tried")).to_contain_text("✓ prompt matches /sql/")
    assert "sql" not in page.url

    page.get_by_role("link", name="Shadow rules").click()
    expect(page.get_by_role("row", name="haiku flash")).to_contain_text("+$0.0120")
    page.get_by_role("link", name="Example").click()
    expect(page.locator("#rules-tried")).to_contain_text("Shadow: noted, not applied")
    page.get_by_role("button", name="Try on the draft").click()
    expect(page.locator("#result")).to_contain_text("with the facts of that moment")


def test_an_operator_previews_an_unsaved_rule_on_more_traffic_than_a_page_waits_for(deployment, page):
    deployment.python(COPY_DECISIONS.format(id=prepare(deployment, page, "operator", "busy")[0]))
    version = deployment.api.route(dry_run=True)["policy_version"]
    when, target = json.dumps({"projects": ["busy"]}), json.dumps({"model": "flash"})
    page.goto(f"{deployment.url}/admin/rules/rule/add/?name=Busy&priority=7&when={when}&target={target}")
    with page.context.expect_page() as opened:
        page.get_by_role("button", name="Preview impact").click()
    preview = opened.value
    expect(preview.locator("#changed strong")).to_have_text("2,503")
    expect(preview.locator("#moves")).to_contain_text("+$10.01 (+66.7%)")

    preview.locator("#examples a").click()
    expect(preview.locator("#outcome h2")).to_have_text("Flash")
    assert deployment.api.route(dry_run=True)["policy_version"] == version
