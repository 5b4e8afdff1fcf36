import pytest

from routingplane.core.threads import run_inline
from rules import preferences
from tests.rules.admin.pages import ITEMS, errors, live, submit, version

pytestmark = pytest.mark.one_database
SETTINGS = "/admin/rules/settings/"


@pytest.mark.parametrize(
    ("table", "key", "added", "changed", "section", "value"),
    [
        ("tiermodel", "lite", {"tier": "lite", "model": "haiku"}, {"model": "flash"}, "tiers", "flash"),
        ("scenedefault", "chat", {"scene": "chat", "model": "haiku"}, {"model": "auto"}, "defaults", "auto"),
        ("agent", "CLI", {"name": "CLI"}, {"effort": "high"}, "agents", {"tier": "default", "effort": "high"}),
        ("task", "plan", {"name": "plan", "tier": "lite"}, {"tier": "craft"}, "tasks", "craft"),
    ],
)
def test_each_small_table_publishes_once_for_each_change_and_notices_a_conflict(
    operator, table, key, added, changed, section, value
):
    url, before = f"/admin/rules/{table}/", version()
    submit(operator, f"{url}add/", **added)
    opened = operator.get(f"{url}{key}/change/")
    submit(operator, f"{url}{key}/change/", **changed)
    assert "Someone else changed" in errors(submit(operator, f"{url}{key}/change/", opened))["__all__"]
    assert (live()[section], version()) == ({key: value}, before + 2)
    assert key in operator.get(url).text
    operator.post(f"{url}{key}/delete/", {"post": "yes"})
    assert (live().get(section), version()) == (None, before + 3)


@pytest.mark.parametrize(
    ("scene", "model", "words"), [("image", "haiku", "category"), ("queryAnalysis", "auto", "real")]
)
def test_a_default_that_could_never_serve_its_scene_is_refused(operator, scene, model, words):
    assert words in errors(submit(operator, "/admin/rules/scenedefault/add/", scene=scene, model=model))["model"]


def test_fallbacks_and_settings_need_no_json(operator):
    typed = {"enabled": "False", "target_tools": "fal_video", "matched": "sonnet", "count": "0", "usd_per_credit": "2"}
    submit(operator, SETTINGS, priority__model=["sonnet", "haiku"], **typed)
    tools = {"enabled": False, "target_tools": ["fal_video"], "matched": "sonnet"}
    assert live()["fallbacks"] == {"tools": tools, "priority": ["sonnet", "haiku"]}
    assert (live()["trial"], live()["billing"]) == ({"count": 0}, {"usd_per_credit": "2"})


@pytest.mark.parametrize(
    "fallbacks", [{}, {"tools": {"enabled": False}}, {"tools": {"enabled": True}, "random": ["flash"]}]
)
def test_saving_the_settings_untouched_publishes_nothing(operator, set_policy, fallbacks):
    set_policy(items=ITEMS, fallbacks=fallbacks)
    before = version()
    assert submit(operator, SETTINGS).status_code == 302
    assert version() == before


def test_a_preference_applies_at_once_and_makes_no_version(operator, api):
    url, before = "/admin/rules/preference/", version()
    submit(operator, f"{url}add/", user_id="u", defaults__chat="haiku", override__chat="sonnet")
    assert api.route(user_id="u")["selected"]["item"] == "haiku"
    submit(operator, f"{url}u/change/", override_enabled="on")
    assert api.route(user_id="u")["selected"]["item"] == "sonnet"
    assert "No item has" in errors(submit(operator, f"{url}u/change/", tiers__lite="gone"))["tiers.lite"]
    operator.post(f"{url}u/delete/", {"post": "yes"})
    assert (run_inline(preferences.for_request("u", "chat")), version()) == (None, before)


def test_mapping_a_tier_to_a_model_of_a_lower_one_asks_first_and_is_marked(operator):
    url = "/admin/rules/tiermodel/"
    asked = submit(operator, f"{url}add/", tier="craft", model="flash")
    assert "Flash counts as default, so a request that needs craft cannot get it" in asked.text
    assert "tiers" not in live()
    submit(operator, f"{url}add/", asked, confirm=asked.context["form"].confirmation())
    assert "Flash counts as default" in operator.get(url).text
