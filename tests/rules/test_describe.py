import pytest

from rules.engine.document import Condition, Target
from rules.files.policy_file import read_part
from rules.review.describe import _WORDS, condition_in_words, rule_in_words, target_in_words
from tests.rules.policies import document, rule

NAMES = {"haiku": "Haiku", "flash": "Flash"}


def weights(**arms):
    return {"weights": [{"model": model, "weight": weight} for model, weight in arms.items()]}


def test_a_rule_reads_as_a_sentence():
    given = rule("r", weights(haiku=7, flash=3), inAutoModelTrial=True, toolsetInventoryKeys=["fal_image"])
    assert rule_in_words(document(given).rules[0], NAMES) == "in trial and uses fal_image → Haiku 70%, Flash 30%"


def test_every_condition_has_words():
    assert set(_WORDS) == set(Condition.__struct_fields__)


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ({}, "every request"),
        ({"users": list("abcdefghi")}, "user is a, b, c, d, e or 4 more"),
        ({"not": {"inAutoModelTrial": True}}, "not in trial"),
        ({"not": {"percent": 5, "tasks": ["plan"]}}, "not (task is plan and 5% of users)"),
        (
            {"anyOf": [{"tiers": ["small"], "percent": 1}, {"agents": ["CLI"]}]},
            "((tier is lite and 1% of users) or agent is CLI)",
        ),
        (
            {"minInputTokens": 0, "activeUntil": "2027-01-31T10:00+01:00"},
            "at least 0 input tokens and until 2027-01-31 09:00 UTC",
        ),
    ],
)
def test_conditions(condition, words):
    assert condition_in_words(read_part(condition, Condition)) == words


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ({"models": ["haiku", "unnamed"]}, "Haiku or unnamed, evenly"),
        (weights(haiku=9999, flash=1), "Haiku 99.99%, Flash 0.01%"),
        (weights(haiku=0), "Haiku 0%"),
        ({"cheapest": True}, "the cheapest model"),
        ({"fastest": ["haiku", "flash"]}, "the fastest of Haiku and Flash"),
        ({"tier": "large", "fallbacks": ["flash"], "effort": "high"}, "the craft tier (else Flash; high effort)"),
        (
            {"learned": {"router": "qa", "weak": "haiku", "strong": "flash", "strongShare": 0.3}},
            "Flash for the hardest 30% by router qa, else Haiku",
        ),
    ],
)
def test_targets(target, words):
    assert target_in_words(read_part(target, Target), NAMES) == words
