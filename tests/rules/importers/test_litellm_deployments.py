import pytest

from rules.engine.document import to_plain
from tests.rules.importers.litellm_configs import imported

AZURE = "https://eu.openai.azure.com"
FOUNDRY = "https://eu.services.ai.azure.com"
VERTEX = "projects/acme/locations"


@pytest.mark.parametrize(
    ("deployment", "environment", "expected"),
    [
        ({"model": "claude-x"}, {}, "https://api.anthropic.com/v1 messages ANTHROPIC_API_KEY"),
        (
            {"model": "gemini/x"},
            {"GOOGLE_API_KEY": "k"},
            "https://generativelanguage.googleapis.com/v1beta gemini GOOGLE_API_KEY",
        ),
        (
            {"model": "azure/prod"},
            {"AZURE_API_BASE": f"{AZURE}/", "AZURE_API_VERSION": "2024-10-21"},
            f"{AZURE}/openai/deployments/prod?api-version=2024-10-21 chat AZURE_API_KEY",
        ),
        (
            {"model": "azure/prod", "api_base": "os.environ/EU", "api_version": "v1", "client_secret": "s"},
            {"EU": AZURE},
            f"{AZURE}/openai/v1 chat azure",
        ),
        ({"model": "azure_ai/x", "api_base": f"{FOUNDRY}/models"}, {}, f"{FOUNDRY}/openai/v1 chat AZURE_AI_API_KEY"),
        ({"model": "azure_ai/claude-x", "api_base": FOUNDRY}, {}, f"{FOUNDRY}/anthropic/v1 messages AZURE_AI_API_KEY"),
        (
            {"model": "bedrock/x", "aws_region_name": "eu-west-1"},
            {},
            "https://bedrock-runtime.eu-west-1.amazonaws.com converse aws",
        ),
        (
            {"model": "vertex_ai/claude-x", "vertex_project": "acme", "vertex_location": "global"},
            {},
            f"https://aiplatform.googleapis.com/v1/{VERTEX}/global/publishers/anthropic messages google",
        ),
        (
            {"model": "gemini-x"},
            {"VERTEXAI_PROJECT": "acme"},
            f"https://us-central1-aiplatform.googleapis.com/v1beta1/{VERTEX}/us-central1/publishers/google"
            " gemini google",
        ),
        ({"model": "ollama_chat/x"}, {}, "http://localhost:11434/v1 chat key"),
        ({"model": "hosted_vllm/x", "api_base": "http://gpu:8000/v1"}, {}, "http://gpu:8000/v1 chat key"),
        ({"model": "together_ai/x"}, {}, "https://api.together.xyz/v1 chat TOGETHER_API_KEY"),
    ],
)
def test_a_vendor_is_reached_as_litellm_reached_it(deployment, environment, expected):
    (provider,) = imported(deployment, environment=environment).document.providers
    assert f"{provider.base_url} {provider.protocols[0]} {provider.api_key_env or provider.auth}" == expected


def test_an_address_in_a_variable_that_is_not_set_is_not_replaced_by_the_vendors():
    policy, notes = imported({"model": "openai/a", "api_base": "os.environ/OWN_BASE"})
    assert (policy.providers[0].base_url, notes[0]) == ("", "Not set here: OWN_BASE. Import again with them set.")


def test_headers_come_along_unless_they_may_be_secret():
    headers = {"anthropic-beta": "flag", "Helicone-Auth": "sk-1", "x-team": "os.environ/TEAM"}
    policy, notes = imported({"model": "a", "extra_headers": headers}, environment={"TEAM": "sk-2"})
    assert policy.providers[0].headers == {"anthropic-beta": "flag"}
    assert "sk-" not in "".join(notes)


@pytest.mark.parametrize(
    ("deployment", "capabilities", "window", "effort"),
    [
        ({"model": "gpt-4o"}, "tools vision", 128_000, None),
        ({"model": "gpt-3.5-turbo"}, "tools", 16_385, None),
        ({"model": "gpt-5", "max_input_tokens": 272_000}, "tools vision reasoning", 400_000, None),
        ({"model": "o3", "reasoning_effort": "low"}, "tools vision reasoning", 200_000, "low"),
        ({"model": "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0"}, "tools vision reasoning", 200_000, "none"),
        ({"model": "own", "max_input_tokens": 8000, "max_output_tokens": 2000}, "tools vision", 10_000, None),
        ({"model": "own", "max_input_tokens": 8000, "supports_function_calling": False}, "vision", None, None),
    ],
)
def test_capabilities_and_windows_come_from_the_file_else_the_catalogue(deployment, capabilities, window, effort):
    item = imported(deployment).document.items[1]
    assert (item.capabilities, item.context_window, item.effort) == (capabilities.split(), window, effort)


FREE_TOKENS = {"input_cost_per_token": 0, "output_cost_per_token": 0}


@pytest.mark.parametrize(
    ("deployment", "price"),
    [
        ({"model": "dall-e-3", "output_cost_per_image": 0.04, **FREE_TOKENS}, {"per_call": "0.04"}),
        ({"model": "dall-e-3", "input_cost_per_pixel": 1e-8, **FREE_TOKENS}, None),
        ({"model": "own", "input_cost_per_second": 0.001, **FREE_TOKENS}, None),
        ({"model": "own", **FREE_TOKENS}, {"input": "0", "output": "0"}),
        ({"model": "text-embedding-3-small"}, {"input": "0.02", "output": "0"}),
        ({"model": "gpt-4o", "input_cost_per_token": 2e-6}, {"input": "2", "output": "10"}),
        (
            {"model": "own", "input_cost_per_token_above_200k_tokens": 6e-6},
            {"above": [{"tokens": 200000, "input": "6"}]},
        ),
    ],
)
def test_only_a_model_that_costs_nothing_is_free(deployment, price):
    found = to_plain(imported(deployment).document.items[1].price)
    assert (found and {name: found[name] for name in price or found}) == price
