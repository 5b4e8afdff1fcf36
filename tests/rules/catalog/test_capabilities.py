import pytest

from rules.catalog.capabilities import traits_of


@pytest.mark.parametrize(
    "name",
    ["us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5@20250929", "anthropic/claude-sonnet-4.5"],
)
def test_each_hosts_spelling_is_the_same_model(name):
    assert traits_of(name) == traits_of("claude-sonnet-4-5")
    assert traits_of(name).capabilities == ["tools", "vision", "reasoning"]


def test_a_model_that_is_too_new_is_taken_for_its_predecessor_only_on_request():
    assert traits_of("claude-sonnet-99").capabilities is None
    guessed = traits_of("claude-sonnet-99", guess=True)
    assert (guessed.capabilities, guessed.max_output) == (["tools", "vision", "reasoning"], None)
    assert guessed.like.startswith("claude-sonnet")


@pytest.mark.parametrize("name", ["gpt-35-turbo-16k", "claude-2", "ft:gpt-4o-2024-08-06:acme::x1"])
def test_an_old_model_is_never_taken_for_a_reasoning_one(name):
    assert "reasoning" not in (traits_of(name, guess=True).capabilities or ())


def test_the_length_of_a_vector_is_no_output_limit():
    assert traits_of("text-embedding-3-small")[:4] == ("embedding", [], 8191, None)
