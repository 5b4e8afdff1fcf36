import json
from collections import Counter

import pytest

from routingplane.core.errors import Invalid
from rules.catalog.prices import catalogue
from rules.engine.decide import decide
from rules.engine.policy import Policy
from rules.engine.request import Facts, Request
from rules.files.importers.litellm import import_litellm
from rules.files.policy_file import write_policy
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


def imported(*deployments, group=None, **sections):
    entries = [{"model_name": group or f"m{n}", "litellm_params": each} for n, each in enumerate(deployments)]
    return import_litellm(json.dumps({"model_list": entries, **sections}).encode(), "config.json", catalogue())


@pytest.mark.parametrize(
    ("given", "provider", "model", "category"),
    [
        ("bedrock/converse/us.anthropic.claude-x-v1:0", "bedrock", "us.anthropic.claude-x-v1:0", "llm"),
        ("anthropic.claude-x-v1:0", "bedrock", "anthropic.claude-x-v1:0", "llm"),
        ("gemini-2.5-pro", "vertex_ai", "gemini-2.5-pro", "llm"),
        ("openai/responses/o3", "openai", "o3", "llm"),
        ("openrouter/openai/gpt-4o", "openrouter", "openai/gpt-4o", "llm"),
        ("dall-e-3", "openai", "dall-e-3", "image"),
        ("openai/whisper-1", "openai", "whisper-1", "audio"),
        ("tts-1", "openai", "tts-1", "audio"),
    ],
)
def test_a_models_name_says_what_it_says_to_litellm(given, provider, model, category):
    item = imported({"model": given}).document.items[1]
    assert (item.provider, item.model, item.category) == (provider, model, category)


@pytest.mark.parametrize("model", ["cohere/rerank-v3.5", "voyage/voyage-3", "os.environ/MODEL", "auto_router/mine"])
def test_what_cannot_answer_a_chat_is_left_out(model):
    policy, notes = imported({"model": model})
    assert [item.id for item in policy.items] == ["auto"]
    assert notes[0].startswith("m0 is left out")


def test_an_azure_deployment_is_priced_by_its_base_model():
    item = imported({"model": "azure/prod-eu", "base_model": "azure/gpt-4o"}).document.items[1]
    assert (item.model, item.price.input) == ("prod-eu", "2.5")


def test_a_named_credential_gives_the_address_and_the_key():
    values = {"api_base": "http://localhost:9/v1", "api_key": "os.environ/OWN_API_KEY"}
    credentials = [{"credential_name": "own", "credential_values": values}]
    policy = imported({"model": "gpt-4o", "litellm_credential_name": "own"}, credential_list=credentials).document
    assert [(each.base_url, each.api_key_env) for each in policy.providers] == [(values["api_base"], "OWN_API_KEY")]


def test_a_key_that_was_not_copied_gets_no_other_accounts_variable():
    policy = imported(
        {"model": "openai/a", "api_base": "http://localhost:9/v1", "api_key": "none"},
        {"model": "azure/b", "api_key": "os.environ/AZURE_API_KEY_EU"},
        {"model": "azure/c", "api_key": "os.environ/AZURE_API_KEY"},
    ).document
    variables = [each.api_key_env for each in policy.providers]
    assert variables == ["AZURE_2_API_KEY", "AZURE_API_KEY", "OPENAI_CUSTOM_API_KEY"]


@pytest.mark.parametrize(
    ("first", "second", "weights"),
    [({}, {"weight": 9}, [0, 9]), ({"weight": 0, "rpm": 10}, {"weight": 0, "rpm": 30}, [10, 30]), ({}, {}, [1, 1])],
)
def test_a_split_is_weighed_by_the_first_measure_that_any_deployment_has(first, second, weights):
    rule = imported({"model": "a", **first}, {"model": "b", **second}, group="both").document.rules[0]
    assert [arm.weight for arm in rule.target.weights] == weights
