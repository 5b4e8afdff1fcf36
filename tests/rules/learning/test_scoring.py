import math
import subprocess
import sys
from zlib import crc32

import pytest

from rules.learning.features import read_features
from rules.learning.scoring import Scorer

PROMPT = 'If 2.5% of "x" is 1,200, then what is x (not y)?\nA. 48,000\nB. 4,800 or 48,000'
MEASURES = 32
ARTIFACT = {
    "format": 1,
    "terms": [[crc32(b"hard"), 4.0, -2.0, 1.0]],
    "weak": {"bias": 0.0, "measures": [0.0] * MEASURES},
    "strong": {"bias": 0.0, "measures": [0.0] * MEASURES},
    "low": [0.0] * MEASURES,
    "high": [9.0] * MEASURES,
    "trees": [[1, math.log1p(3), 0.0, 0.125]],
    "quantiles": [-0.1, 0.0, 0.1, 0.9],
}


def test_a_score_is_the_strong_chance_less_the_weak_plus_the_trees():
    gain = 1 / (1 + math.exp(-0.5)) - 1 / (1 + math.exp(1))
    assert Scorer(ARTIFACT).score("Hard!") == pytest.approx(gain)
    assert Scorer(ARTIFACT).score("a very hard one") == pytest.approx(gain + 0.125)


@pytest.mark.parametrize(("prompt", "rank"), [("hard", 0.75), ("easy", 0.25), ("", 0.25), ("\ud800\x00é", 0.25)])
def test_a_rank_is_the_share_of_examples_that_scored_lower(prompt, rank):
    assert Scorer(ARTIFACT).rank(prompt) == rank


def test_a_format_from_another_release_is_refused():
    with pytest.raises(ValueError, match="format 2"):
        Scorer(ARTIFACT | {"format": 2})


def test_features_stay_as_stored_routers_learned_them():
    terms, measures = read_features(PROMPT)
    assert (len(terms), sum(terms)) == (40, 85568490474)
    assert sum(place * value for place, value in enumerate(measures, 1)) == pytest.approx(373.82565)


def test_line_endings_and_outer_spaces_change_nothing():
    assert read_features(f" {PROMPT}\n".replace("\n", "\r\n").replace(" ", "\xa0")) == read_features(PROMPT)


def test_an_accent_reads_the_same_composed_or_not():
    assert read_features("Cafe\u0301 noir") == read_features("Caf\xe9 noir")


@pytest.mark.parametrize("padding", [400, 400_000])
def test_only_the_ends_of_a_long_prompt_are_read(padding):
    terms = read_features(f"start {'pad ' * padding} middle {'pad ' * padding} end").terms
    assert [crc32(word) in terms for word in (b"start", b"middle", b"end")] == [True, False, True]


def test_scoring_imports_no_numerical_library():
    code = "import sys, rules.learning.scoring, rules.learning.training; print({'numpy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
