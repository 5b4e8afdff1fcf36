import pytest

from routingplane.workbench.shadows.report import report
from tests.routingplane.workbench.scenery import go_live, send, settle
from tests.rules.policies import rule

pytestmark = pytest.mark.django_db
EVERYONE = rule("everyone", "haiku")


def watching(target):
    return rule("watch", target, 5, shadow=True, scene="chat", toolsetInventoryKeys=["web"])


def test_it_reports_how_often_a_shadow_rule_would_have_applied_and_at_what_cost(staff):
    go_live(EVERYONE, watching("sonnet"))
    settle(send(toolsets=["web"]), 2000, 100)
    assert send(toolsets=["web"]).decision.selected.item == "haiku"
    send(), send(scene="agent"), send(model="flash")

    (shadow,) = report(7)

    assert (shadow.seen, shadow.applied, shadow.differs) == (3, 2, 2)
    assert [(swap.chosen, swap.instead) for swap in shadow.swaps] == [("haiku", "sonnet")]
    assert (shadow.costs.before, shadow.costs.after) == (8_500_000, 25_500_000)
    assert "+$0.0170 (+200.0%)" in staff("analyst").get("/admin/shadow-rules/").text


def test_only_traffic_since_the_rule_was_last_edited_counts():
    go_live(EVERYONE, watching("sonnet"))
    send(toolsets=["web"])
    go_live(EVERYONE, watching("flash"))
    send(toolsets=["web"])
    go_live(rule("everyone", "flash"), watching("flash"))
    send(toolsets=["web"])
    (shadow,) = report(7)
    assert (shadow.seen, shadow.applied, shadow.differs) == (2, 2, 1)


def test_it_reads_no_more_than_its_limit():
    go_live(EVERYONE, watching("sonnet"))
    for _ in range(5):
        send(toolsets=["web"])
    (shadow,) = report(7, limit=3)
    assert (shadow.seen, shadow.applied) == (3, 3)


def test_the_page_says_how_to_begin_and_needs_a_role(staff):
    assert "has no shadow rule" in staff("finance").get("/admin/shadow-rules/?days=x").text
    assert staff().get("/admin/shadow-rules/").status_code == 403
