from collections import Counter

import pytest

from routingplane.core.errors import Invalid
from rules.catalog.prices import catalogue
from rules.engine.document import to_plain
from rules.engine.policy import Policy
from rules.files.importers.litellm import import_litellm
from rules.files.policy_file import write_policy
from tests.rules.importers.litellm_configs import CONFIG, ask, imported, named, run, tries


def test_a_group_keeps_its_name_and_its_price_per_million():
    decision = ask(Policy(run().document), model="claude", input_tokens=1000, max_output_tokens=1000)
    assert (decision.selected.model, decision.selected.provider) == ("claude-sonnet-4-5", "anthropic")
    assert decision.estimate == 18_000_000


@pytest.mark.parametrize(
    ("name", "shares"),
    [
        ("quick", {"quick-1": 750, "quick-2": 250}),
        ("cheap", {"quick-1": 750, "quick-2": 250}),
        ("gpt-4o", {"gpt-4o-1": 500, "gpt-4o-2": 500}),
        ("gpt-4", {"gpt-4o-1": 500, "gpt-4o-2": 500}),
        ("deepseek/deepseek-chat", {"deepseek/deepseek-chat": 1000}),
    ],
)
def test_a_group_or_an_alias_spreads_its_load_as_before(name, shares):
    policy = Policy(run().document)
    served = Counter(ask(policy, str(n), model=name).selected.item for n in range(1000))
    assert dict(served) == pytest.approx(shares, abs=50)


@pytest.mark.parametrize("name", ["quick", "cheap"])
def test_fallbacks_that_go_in_a_circle_are_each_tried_once_in_order(name):
    groups = [item.rpartition("-")[0] for item in tries(ask(Policy(run().document), model=name))]
    assert groups == ["quick", "quick", "claude", "gpt-4o", "gpt-4o"]


def test_the_catalogue_fills_prices_that_the_file_lacks_but_not_for_ones_own_server():
    own = b"  - {model_name: own, litellm_params: {model: openai/gpt-4o, api_base: 'http://localhost:9/v1'}}\n"
    config = CONFIG.replace(b"router_settings", own + b"router_settings").replace(b"0.000003", b"0.000002")
    items = import_litellm(config, "config.yaml", catalogue()).document.items
    prices = {item.id: item.price and item.price.input for item in items}
    assert (prices["claude-1"], prices["gpt-4o-1"], prices["quick-1"], prices["own"]) == ("2", "2.5", "0.3", None)


def test_no_key_reaches_the_policy_or_the_notes():
    policy, notes = run()
    assert b"sk-" in CONFIG
    assert "sk-" not in write_policy(policy) + "".join(notes)
    assert "The api_key of gpt-4o was not copied. Put it in the variable OPENAI_2_API_KEY." in notes


def test_a_vendors_usual_key_is_not_sent_to_another_address():
    config = b"model_list: [{model_name: a, litellm_params: {model: openai/a, api_base: 'http://localhost:9/v1'}}]"
    assert run(config).document.providers[0].api_key_env == ""


def test_what_is_left_behind_is_listed():
    notes = "\n".join(run().notes)
    for lost in ("gpt-4o-2: timeout", "router_settings.cooldown_time", "general_settings.master_key"):
        assert lost in notes


def test_a_group_named_like_a_tier_becomes_that_tiers_model():
    policy = Policy(run(CONFIG.replace(b"model_name: claude", b"model_name: large")).document)
    assert ask(policy, model="large").selected.model == "claude-sonnet-4-5"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"model: azure/gpt-4o", b"modle: azure/gpt-4o", "config.yaml, line 14: Missing field `model`"),
        (b"0.000003", b"cheap", "config.yaml, line 2: `input_cost_per_token` must be a decimal number"),
        (b"2024-10-21", b"21/10/2024", "config.yaml, line 13: `api_version` must be spelt as Azure does"),
        (b"model_list", b"models", "config.yaml has no model_list"),
    ],
)
def test_an_error_names_its_line(old, new, message):
    with pytest.raises(Invalid) as caught:
        run(CONFIG.replace(old, new))
    assert caught.value.message.startswith(message)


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
        ("voyage/voyage-3", "voyage", "voyage-3", "embedding"),
        ("bedrock/amazon.titan-embed-text-v2:0", "bedrock", "amazon.titan-embed-text-v2:0", "embedding"),
    ],
)
def test_a_models_name_says_what_it_says_to_litellm(given, provider, model, category):
    item = imported({"model": given}).document.items[1]
    assert (item.provider, item.model, item.category) == (provider, model, category)


@pytest.mark.parametrize(
    "model", ["cohere/rerank-v3.5", "omni-moderation-latest", "os.environ/MODEL", "auto_router/mine"]
)
def test_what_cannot_be_routed_is_left_out(model):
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
    assert variables == ["AZURE_API_KEY_EU", "AZURE_API_KEY", "OPENAI_CUSTOM_API_KEY"]


@pytest.mark.parametrize(
    ("first", "second", "target"),
    [
        ({}, {"weight": 9}, {"model": "g-2", "fallbacks": ["g-1"]}),
        ({"rpm": 10}, {"rpm": 30}, {"weights": [{"model": "g-1", "weight": 10}, {"model": "g-2", "weight": 30}]}),
        ({"order": 2}, {"order": 1}, {"model": "g-2", "fallbacks": ["g-1"]}),
        ({}, {"order": 5}, {"model": "g-2", "fallbacks": ["g-1"]}),
        ({"id": "east"}, {}, {"models": ["east", "g-2"]}),
    ],
)
def test_a_group_goes_by_order_then_by_the_first_measure_that_any_deployment_has(first, second, target):
    policy = imported({"model": "a", **first}, {"model": "b", **second}, group="g").document
    assert to_plain(named(policy, "g").target) == target


@pytest.mark.parametrize(
    ("strategy", "facts"),
    [
        ("least-busy", {"running": {"g-1": 4}}),
        ("usage-based-routing-v2", {"running": {"g-1": 4}}),
        ("latency-based-routing", {"latency_ms": {"g-1": 900}}),
        ("cost-based-routing", {}),
    ],
)
def test_each_strategy_picks_as_it_did(strategy, facts):
    settings = {"routing_strategy": strategy}
    policy = Policy(
        imported({"model": "gpt-4o"}, {"model": "gpt-4o-mini"}, group="g", router_settings=settings).document
    )
    assert {tuple(tries(ask(policy, str(n), facts, model="g"))) for n in range(8)} == {("g-2", "g-1")}


def test_fallbacks_of_each_kind_come_along_and_the_default_serves_the_rest():
    settings = {"context_window_fallbacks": [{"m0": ["m2"]}], "content_policy_fallbacks": [{"m0": ["m3"]}]}
    settings |= {"fallbacks": [{"m0": ["m1"]}], "default_fallbacks": ["m3"]}
    models = ("gpt-4", "gpt-4", "gpt-4.1", "gpt-4o", "text-embedding-3-small")
    policy = Policy(imported(*({"model": each} for each in models), litellm_settings=settings).document)
    assert tries(ask(policy, model="m0")) == ["m0-1", "m1-1", "m3", "m2-1"]
    assert tries(ask(policy, model="m1")) == ["m1-1", "m3"]
    assert ask(policy, model="m0", input_tokens=500_000).selected.model == "gpt-4.1"
    assert named(policy.document, "m4").target is None


def test_limits_and_retries_come_along():
    settings = {"num_retries": 3, "default_max_parallel_requests": 7}
    own = {"model": "a", "rpm": 60, "tpm": 9000, "max_parallel_requests": 2, "num_retries": 50}
    policy = imported(own, {"model": "b", "rpm": 0}, router_settings=settings).document
    assert [(item.rpm, item.tpm, item.max_parallel) for item in policy.items[1:]] == [(60, 9000, 2), (None, None, 7)]
    assert [provider.retries for provider in policy.providers] == [10, 3]


def test_a_wildcard_becomes_the_catalogues_names_and_gives_way_to_closer_matches():
    config = b"""model_list:
      - {model_name: "*", litellm_params: {model: "*"}}
      - {model_name: "team/*", litellm_params: {model: "groq/*"}}
      - {model_name: "claude-*", litellm_params: {model: "anthropic/claude-*", api_key: os.environ/OTHER_API_KEY}}
      - {model_name: "own/*", litellm_params: {model: "ollama/*"}}
      - {model_name: gpt-4o, litellm_params: {model: mistral/mistral-large-latest}}
router_settings: {model_group_alias: {next: openai/gpt-99}}"""
    policy = Policy(run(config).document)
    expected = {
        "gpt-4o": ("mistral-large-latest", "MISTRAL_API_KEY"),
        "gpt-4o-mini": ("gpt-4o-mini", "OPENAI_API_KEY"),
        "gemini/gemini-2.5-pro": ("gemini-2.5-pro", "GEMINI_API_KEY"),
        "claude-haiku-4-5-20251001": ("claude-haiku-4-5-20251001", "OTHER_API_KEY"),
        "anthropic/claude-haiku-4-5": ("claude-haiku-4-5", "ANTHROPIC_API_KEY"),
        "team/openai/gpt-oss-120b": ("openai/gpt-oss-120b", "GROQ_API_KEY"),
        "next": ("gpt-99", "OPENAI_API_KEY"),
    }
    keys = {each.id: each.api_key_env for each in policy.document.providers}
    served = {name: ask(policy, model=name).selected for name in expected}
    assert {name: (each.model, keys[each.provider]) for name, each in served.items()} == expected
    assert any(note.startswith("own/* is left out") for note in run(config).notes)


def test_included_files_are_read_once_beside_the_file_that_names_them():
    files = {
        "etc/more/a.yaml": b"include: [b.yaml, ../config.yaml]\n"
        b"model_list: [{model_name: a, litellm_params: {model: a}}]",
        "etc/more/b.yaml": b"\nmodel_list: [{model_name: b, litellm_params: {model: b}}]",
    }

    def load():
        return import_litellm(b"include: [more/a.yaml]", "etc/config.yaml", read=files.__getitem__)

    assert [item.id for item in load().document.items] == ["auto", "a", "b"]
    files["etc/more/b.yaml"] = files["etc/more/b.yaml"].replace(b"{model: b}", b"{model: b, rpm: many}")
    with pytest.raises(Invalid, match=r"etc/more/b.yaml, line 2: `rpm` must be a whole number"):
        load()
