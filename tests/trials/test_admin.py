from routingplane.core.threads import run_inline
from tests.rules.admin.pages import ITEMS, act
from trials import counter

LIST = "/admin/trials/trial/"


def test_an_operator_sees_what_is_left_of_a_trial_and_resets_it(staff, api, set_policy):
    set_policy(items=ITEMS, trial={"count": 2})
    operator = staff("operator")
    api.route(user_id="u")
    assert "1 of 2 left" in operator.get(LIST).text
    assert [api.route(user_id="u")["in_trial"] for _ in range(2)] == [True, False]
    assert "used up" in operator.get(LIST).text
    act(operator, LIST, "reset", "u")
    assert api.route(user_id="u")["in_trial"]


def test_the_list_shows_the_live_count_and_admits_when_it_has_none(staff, monkeypatch):
    run_inline(counter.count("u"))
    analyst = staff("analyst")
    monkeypatch.setattr(counter, "used", lambda user_id: 15)
    assert "5 of 20 left" in analyst.get(LIST).text
    monkeypatch.setattr(counter, "used", lambda user_id: None)
    assert "at least 1" in analyst.get(LIST).text
