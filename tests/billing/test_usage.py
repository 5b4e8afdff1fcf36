import pytest

from billing.usage import read_usage
from routingplane.core.errors import Invalid
from rules.engine.pricing import Tokens

SHAPES = {
    "chat keeps cache and reasoning inside its totals": (
        {
            "prompt_tokens": 900,
            "completion_tokens": 70,
            "total_tokens": 970,
            "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 200},
            "completion_tokens_details": {"reasoning_tokens": 50},
        },
        Tokens(900, 70, 600, 200),
    ),
    "null details": ({"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": None}, Tokens(9, 2)),
    "thinking shows only in the total": (
        {"prompt_tokens": 40, "completion_tokens": 10, "total_tokens": 125},
        Tokens(40, 85),
    ),
    "deepseek repeats its hits": (
        {"prompt_tokens": 80, "prompt_cache_hit_tokens": 64, "prompt_tokens_details": {"cached_tokens": 64}},
        Tokens(80, 0, 64),
    ),
    "deepseek gives its hits alone": ({"prompt_tokens": 80, "prompt_cache_hit_tokens": 64}, Tokens(80, 0, 64)),
    "moonshot gives its hits at the top": ({"prompt_tokens": 80, "cached_tokens": 64}, Tokens(80, 0, 64)),
    "mistral has a name of its own": ({"prompt_tokens": 80, "num_cached_tokens": 64}, Tokens(80, 0, 64)),
    "openrouter counts gemini's cache as both written and read": (
        {"prompt_tokens": 3000, "prompt_tokens_details": {"cached_tokens": 2990, "cache_write_tokens": 2990}},
        Tokens(3000, 0, 2990, 10),
    ),
    "the same in the responses shape": (
        {"input_tokens": 3000, "input_tokens_details": {"cached_tokens": 2990, "cache_write_tokens": 2990}},
        Tokens(3000, 0, 2990, 10),
    ),
    "responses": (
        {
            "input_tokens": 500,
            "output_tokens": 30,
            "input_tokens_details": {
                "cached_tokens": 100,
                "cache_write_tokens": 300,
                "cache_write_tokens_details": {"ttl_30m_tokens": 50, "ttl_12h_tokens": 250},
            },
        },
        Tokens(500, 30, 100, 300, 250),
    ),
    "a settlement's own answer": (
        {"input_tokens": 500, "output_tokens": 30, "cache_read_tokens": 100, "cache_write_tokens": 7},
        Tokens(500, 30, 100, 7),
    ),
    "anthropic keeps the cache outside its input": (
        {
            "input_tokens": 5,
            "output_tokens": 60,
            "cache_read_input_tokens": 1000,
            "cache_creation_input_tokens": 300,
            "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200},
        },
        Tokens(1305, 60, 1000, 300, 200),
    ),
    "anthropic leaves compaction out of the top": (
        {
            "input_tokens": 200,
            "output_tokens": 10,
            "iterations": [
                {"type": "compaction", "input_tokens": 50_000, "output_tokens": 90},
                {"type": "message", "input_tokens": 200, "output_tokens": 10},
            ],
        },
        Tokens(50_200, 100),
    ),
    "anthropic leaves an advisor out of the top": (
        {
            "input_tokens": 300,
            "output_tokens": 30,
            "iterations": [
                {"type": "message", "input_tokens": 100, "output_tokens": 20},
                {"type": "advisor_message", "input_tokens": 4000, "output_tokens": 500},
                {"type": "message", "input_tokens": 200, "output_tokens": 10},
            ],
        },
        Tokens(4300, 530),
    ),
    "gemini counts thoughts and tool prompts apart": (
        {
            "promptTokenCount": 300,
            "toolUsePromptTokenCount": 40,
            "cachedContentTokenCount": 250,
            "candidatesTokenCount": 20,
            "thoughtsTokenCount": 500,
        },
        Tokens(340, 520, 250),
    ),
    "gemini leaves out zeros": ({"promptTokenCount": 11}, Tokens(11)),
    "gemini's python sdk": (
        {"prompt_token_count": 30, "candidates_token_count": 2, "thoughts_token_count": 5},
        Tokens(30, 7),
    ),
    "bedrock repeats its cache counts": (
        {
            "inputTokens": 4,
            "outputTokens": 9,
            "cacheReadInputTokens": 700,
            "cacheReadInputTokenCount": 700,
            "cacheWriteInputTokens": 90,
            "cacheDetails": [{"ttl": "1h", "inputTokens": 60}, {"ttl": "5m", "inputTokens": 30}],
        },
        Tokens(794, 9, 700, 90, 60),
    ),
}


@pytest.mark.parametrize(("usage", "tokens"), SHAPES.values(), ids=SHAPES)
def test_each_shape_is_read_as_its_provider_bills_it(usage, tokens):
    assert read_usage(usage) == tokens


@pytest.mark.parametrize(
    ("usage", "cause"),
    [
        ({}, "no known usage object"),
        ({"input_token": 900, "output_tokens": 5}, "no known usage object"),
        ({"prompt_tokens": -1}, "prompt_tokens` must be a whole number"),
        ({"prompt_tokens": 1.5}, "whole number"),
        ({"prompt_tokens": "12"}, "whole number"),
        ({"prompt_tokens": True}, "whole number"),
        ({"prompt_tokens": float("nan")}, "whole number"),
        ({"prompt_tokens": 2_000_000_001}, "whole number"),
        ({"input_tokens": 2_000_000_000, "cache_read_input_tokens": 1}, "more than the limit"),
        ({"prompt_tokens": 5, "prompt_tokens_details": {"cached_tokens": 6}}, "more cached tokens"),
        ({"prompt_tokens": 5, "prompt_tokens_details": 3}, "must be an object"),
        ({"inputTokens": 5, "cacheDetails": 3}, "must be a list"),
        ({"inputTokens": 5, "cacheDetails": [{"ttl": "1h", "inputTokens": 2}]}, "long-lived"),
    ],
)
def test_an_impossible_object_is_refused_with_its_cause(usage, cause):
    with pytest.raises(Invalid, match=cause) as refusal:
        read_usage(usage, "attempts[0].usage")
    assert refusal.value.param == "attempts[0].usage"
