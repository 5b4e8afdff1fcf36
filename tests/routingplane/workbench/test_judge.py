import json
from urllib.parse import parse_qs, urlsplit

import pytest

from routingplane.pipeline import escalating
from tests.rules.learning.samples import examples
from tests.trials.judge.scenery import PATH, collect, judge, models  # noqa: F401 - fixtures
from trials.judge.models import Example, Judge

pytestmark = pytest.mark.one_database
PAGE = "/admin/judge/projects/default/"
FORM = {
    "model": "critic",
    "percent": "2.5",
    "cap_usd": "3",
    "period": "week",
    "rubric": "Be <b>right</b>.\r\nBe brief.",
}


@pytest.mark.usefixtures("models")
def test_an_operator_turns_the_judge_on_and_off(staff, api):
    client = staff("operator")
    assert client.get("/admin/judge/", {"project": "default"}).url == f"{PAGE}settings/"
    assert "critic scores 2.50% of" in client.post(f"{PAGE}settings/", FORM, follow=True).text
    shown = api.get(PATH).json()
    assert [shown[name] for name in ("cap_usd", "period", "rubric")] == ["3", "week", "Be <b>right</b>.\nBe brief."]
    assert "$0.00 of $3.00 a week" in client.get("/admin/judge/").text
    assert "No project has a judge" in client.post(f"{PAGE}turn-off/", follow=True).text


@pytest.mark.usefixtures("models")
@pytest.mark.parametrize(
    ("change", "field"),
    [({"weak": "mini"}, "strong"), ({"model": "unpriced"}, "model"), ({"weak": "unpriced", "strong": "opus"}, "weak")],
)
def test_a_refusal_is_shown_at_its_field(staff, change, field):
    assert list(staff("operator").post(f"{PAGE}settings/", FORM | change).context["form"].errors) == [field]
    assert not Judge.objects.exists()


@pytest.mark.usefixtures("judge")
def test_an_analyst_sees_the_scores_as_a_models_and_can_change_nothing(staff):
    escalating.score(collect(examples(10))[0], 1)
    client = staff("analyst")
    text = client.get(PAGE).text
    assert "Given by a model, not by people" in text
    assert "On 1 answer with both scores" in text
    actions = ("settings", "turn-off", "delete-examples", "train")
    assert {client.post(f"{PAGE}{action}/", FORM).status_code for action in actions} == {403}
    assert staff().get(PAGE).status_code == 403


@pytest.mark.usefixtures("judge")
def test_one_click_trains_a_router_and_offers_it_as_a_rollout(staff):
    collect(examples(40))
    client = staff("operator")
    reply = client.post(f"{PAGE}train/", {"rule": "everyone"}, follow=True)
    assert "-54%" in reply.text
    assert "-0.100" in reply.text
    query = parse_qs(urlsplit(link := reply.context["suggested"].link).query)
    assert (query["rule"], json.loads(query["target"][0])["learned"]["strongShare"]) == (["everyone"], 0.4)
    assert "live-default-everyone@1" in client.get(link).text
    client.post(f"{PAGE}delete-examples/")
    assert not Example.objects.exists()


@pytest.mark.usefixtures("judge")
def test_a_training_that_fails_says_why_and_keeps_the_examples(staff):
    collect([("Hello", 0, 1)] * 10)
    reply = staff("operator").post(f"{PAGE}train/", {"rule": "everyone"}, follow=True)
    assert "at least 5 different prompts, and these examples have 1" in reply.text
    assert Example.objects.count() == 10
