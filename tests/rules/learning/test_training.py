import json
import random
import sys

import pytest

from routingplane.core.errors import Invalid, Unavailable
from rules.learning.examples import Example
from rules.learning.scoring import Scorer
from rules.learning.training import train
from tests.rules.learning.samples import EASY, HARD, examples


def trained(rows):
    artifact, report = train(rows, shuffles=1)
    return Scorer(json.loads(json.dumps(artifact, allow_nan=False))), report


@pytest.mark.parametrize("subjects", [(HARD, EASY), ("请证明这个群的挠子群有限", "请推荐这个周末的野餐点心")])
def test_a_small_file_teaches_which_prompts_need_the_strong_model(subjects):
    scorer, report = trained(examples(40, subjects=subjects))
    unseen = examples(20, seed=1, subjects=subjects)
    scores = {weak: [scorer.score(each.prompt) for each in unseen if each.weak == weak] for weak in (0, 1)}
    assert min(scores[0]) > max(scores[1])
    assert report.verdict.startswith("Better than chance")


def test_scores_on_any_scale_keep_their_units_in_the_report():
    scorer, report = trained([Example(each.prompt, 4 + 4.5 * each.weak, 9) for each in examples(40)])
    assert scorer.score(HARD) > scorer.score(EASY)
    assert (report.curve[0], report.curve[-1]) == pytest.approx((6.25, 9))


def test_outcomes_unrelated_to_the_prompts_are_called_chance():
    assert trained(examples(200, learnable=False))[1].verdict.startswith("No better than chance")


def test_repeated_prompts_do_not_pass_for_skill():
    draw = random.Random(0)
    rows = [Example(f"code {draw.getrandbits(40)} {draw.getrandbits(40)}", draw.randint(0, 1), 1) for _ in range(60)]
    assert not trained(rows * 6)[1].better_than_chance


def test_the_share_asked_for_is_the_share_of_unseen_prompts_sent():
    scorer, _ = trained(examples(600, learnable=False))
    ranks = [scorer.rank(each.prompt) for each in examples(600, seed=1)]
    for share in (0.2, 0.5, 0.8):
        assert sum(rank >= 1 - share for rank in ranks) / 600 == pytest.approx(share, abs=0.08)


def test_training_repeats_exactly_reports_progress_and_keeps_no_text():
    steps = []
    first = train(examples(20), steps.append, shuffles=1)
    assert first == train(examples(20), shuffles=1)
    assert steps == sorted(set(steps))
    assert 0 < steps[0] < steps[-1] < 1
    assert "torsion" not in json.dumps(first[0])


def test_prompts_that_share_no_word_still_train():
    assert trained([Example(f"w{number}", number % 2, 1) for number in range(10)])[1].examples == 10


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([Example(each.prompt, each.strong, each.weak) for each in examples(40)], "not swapped"),
        ([Example(each.prompt, each.weak, each.weak) for each in examples(40)], "nothing to learn"),
        ([Example("Hello", 0, 1)] * 40, "at least 5 different prompts"),
    ],
)
def test_examples_that_cannot_teach_are_refused(rows, message):
    with pytest.raises(Invalid, match=message):
        train(rows)


def test_without_the_extra_training_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(Unavailable, match=r"routingplane\[learn\]"):
        train(examples(20))
