from collections import Counter

import pytest

from rules.catalog.prices import catalogue
from rules.engine.decide import decide
from rules.engine.policy import Policy
from rules.engine.request import Facts, Request
from rules.errors import Invalid
from rules.files import write_policy
from rules.importers.litellm import import_litellm
from tests.rules.policies import NOW, SAMPLES

CONFIG = (SAMPLES / "litellm.yaml").read_bytes()


def run(data=CONFIG):
    return import_litellm(data, "config.yaml")


def ask(policy, seed="s", **request):
    return decide(policy, Request(**request), Facts(seed, NOW))


def test_a_group_of_one_keeps_its_name_and_its_price_per_million():
    decision = ask(Policy(run().document), model="claude", input_tokens=1000, max_output_tokens=1000)
    assert (decision.selected.model, decision.selected.provider) == ("claude-sonnet-4-5", "anthropic")
    assert decision.estimate == 18_000_000


def test_deployments_of_one_model_share_its_id_and_back_each_other_up():
    decision = ask(Policy(run().document), model="gpt-4o")
    assert [each.provider for each in (decision.selected, *decision.fallbacks)] == ["openai", "azure"]


def test_a_weighted_group_splits_by_weight_and_keeps_its_fallbacks():
    policy = Policy(run().document)
    decisions = [ask(policy, str(n), metadata={"model_group": "quick"}) for n in range(2000)]
    assert Counter(each.selected.model for each in decisions)["gemini-2.5-flash"] == pytest.approx(1500, abs=80)
    assert decisions[0].fallbacks[-1].item == "claude"


def test_the_catalogue_fills_prices_that_the_file_lacks_but_not_for_ones_own_server():
    own = b"  - {model_name: own, litellm_params: {model: openai/gpt-4o, api_base: 'http://localhost:9/v1'}}\n"
    config = CONFIG.replace(b"router_settings", own + b"router_settings").replace(b"0.000003", b"0.000002")
    items = import_litellm(config, "config.yaml", catalogue()).document.items
    prices = {item.id: item.price and item.price.input for item in items}
    assert (prices["claude"], prices["gpt-4o-1"], prices["quick-1"], prices["own"]) == ("2", "2.5", "0.3", None)


def test_no_key_reaches_the_policy_or_the_notes():
    policy, notes = run()
    assert b"sk-" in CONFIG
    assert "sk-" not in write_policy(policy) + "".join(notes)
    assert "The api_key of gpt-4o-1 was not copied. Put it in the variable OPENAI_API_KEY." in notes


def test_a_vendors_usual_key_is_not_sent_to_another_address():
    config = b"model_list: [{model_name: a, litellm_params: {model: openai/a, api_base: 'http://localhost:9/v1'}}]"
    assert run(config).document.providers[0].api_key_env == ""


def test_what_is_left_behind_is_listed():
    notes = "\n".join(run().notes)
    for lost in ("embedder", "groq/*", "api_version", "router_settings.num_retries", "general_settings.master_key"):
        assert lost in notes


def test_a_group_named_like_a_tier_becomes_that_tiers_model():
    policy = Policy(run(CONFIG.replace(b"model_name: claude", b"model_name: large")).document)
    assert ask(policy, model="large").selected.model == "claude-sonnet-4-5"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"model: azure/gpt-4o", b"modle: azure/gpt-4o", "config.yaml, line 14: Missing field `model`"),
        (b"0.000003", b"cheap", "config.yaml, line 2: `input_cost_per_token` must be a decimal number"),
        (b"model_list", b"models", "config.yaml has no model_list"),
    ],
)
def test_an_error_names_its_line(old, new, message):
    with pytest.raises(Invalid) as caught:
        run(CONFIG.replace(old, new))
    assert caught.value.message.startswith(message)
