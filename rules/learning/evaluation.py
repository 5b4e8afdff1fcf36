"""Measure how well scores order prompts: the quality curve, and the area under it (APGR) with an interval."""

import numpy as np
from scipy.stats import rankdata

from rules.learning.report import Estimate

CURVE_STEPS = 100

_RESAMPLES = 200
# Each fold's model has seen the other folds, so out-of-fold errors are not independent, and resampling them
# understates the variance. Where there is nothing to learn, it does so by about half.
_MARGIN = 1.96 * 2**0.5


def quality_curve(scores: np.ndarray, weak: np.ndarray, strong: np.ndarray) -> np.ndarray:
    """Mean outcome as 0%, 1%, ... 100% of the prompts go to the strong model, highest score first.

    Prompts with equal scores go in no particular order, so the curve is straight across them.
    """
    _, group, sizes = np.unique(-scores, return_inverse=True, return_counts=True)
    shares = np.concatenate([[0], sizes.cumsum()]) / len(scores)
    gained = np.concatenate([[0], np.bincount(group, strong - weak).cumsum()]) / len(scores)
    return weak.mean() + np.interp(np.linspace(0, 1, CURVE_STEPS + 1), shares, gained)


def measure(scorings: np.ndarray, gains: np.ndarray) -> tuple[Estimate | None, bool]:
    """APGR, averaged over the rows of `scorings`, and whether the order is better than chance.

    APGR is a share of the gap between the models, so there is none unless that gap is clearly above zero.
    """
    places = ((rankdata(scorings, axis=1) - 0.5) / len(gains)).mean(axis=0)

    def lift_and_gap(rows: np.ndarray) -> tuple[float, float]:
        # The area between the quality curve and the straight line of random routing equals this covariance.
        return ((places[rows] - places[rows].mean()) * gains[rows]).mean(), gains[rows].mean()

    lift, gap = lift_and_gap(np.arange(len(gains)))
    draw = np.random.default_rng(0)
    lifts, gaps = np.array([lift_and_gap(draw.integers(len(gains), size=len(gains))) for _ in range(_RESAMPLES)]).T
    if gap <= 1.96 * gaps.std():
        return None, bool(lift > _MARGIN * lifts.std() + 1e-12)
    apgr = 0.5 + lift / gap
    margin = _MARGIN * (lifts - lift / gap * gaps).std() / gap
    estimate = Estimate(*(round(float(value), 4) for value in (apgr, apgr - margin, apgr + margin)))
    return estimate, estimate.low > 0.5
