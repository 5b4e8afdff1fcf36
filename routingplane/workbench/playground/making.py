"""From a request that was tried to the form of a rule for requests like it."""

import json
from typing import Any
from urllib.parse import urlencode

from routingplane.audit.record import Record
from rules.admin.base import address
from rules.admin.forms import given
from rules.engine.decide import explain, virtual_asked
from rules.engine.policy import Policy
from rules.engine.request import Request
from rules.engine.vocabulary import AUTO, DEFAULT_PROJECT, MAX_COUNT, ROUTED_SCENES
from rules.models import Rule


def rule_form_url(record: Record, policy: Policy) -> str:
    """`policy` is the one that the rule would join. The form makes a free id from the name that is typed there."""
    request = record.request
    virtual = virtual_asked(policy, request, record.facts) or AUTO
    query = {
        "scene": request.scene if request.scene in ROUTED_SCENES else None,
        "serves": None if virtual == AUTO else virtual,
        "priority": _above_its_matches(record, policy),
        "when": json.dumps(_condition(request)),
    }
    return f"{address(Rule, 'add')}?{urlencode(given(query))}"


def _above_its_matches(record: Record, policy: Policy) -> int:
    """A rule that would hide the new one matches this request too."""
    _, trace = explain(policy, record.request, record.facts)
    matching = (each.id for each in trace.rules if each.reason not in ("condition_failed", "disabled"))
    return min(max((policy.rules[key].rule.priority + 1 for key in matching), default=0), MAX_COUNT)


def _condition(request: Request) -> dict[str, Any]:
    single = {
        "users": request.user_id,
        "projects": None if request.project == DEFAULT_PROJECT else request.project,
        "agents": request.agent,
        "tasks": request.task,
    }
    metadata = {key: [value] for key, value in (request.metadata or {}).items()}
    listed = {name: [value] for name, value in given(single).items()}
    return listed | given({"toolsetInventoryKeys": request.toolsets, "metadata": metadata})
