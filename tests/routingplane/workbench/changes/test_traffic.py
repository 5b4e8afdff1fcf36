from datetime import timedelta

import pytest
from django.utils import timezone

from routingplane.audit import rollups
from rules.findings import current_findings
from rules.models import Version

ITEMS = [{"id": "a", "provider": "acme", "price": {"input": 1, "output": 1}}]


def rule(key, **fields):
    return {"id": key, "condition": {"tasks": [key]}, "target": {"model": "a"}, **fields}


def send(api, count, **request):
    for _ in range(count):
        api.route(**{"model": "auto"} | request)
    rollups.fold()


def messages():
    return {key: [each.message for each in found] for key, found in current_findings().items()}


def test_a_rule_with_no_hits_is_named_once_it_has_had_a_week_of_traffic(api, set_policy):
    old = [rule("busy"), rule("idle"), rule("elsewhere", scene="agent"), rule("shadow", shadow=True)]
    set_policy(items=ITEMS, rules=old)
    Version.objects.update(created_at=timezone.now() - timedelta(days=8))
    set_policy(items=ITEMS, rules=[*old, rule("new")])
    send(api, 20, task="busy")
    assert messages() == {"idle": ["No hits in the last week, out of 20 routed requests."]}


@pytest.mark.parametrize(("fallen", "named"), [(4, False), (5, True)])
def test_a_scene_is_named_when_a_quarter_of_its_routed_requests_fall_through(api, set_policy, fallen, named):
    set_policy(items=ITEMS, rules=[rule("busy")])
    send(api, 20 - fallen, task="busy")
    send(api, fallen)
    send(api, 5, model="a")
    expected = "In the chat scene, 25% of the last day's 20 routed requests fell through to the fallbacks."
    assert messages() == ({None: [expected]} if named else {})
