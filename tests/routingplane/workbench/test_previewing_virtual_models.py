import uuid

import pytest

from routingplane.core.threads import run_inline
from routingplane.pipeline import settling
from routingplane.workbench.replay import runs
from routingplane.workbench.replay.comparing import replay
from routingplane.workbench.shadows.report import report
from rules import publish
from rules.findings import findings_of
from tests.routingplane.workbench.scenery import audited, go_live, send
from tests.routingplane.workbench.test_playground import ask, chosen
from tests.rules.admin.pages import live_entry, submit
from tests.rules.policies import document, rule

pytestmark = pytest.mark.django_db
PRICE = {"input": 10, "output": 10, "cache_read": 1, "cache_write": 12}


def items(**target):
    real = [{"id": key, "provider": "p", "price": PRICE} for key in ("east", "west")]
    return [*real, {"id": "support", "provider": "system", "name": "Support", "target": target}]


def for_support(*args, **fields):
    return rule(*args, **fields) | {"serves": ["support"]}


def converse(*toolsets):
    """A turn for each list of toolsets. The first writes 100,000 tokens to the cache, and the others read them."""
    session = uuid.uuid4().hex
    for turn, tools in enumerate(toolsets):
        cache = "cache_read_input_tokens" if turn else "cache_creation_input_tokens"
        usage = {"input_tokens": 0, "output_tokens": 0, cache: 100_000}
        record = send(model="support", session_id=session, input_tokens=100_000, toolsets=tools)
        audited(run_inline(settling.report(record, settling.Report(usage=usage))))


def test_the_playground_follows_a_virtual_models_rules_and_makes_one_for_it(staff):
    go_live(for_support("vip", "west", 3, users=["ann"]), rule("auto-only", "west", 9), items=items(model="east"))
    operator = staff("operator")
    response = ask(operator, model="support", user_id="bob")
    assert (chosen(response), [step.name for step in response.context["tried"].path.rules]) == ("east", ["vip"])
    submit(operator, ask(operator, model="support", user_id="ann", policy="rule").url, name="Ann", model="east")
    assert live_entry("rules", "ann")["serves"] == ["support"]
    assert chosen(ask(operator, model="support", user_id="ann")) == "east"


def test_a_rule_hides_only_rules_of_its_own_virtual_model():
    rules = [for_support("all", "west", 9), for_support("vip", "east", users=["ann"]), rule("auto", "east")]
    found = findings_of(document(*rules, items=items(model="east")))
    assert [(each.code, each.rule) for each in found] == [("hidden", "vip")]


def test_a_shadow_rule_is_measured_on_the_traffic_of_its_virtual_model():
    go_live(for_support("watch", "west", shadow=True), items=items(model="east"))
    send(model="support"), send(model="support"), send(model="auto")
    (shadow,) = report(7)
    assert (shadow.served, shadow.seen, shadow.differs) == ("Support", 2, 2)


def test_the_history_tells_a_change_of_target_in_words(staff):
    go_live(items=items(model="east"))
    go_live(items=items(leastBusy=["east", "west"]))
    assert (version := publish.newest()).summary == 'changed virtual model "Support" (support)'
    page = staff("analyst").get(f"/admin/policy/history/{version.number}/").text
    assert "<ins>the least busy of east and west</ins>" in page


def test_a_new_target_is_priced_with_the_warm_caches_that_publishing_would_break(staff):
    go_live(items=items(model="east"))
    converse([], [], [])
    impact = replay(candidate := document(items=items(model="west")))
    # The whole conversation would have run on west. Moving it now writes at $12 what would be read at $1.
    assert (impact.changed, impact.costs.difference) == (3, 0)
    assert (impact.moved_sessions, impact.moving_cost) == (1, 1_100_000_000)
    page = staff("analyst").get(runs.start(candidate, "ann", "A try")).text
    assert "move 1 warm session, at a one-time cost of about $1.10" in page


def test_a_rule_that_takes_a_conversation_over_midway_pays_for_one_cache_write():
    go_live(items=items(model="east"))
    converse([], ["web"], ["web"])
    impact = replay(document(for_support("web", "west", toolsetInventoryKeys=["web"]), items=items(model="east")))
    assert (impact.changed, impact.costs.broken_caches, impact.costs.difference) == (2, 1, 1_100_000_000)


def test_a_wider_pool_leaves_warm_sessions_where_they_are():
    go_live(items=items(models=["east"]))
    for _ in range(6):
        converse([], [], [])
    impact = replay(document(items=items(models=["east", "west"])))
    assert (impact.costs.broken_caches, impact.costs.difference, impact.changed % 3) == (0, 0, 0)
