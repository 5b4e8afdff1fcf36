"""Budgets for each key, for some users, or for a team, with single exceptions."""

import pytest

from billing import projects
from billing.models import Budget, CapChange
from billing.scopes import JUDGE_KEY, Only, Spender
from tests.billing.world import MINUTE, NOW, ask, budget, cancel, project, spend, standing, statuses, turn
from tests.support.inprocess import Api

pytestmark = pytest.mark.usefixtures("world")
CAP = "/v1/projects/default/budgets/cap"
ADD = "/admin/billing/budget/add/"
FORM = {"project": "default", "name": "cap", "cap_usd": "2", "period": "total", "timezone": "UTC"}
ADS = {"team": "ads"}


def dollars(caller, amount, **request):
    return caller.route(model="dollar", input_tokens=amount * 1000, max_output_tokens=0, **request)["status"]


def test_each_key_has_its_own_cap_and_one_may_have_an_exception(api):
    usual, favoured = Api("service", id=101), Api("service", id=102)
    api.put(CAP, {"cap_usd": 2, "per_key": True, "caps": {"key-102": 3}})
    assert [dollars(usual, 1) for _ in range(3)] == ["run", "run", "paused"]
    assert [dollars(favoured, 1) for _ in range(4)] == ["run", "run", "run", "paused"]
    read = [api.get(f"{CAP}?key=key-{number}").json() for number in (101, 102)]
    assert [(each["cap_usd"], each["held_usd"]) for each in read] == [("2", "2"), ("3", "3")]


def test_a_teams_budget_counts_what_the_team_spent_before_and_holds_back_no_other():
    spend(2, metadata=ADS), spend(5, metadata={"team": "search"}), spend(5)
    budget(3, only=Only(metadata={"team": ["ads", "shop"]}))
    assert standing() == (2, 0)
    asked = [ask(2, metadata={"team": "shop"}), ask(1, metadata=ADS), ask(9, metadata={"team": "search"}), ask(9)]
    assert [each.status for each in asked] == ["paused", "run", "run", "run"]
    assert standing() == (2, 1)


def test_a_call_must_match_every_part_of_only():
    budget(0, only=Only(users=["ann"], metadata={"team": ["ads"]}))
    asked = [ask(user_id="ann", metadata=ADS), ask(user_id="ann"), ask(user_id="bob", metadata=ADS)]
    assert [each.status for each in asked] == ["paused", "run", "run"]


def test_a_budget_that_is_narrowed_anew_counts_afresh_and_its_old_holds_are_still_freed():
    budget(5, only=Only(users=["ann"]))
    running = ask(2, user_id="ann")
    spend(1, user_id="bob")
    budget(5, only=Only(users=["ann", "bob"]))
    assert (ask(3, user_id="bob").status, standing()) == ("paused", (1, 2))
    cancel(running), turn()
    assert standing() == (1, 3)


def test_room_goes_to_paused_work_before_newcomers():
    budget(2, per_user=True)
    running, waiting = ask(2, user_id="ann"), ask(2, user_id="ann")
    cancel(running)
    newcomer, of_another = ask(1, NOW + MINUTE, user_id="ann"), ask(1, NOW + MINUTE, user_id="bob")
    assert (newcomer.status, of_another.status) == ("paused", "run")
    turn(NOW + MINUTE)
    assert statuses(waiting, newcomer) == ["run", "paused"]


def test_paused_work_that_is_still_too_large_keeps_no_room_from_newcomers():
    budget(2)
    assert [ask(3).status, ask(2).status] == ["paused", "run"]


def test_the_judge_counts_against_the_project_but_never_against_a_user():
    project(prepaid=True)
    budget(1, "all"), budget(1, "each", per_user=True), budget(1, "ann", only=Only(users=["ann"]))
    budget(1, "judge", only=Only(keys=[JUDGE_KEY]))
    payer, judge = projects.payers.fresh()["default"], Spender(key_id=JUDGE_KEY)
    payer.require_user(judge)
    assert [each.name for each in payer.limits_for(judge)] == ["all", "judge"]


@pytest.mark.parametrize(
    ("terms", "param"),
    [
        ({"per_user": True, "per_key": True}, "per_key"),
        ({"caps": {"ann": 1}}, "caps"),
        ({"per_user": True, "caps": {"ann": "-1"}}, "caps"),
        ({"only": {"teams": ["ads"]}}, "only.teams"),
        ({"only": {"metadata": {"team": []}}}, "only.metadata"),
        ({"only": {"users": "ann"}}, "only.users"),
    ],
)
def test_bad_terms_name_their_field_and_change_nothing(api, terms, param):
    reply = api.put(CAP, {"cap_usd": 1, **terms})
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)
    assert not Budget.objects.exists()


def test_the_form_makes_what_the_api_would_and_saving_it_untouched_changes_nothing(staff, api):
    client = staff("finance")
    form = FORM | {"per_user": "on", "users": "ann, bob", "metadata.key": "team", "metadata.values": "ads, shop"}
    form |= {"caps.holder": "ann", "caps.cap": "7.5"}
    assert client.post(ADD, form).status_code == 302
    read = api.get(f"{CAP}?user_id=ann").json()
    assert read["only"] == {"users": ["ann", "bob"], "metadata": {"team": ["ads", "shop"]}}
    assert (read["cap_usd"], read["caps"]) == ("7.5", {"ann": "7.5"})
    spend(1, NOW, user_id="ann", metadata=ADS)
    page = client.get(url := f"/admin/billing/budget/{Budget.objects.get().pk}/change/")
    assert all(f'value="{each}"' in page.text for each in ("ann, bob", "ads, shop", "7.5"))
    assert client.post(url, form | {"seen": page.context["form"].initial["seen"]}).status_code == 302
    assert CapChange.objects.count() == 1


@pytest.mark.parametrize(
    ("more", "field"),
    [
        ({"per_user": "on", "per_key": "on"}, "per_key"),
        ({"caps.holder": "ann", "caps.cap": "1"}, "caps"),
        ({"per_user": "on", "caps.holder": ["ann", "ann"], "caps.cap": ["1", "2"]}, "caps"),
        ({"metadata.key": "team", "metadata.values": ""}, "metadata"),
    ],
)
def test_the_form_shows_a_mistake_beside_its_field(staff, more, field):
    assert list(staff("finance").post(ADD, FORM | more).context["form"].errors) == [field]
    assert not Budget.objects.exists()
