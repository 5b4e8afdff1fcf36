import pytest

from rules.catalog.models import Item
from tests.rules.admin.pages import ITEMS, act, errors, inputs, live_entry, said, submit, version

pytestmark = pytest.mark.one_database
VIRTUAL, RULES = "/admin/catalog/virtualmodel/", "/admin/rules/rule/"
SUPPORT = {"id": "support", "provider": "system", "name": "Support", "target": {"model": "haiku"}}


def listed(reply):
    return [each.id for each in reply.context["cl"].result_list]


def test_auto_heads_the_list_and_only_its_name_and_credits_can_change(operator, set_policy):
    set_policy(items=[*ITEMS, SUPPORT | {"order": -9}])
    assert listed(operator.get(VIRTUAL)) == ["auto", "support"]
    assert operator.get("/admin/catalog/item/auto/change/").url == f"{VIRTUAL}auto/change/"
    submit(operator, f"{VIRTUAL}auto/change/", credits_input="90", model="haiku", enabled=None)
    auto = live_entry("items", "auto")
    assert (auto["credits"], auto["model"], auto.get("target")) == ({"input": "90", "output": "400"}, "auto", None)
    assert operator.post(f"{VIRTUAL}auto/delete/", {"post": "yes"}).status_code == 403
    assert "Auto is built in" in said(act(operator, VIRTUAL, "delete_selected", "auto", post="yes"))
    assert "stays enabled" in said(act(operator, VIRTUAL, "disable", "auto", "support", post="yes"))
    assert Item.objects.get(id="support").enabled


def test_a_virtual_model_is_added_with_a_pool_fallbacks_and_a_credit_rate(operator, api):
    pool = {"kind": "leastBusy", "leastBusy__model": ["haiku", "flash"], "fallbacks__model": "sonnet", "sticky": "none"}
    submit(operator, f"{VIRTUAL}add/", id="coder", credits_input="50", credits_output="200", **pool)
    saved = live_entry("items", "coder")
    assert saved["target"] == {"leastBusy": ["haiku", "flash"], "fallbacks": ["sonnet"], "sticky": "none"}
    assert (saved["provider"], saved["credits"]) == ("system", {"input": "50", "output": "200"})
    assert api.route(model="coder")["strategy"] == "virtual_target"


@pytest.mark.parametrize(
    "target",
    [
        {"leastBusy": ["haiku", "flash"], "sticky": "none"},
        {"weights": [{"model": "haiku", "weight": 3}], "fallbacks": ["support"], "allowReasoning": True},
        {"cheapest": True, "effort": "low"},
    ],
)
def test_saving_one_untouched_publishes_nothing(operator, set_policy, target):
    set_policy(items=[*ITEMS, SUPPORT, {"id": "v", "provider": "system", "target": target, "tags": ["eu"]}])
    before = version()
    assert submit(operator, f"{VIRTUAL}v/change/").status_code == 302
    assert version() == before


def test_an_empty_pool_a_taken_id_and_a_circle_are_refused(operator, set_policy):
    set_policy(items=[*ITEMS, SUPPORT, {"id": "outer", "provider": "system", "target": {"model": "support"}}])
    before = version()
    assert list(errors(submit(operator, f"{VIRTUAL}add/", id="new", kind="leastBusy"))) == ["leastBusy"]
    assert list(errors(submit(operator, f"{VIRTUAL}add/", id="haiku", model="flash"))) == ["id"]
    assert "in a circle" in submit(operator, f"{VIRTUAL}support/change/", fallbacks__model="outer").text
    assert version() == before


def test_deleting_knows_what_virtual_models_use_and_what_uses_them(operator, set_policy):
    items = [*ITEMS, SUPPORT, {"id": "outer", "provider": "system", "target": {"model": "support"}}]
    set_policy(items=items, rules=[{"id": "vip", "serves": ["support"], "target": {"model": "flash"}}])
    for page in ("change", "delete"):
        assert f"{VIRTUAL}support/change/" in operator.get(f"/admin/catalog/item/haiku/{page}/").text
        text = operator.get(f"{VIRTUAL}support/{page}/").text
        assert f"{RULES}vip/change/" in text
        assert f"{VIRTUAL}outer/change/" in text
    operator.post(f"{RULES}vip/delete/", {"post": "yes"})
    act(operator, VIRTUAL, "delete_selected", "support", "outer", post="yes")
    assert listed(operator.get(f"{VIRTUAL}?deleted=yes")) == ["outer", "support"]


def test_a_rule_serves_virtual_models_and_is_listed_under_each(operator, set_policy):
    set_policy(items=[*ITEMS, SUPPORT], rules=[{"id": "plain", "priority": 5, "target": {"model": "flash"}}])
    assert listed(operator.get(f"{RULES}?serves=support")) == []
    submit(operator, f"{RULES}add/?serves=support", name="Own", model="sonnet", when_keys="7, 9")
    submit(operator, f"{RULES}add/", name="Both", model="sonnet", serves__model=["support", "auto"])
    own = live_entry("rules", "own")
    assert (own["serves"], own["condition"]) == (["support"], {"keys": ["7", "9"]})
    assert listed(operator.get(f"{RULES}?serves=auto")) == ["plain", "both"]
    rows = operator.get(f"{RULES}?serves=support").context["cl"].result_list
    assert [(rule.turn, rule.id) for rule in rows] == [(1, "both"), (2, "own")]
    copy = operator.get(operator.get(f"{RULES}both/change/").context["copy_url"])
    assert inputs(copy)["serves.model"] == ["support", "auto"]
    assert list(errors(submit(operator, f"{RULES}own/change/", serves__model="haiku"))) == ["serves"]
