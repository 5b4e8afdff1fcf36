import pytest

from billing.models import Budget, CapChange
from routingplane.pipeline import escalating
from routingplane.pipeline.judging.report import Agreement, agreement
from tests.rules.learning.samples import examples
from tests.support.inprocess import Api
from tests.trials.judge.scenery import PATH, TERMS, collect
from trials.judge.models import Example, Judge

pytestmark = pytest.mark.usefixtures("models")


def test_a_judge_has_a_budget_of_its_own_until_it_is_turned_off(api):
    assert api.get(PATH).status_code == 404
    shown = api.put(PATH, TERMS).json()
    assert [shown[name] for name in ("percent", "cap_usd", "period", "spent_usd")] == [5, "5", "day", "0"]
    assert api.get("/v1/projects/default/budgets/judge").json()["only"] == {"keys": ["judge"]}
    collect(examples(2))
    assert api.call("DELETE", PATH).json() == {"project": "default", "deleted": True}
    assert [each.objects.count() for each in (Judge, Budget, Example, CapChange)] == [0, 0, 0, 2]


def test_its_cap_does_not_hold_back_a_caller(api):
    api.put(PATH, TERMS | {"cap_usd": 0})
    assert [api.route(model=name, input_tokens=1000)["status"] for name in ("opus", "unpriced")] == ["run", "run"]


@pytest.mark.parametrize(
    ("change", "param", "words"),
    [
        ({"model": "gone"}, "model", 'No item has the id "gone"'),
        ({"model": "auto"}, "model", "chooses among models"),
        ({"model": "unpriced"}, "model", "has no price"),
        ({"learning": {"weak": "pool", "strong": "opus"}}, "learning.weak", "chooses among models"),
        ({"learning": {"weak": "opus", "strong": "opus"}}, "learning.strong", "two different models"),
        ({"learning": {"weak": "mini"}}, "learning.strong", "Missing field"),
        ({"percent": 101}, "percent", "100"),
        ({"cap_usd": "-1"}, "cap_usd", "between 0 and"),
        ({"rubric": " \n"}, "rubric", "blank"),
        ({"rubric": "a\0"}, "rubric", "NUL"),
        ({"rubric": "a" * 8001}, "rubric", "8000"),
        ({"share": 5}, "share", "Unknown field"),
    ],
)
def test_settings_that_make_no_sense_are_refused_and_change_nothing(api, change, param, words):
    reply = api.put(PATH, TERMS | change)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)
    assert words in reply.json()["error"]["message"]
    assert not Judge.objects.exists()
    assert not Budget.objects.exists()


def test_every_model_must_have_the_tags_that_the_project_requires(api):
    api.put("/v1/projects/default", {"required_tags": ["eu"]})
    error = api.put(PATH, TERMS).json()["error"]
    assert (error["param"], "eu" in error["message"]) == ("learning.weak", True)
    assert api.put(PATH, TERMS | {"learning": None}).status_code == 200


def test_another_budget_of_the_same_name_is_never_replaced_or_deleted(api):
    api.put(PATH, TERMS)
    api.put("/v1/projects/default/budgets/judge", {"cap_usd": "70"})
    assert api.get(PATH).json()["cap_usd"] is None
    assert api.put(PATH, TERMS).status_code == 409
    api.call("DELETE", PATH)
    assert api.get("/v1/projects/default/budgets/judge").json()["cap_usd"] == "70"


def test_only_an_analyst_or_operator_of_the_project_may_read_it(api, judge):
    api.put("/v1/projects/other", {})
    keys = [Api("analyst"), Api("service"), Api("analyst", "other"), Api("analyst", user_id="ann")]
    assert [each.get(PATH).status_code for each in keys] == [200, 403, 404, 403]


def test_a_models_scores_are_kept_apart_from_peoples_and_compared_with_them(api, judge):
    records = collect([("a", 0, 0.9), ("b", 0, 0.8), ("c", 0, 0.1), ("d", 0, 0.6)])
    for record, score in zip(records, (1, 0, 0), strict=False):
        escalating.score(record, score)
    shown = api.get(PATH).json()
    assert shown["scores"] == [{"item": "opus", "answers": 4, "mean": 0.6}]
    expected = {"answers": 3, "same_side": 0.6667, "by_chance": 0.4444, "bias": 0.2667, "correlation": 0.596}
    assert shown["agreement"] == expected


def test_a_judge_that_likes_everything_agrees_only_by_chance():
    assert agreement([(1, 1), (1, 1), (1, 1), (1, 0)]) == Agreement(4, 0.75, 0.75, 0.25, None)
