from urllib.parse import parse_qs, urlsplit

import pytest
from django.urls import reverse

from routingplane.workbench.replay import runs
from rules import draft
from rules.engine.document import Target
from tests.trials.rollouts.conftest import RULE
from trials.models import Rollout

pytestmark = pytest.mark.one_database
START = reverse("workbench:start_rollout")
FORM = {"subject": "rule:all", "kind": "model", "model": "new", "steps": "10, 50%", "step_minutes": "1.5"}
FORM |= {"min_calls": 30, "error_rate": "2", "cost": "25"}


def test_the_form_starts_one_in_the_units_of_the_api(stage, staff):
    page = staff("operator").post(START, FORM, follow=True)
    [made] = stage.api.get("/v1/rollouts").json()["data"]
    assert (made["steps"], made["step_seconds"], made["guards"]) == ([10, 50], 90, {"error_rate": 0.02, "cost": 0.25})
    assert made["why"] in page.content.decode()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"steps": "50, 10"}, "larger than the one before"),
        ({"steps": "nan"}, "numbers above 0"),
        ({"model": "old"}, "the same as the one"),
        ({"subject": ""}, "required"),
    ],
)
def test_the_form_says_what_is_wrong(stage, staff, change, words):
    assert words in staff("operator").post(START, FORM | change).content.decode()
    assert not Rollout.objects.exists()


def test_a_rules_form_leads_to_it_with_the_unsaved_target(stage, staff):
    client, address = staff("operator"), reverse("workbench:rollout_from_form") + "?rule=all"
    assert address in client.get(reverse("admin:rules_rule_change", args=["all"])).content.decode()
    initial = client.post(address, {"kind": "model", "model": "new"}, follow=True).context["form"].initial
    assert (initial["subject"], initial["model"]) == ("rule:all", "new")
    assert stage.policy()["rules"][0]["target"] == RULE["target"]


def test_an_impact_preview_leads_to_it_with_the_changed_target(stage, staff):
    document = draft.read()
    document.rules[0].target = Target(model="new")
    number = runs.start(document, "ann", "Preview").strip("/").split("/")[-1]
    query = parse_qs(urlsplit(staff("operator").get(START, {"replay": number}).url).query)
    assert query == {"rule": ["all"], "target": ['{"model":"new"}']}


def test_an_analyst_looks_and_an_operator_ends_it(stage, staff):
    address, analyst = reverse("workbench:rollout", args=[stage.start()["id"]]), staff("analyst")
    stage.call("control", 2)
    stage.call("candidate", 2)
    stage.state()
    assert "No data" in analyst.get(address).content.decode()
    assert address in analyst.get(reverse("workbench:rollouts")).content.decode()
    assert analyst.post(address, {"action": "stop"}).status_code == analyst.post(START, FORM).status_code == 403
    operator = staff("operator")
    operator.post(address, {"action": "stop"})
    assert stage.state()["why"] == f"It was stopped by {operator.user.username}."
    assert "not running" in operator.post(address, {"action": "promote"}, follow=True).content.decode()
