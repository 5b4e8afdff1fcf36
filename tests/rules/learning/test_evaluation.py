import numpy as np
import pytest

from rules.learning.evaluation import measure, quality_curve
from rules.learning.report import Estimate, Report

GAINS = np.array([1.0, 0, 0, 0] * 100)


def test_a_perfect_order_has_the_area_worked_out_by_hand():
    # The whole gap is recovered at a quarter of the traffic: a triangle of 1/8 and a rectangle of 3/4.
    apgr, better = measure(GAINS[None], GAINS)
    assert (apgr.value, better) == (0.875, True)
    assert apgr.low < 0.875 < apgr.high


def test_equal_scores_are_random_routing_however_the_file_is_sorted():
    apgr, better = measure(np.zeros((1, 400)), np.sort(GAINS))
    assert (apgr.value, better) == (0.5, False)
    assert quality_curve(np.zeros(400), 1 - np.sort(GAINS), np.ones(400))[40] == pytest.approx(0.85)


def test_apgr_is_the_area_under_the_curve_that_is_shown():
    scores = GAINS + np.random.default_rng(1).normal(size=400)
    curve = quality_curve(scores, 1 - GAINS, np.ones(400))
    area = np.trapezoid((curve - curve[0]) / (curve[-1] - curve[0]), dx=0.01)
    assert measure(scores[None], GAINS)[0].value == pytest.approx(area, abs=0.002)


def test_models_that_are_equal_overall_have_no_apgr_but_can_still_be_told_apart():
    gains = np.array([1.0, -1] * 100)
    assert measure(gains[None], gains) == (None, True)


def test_a_report_finds_the_share_that_recovers_part_of_the_gap():
    curve = quality_curve(GAINS, 1 - GAINS, np.ones(400)).tolist()
    report = Report(400, 5, 1, Estimate(0.875, 0.85, 0.9), True, curve)
    assert report.share_to_recover(0.5) == 13
    assert report.random_quality(50) == pytest.approx(0.875)
