import pytest

from rules import publish
from rules.admin.pickers import model_options
from rules.catalog import secrets
from rules.catalog.models import Item, Provider
from rules.models import Preference
from tests.rules.admin.pages import ITEMS, act, errors, live_entry, said, start_review, submit, version

pytestmark = pytest.mark.one_database
MODELS, PROVIDERS = "/admin/catalog/item/", "/admin/catalog/provider/"
ADD, HAIKU = f"{MODELS}add/", f"{MODELS}haiku/change/"


def test_models_are_listed_in_their_order(operator):
    assert [each.id for each in operator.get(MODELS).context["cl"].result_list] == ["flash", "haiku", "sonnet"]


def test_limits_protocols_and_effort_are_set_and_cleared(operator):
    typed = {"rpm": "60", "tpm": "9000", "max_parallel": "2", "protocol": "messages", "effort": "none"}
    submit(operator, HAIKU, other_protocols=["chat"], **typed)
    saved = live_entry("items", "haiku")
    assert [saved[name] for name in typed] == [60, 9000, 2, ["messages", "chat"], "none"]
    assert list(errors(submit(operator, HAIKU, protocol=""))) == ["protocol"]
    submit(operator, HAIKU, other_protocols=None, **dict.fromkeys(typed, ""))
    assert not typed.keys() & live_entry("items", "haiku").keys()


def test_an_embedding_models_price_needs_no_output(operator):
    submit(operator, ADD, id="vectors", provider="acme", category="embedding", price_input="0.02")
    assert live_entry("items", "vectors")["price"] == {"input": "0.02"}
    assert "$0.02 in<" in operator.get(MODELS).text


def test_disabling_a_model_in_use_or_the_last_one_asks_first(operator, set_policy):
    set_policy(items=ITEMS, tiers={"lite": "haiku"})
    assert "is used by the lite tier" in act(operator, MODELS, "disable", "haiku").text
    assert "is used by the lite tier" in (asked := submit(operator, HAIKU, enabled=None)).text
    assert Item.objects.get(id="haiku").enabled
    submit(operator, HAIKU, asked, confirm=asked.context["form"].confirmation())
    assert act(operator, MODELS, "disable", "flash").status_code == 302
    assert "No llm model will be left" in act(operator, MODELS, "disable", "sonnet").text
    act(operator, MODELS, "disable", "sonnet", post="yes")
    assert [each.id for each in Item.objects.filter(enabled=True)] == ["auto"]
    assert {each["id"]: each["label"] for each in model_options()}["sonnet"].startswith("Disabled: Sonnet")


def test_deleting_a_users_choice_warns_and_leaves_the_preference_editable(operator):
    url = "/admin/rules/preference/"
    submit(operator, f"{url}add/", user_id="ann", override__chat="haiku", defaults__agent="flash")
    submit(operator, f"{url}add/", user_id="bo", tiers__lite="haiku")
    assert "override of ann and bo." in operator.get(f"{MODELS}haiku/delete/").text
    assert "override of" not in operator.get(f"{MODELS}sonnet/delete/").text
    operator.post(f"{MODELS}haiku/delete/", {"post": "yes"})
    assert "Saving clears the choice" in operator.get(f"{url}ann/change/").text
    submit(operator, f"{url}ann/change/", defaults__chat="sonnet")
    saved = Preference.objects.get(user_id="ann")
    assert (saved.defaults, saved.override) == ({"agent": "flash", "chat": "sonnet"}, {})


def test_a_model_is_added_with_every_kind_of_rate_and_survives_a_save(operator):
    rates = {"input": "3", "output": "15", "cache_read": "0.3", "cache_write": "3.75", "cache_write_1h": "6"}
    typed = {f"price_{name}": rate for name, rate in rates.items()} | {"price_per_call": "1e-2"}
    band = {"price_above__tokens": "200000", "price_above__input": "6"}
    submit(operator, ADD, id="new", provider="acme", capabilities=["tools"], tags="eu", users="u", **typed, **band)
    assert live_entry("items", "new") == {
        **{"id": "new", "provider": "acme", "name": "new", "model": "new", "capabilities": ["tools"], "tags": ["eu"]},
        "only_for": {"users": ["u"]},
        "order": 1,
        "price": rates | {"per_call": "0.01", "above": [{"tokens": 200000, "input": "6"}]},
    }
    before = version()
    assert submit(operator, f"{MODELS}new/change/").status_code == 302
    assert version() == before


@pytest.mark.parametrize(
    ("typed", "doubt"),
    [
        ({"price_input": "0.000003"}, "price per token, type 3."),
        ({"price_input": "0.003"}, "price per thousand tokens, type 3."),
        ({"price_output": "5000"}, "very high"),
        ({"price_output": "50"}, "far from the 5"),
        ({"price_input": "0"}, "means free"),
        ({"price_output": ""}, "counts as unknown"),
        ({"price_input": "6"}, "swapped"),
        ({"price_above__tokens": "9", "price_above__input": "0.000002"}, "above 9 tokens"),
    ],
)
def test_an_implausible_price_is_saved_only_once_confirmed_and_questioned_only_once(operator, typed, doubt):
    before = version()
    asked = submit(operator, HAIKU, **typed)
    assert doubt in asked.text
    assert version() == before
    submit(operator, HAIKU, asked, confirm=asked.context["form"].confirmation())
    submit(operator, HAIKU, name="Renamed")
    assert version() == before + 2


def test_confirming_one_price_does_not_confirm_another(operator):
    asked = submit(operator, HAIKU, price_input="0.001")
    again = submit(operator, HAIKU, asked, price_input="0.000001", confirm=asked.context["form"].confirmation())
    assert "confirm" in errors(again)


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        ({"id": "lite"}, "id"),
        ({"id": "haiku"}, "id"),
        ({"price_input": "$3"}, "price_input"),
        ({"price_input": "-1"}, "price_input"),
        ({"provider": "system"}, "provider"),
        ({"context_window": "2100000000"}, "context_window"),
        ({"tags": "a\0"}, "tags"),
        ({"rpm": "0"}, "rpm"),
        ({"tpm": "2100000000"}, "tpm"),
        ({"price_above__tokens": ["5", "5"]}, "price_above"),
    ],
)
def test_a_bad_model_is_refused_at_its_field(operator, typed, field):
    assert list(errors(submit(operator, ADD, **{"id": "new", "provider": "acme"} | typed))) == [field]
    assert Item.objects.count() == 4


def test_changing_a_model_id_breaks_no_rule(operator, set_policy, api):
    set_policy(items=ITEMS, rules=[{"id": "r", "target": {"model": "haiku"}}])
    submit(operator, HAIKU, model="haiku-5")
    assert api.route(model="auto")["selected"]["model"] == "haiku-5"
    assert publish.newest().note == 'Changed model "Haiku" (Model id)'


def test_a_model_in_use_cannot_be_deleted_and_the_page_says_where(operator, set_policy):
    rules = [{"id": "r", "name": "Images", "target": {"model": "flash", "fallbacks": ["haiku"]}}]
    set_policy(
        items=ITEMS, rules=rules, tiers={"lite": "haiku"}, defaults={"chat": "haiku"}, fallbacks={"random": ["haiku"]}
    )
    text = operator.get(f"{MODELS}haiku/delete/").text
    for place in ("/admin/rules/rule/r/change/", "The lite tier", "The default for chat", "The random list"):
        assert place in text
    assert "Yes, delete" not in text
    assert "Still in use" in said(act(operator, MODELS, "delete_selected", "haiku", "sonnet", post="yes"))
    assert "Still in use" in said(operator.post(f"{PROVIDERS}acme/delete/", {"post": "yes"}))
    assert not Item.objects.filter(retired=True).exists()


def test_deleting_retires_and_a_retired_model_can_be_restored(operator):
    operator.post(f"{MODELS}haiku/delete/", {"post": "yes"})
    assert (Item.objects.get(id="haiku").retired, live_entry("items", "haiku")) == (True, None)
    assert "haiku" not in [each.id for each in operator.get(MODELS).context["cl"].result_list]
    assert "Restore it" in errors(submit(operator, ADD, id="haiku", provider="acme"))["id"]
    act(operator, f"{MODELS}?deleted=yes", "restore", "haiku")
    assert live_entry("items", "haiku")["name"] == "Haiku"


@pytest.mark.parametrize(("url", "key"), [(MODELS, "haiku"), (PROVIDERS, "acme")])
def test_out_of_service_is_immediate_in_review_mode_and_no_open_form_undoes_it(operator, api, url, key):
    start_review()
    before, opened = version(), operator.get(f"{url}{key}/change/")
    act(operator, url, "take_out", key)
    assert submit(operator, f"{url}{key}/change/", opened, name="Renamed").status_code == 302
    assert (api.route(model="haiku")["status"], version()) == ("rejected", before)
    act(operator, url, "put_back", key)
    assert api.route(model="haiku")["status"] == "run"


def test_a_providers_key_is_write_only(operator):
    url, key = f"{PROVIDERS}acme/change/", "sk-very-secret"
    refused = submit(operator, url, api_key=key, base_url="ftp://acme.test")
    assert "http or https" in errors(refused)["base_url"]
    saved = submit(operator, url, api_key=key, base_url="https://acme.test/v1")
    submit(operator, url, name="Acme")
    assert secrets.Keyring().find(Provider.objects.get(id="acme")) == (key, "typed")
    history = str(list(publish.Version.objects.values()))
    assert key not in refused.text + said(saved) + operator.get(url).text + history
    submit(operator, url, remove_key="on")
    assert Provider.objects.get(id="acme").secret == ""


def test_a_provider_is_added_and_with_no_models_is_retired(operator):
    assert "_API_KEY" in errors(submit(operator, f"{PROVIDERS}add/", id="p", api_key_env="HOME"))["api_key_env"]
    submit(operator, f"{PROVIDERS}add/", id="p", api_key_env="P_API_KEY")
    assert live_entry("providers", "p") == {"id": "p", "api_key_env": "P_API_KEY"}
    act(operator, PROVIDERS, "delete_selected", "p", post="yes")
    assert (live_entry("providers", "p"), Provider.objects.get(id="p").retired) == (None, True)


def test_in_review_mode_a_key_for_a_new_host_does_not_replace_that_of_the_live_one(operator):
    url = f"{PROVIDERS}acme/change/"
    submit(operator, url, api_key="first", base_url="https://acme.test/v1")
    start_review()
    assert "publish the new address" in errors(submit(operator, url, api_key="x", base_url="https://b.test"))["api_key"]
    submit(operator, url, api_key="rotated")
    assert secrets.Keyring().find(Provider.objects.get(id="acme")) == ("rotated", "typed")


def test_pickers_mark_models_that_are_disabled_or_out_of_service(operator):
    Item.objects.filter(id="haiku").update(enabled=False)
    Item.objects.filter(id="flash").update(in_service=False)
    offered = {each["id"]: each["label"] for each in operator.get("/admin/rules/rule/add/").context["model_options"]()}
    labels = [offered[key].partition(" (")[0] for key in ("haiku", "flash", "sonnet")]
    assert labels == ["Disabled: Haiku", "Out of service: Flash", "Sonnet"]
