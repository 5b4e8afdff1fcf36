"""Fit one router to a set of examples, and write it down as the data that `Scorer` reads."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from rules.learning.scoring import FORMAT

MAX_TERMS = 60_000

_INVERSE_PENALTY = 0.7
# A prompt's terms have length 1 together. At this scale its measures weigh about a third of that.
_MEASURE_SCALE = 0.07
_TREES, _LEAVES = 24, 96
_TREE_WEIGHT = 0.55
# Trees fit noise in a small file, so they get half their weight at this many examples.
_TREE_HALF_WEIGHT_AT = 1000


def fit(
    terms: np.ndarray, present: sparse.csr_matrix, measures: np.ndarray, weak: np.ndarray, strong: np.ndarray
) -> dict[str, Any]:
    """`present` has a row for each example and a column for each of `terms`. Outcomes run from 0 to 1."""
    count = len(weak)
    frequency = present.getnnz(axis=0)
    # A term seen once teaches nothing about other prompts, and may be somebody's name.
    kept = np.sort(np.argsort(-frequency, kind="stable")[: min(MAX_TERMS, int((frequency > 1).sum()))])
    rarity = np.log((1 + count) / (1 + frequency[kept])) + 1
    weighted = present[:, kept].multiply(rarity).tocsr()

    mean, spread = measures.mean(axis=0), measures.std(axis=0)
    low = np.maximum(measures.min(axis=0), mean - 4 * spread)
    high = np.minimum(measures.max(axis=0), mean + 4 * spread)
    measures = measures.clip(low, high)
    scale = np.where(spread > 1e-9, _MEASURE_SCALE / np.maximum(spread, 1e-9), 0)
    design = sparse.hstack([normalize(weighted) if len(kept) else weighted, (measures - mean) * scale], format="csr")

    artifact: dict[str, Any] = {"format": FORMAT, "low": low.tolist(), "high": high.tolist(), "quantiles": []}
    columns = [rarity**2]
    for name, outcomes in (("weak", weak), ("strong", strong)):
        effects, bias = _log_odds(design, outcomes)
        on_measures = effects[len(kept) :] * scale
        artifact[name] = {"bias": float(bias - on_measures @ mean), "measures": on_measures.tolist()}
        columns.append(effects[: len(kept)] * rarity)
    rows = np.column_stack(columns).round(4).tolist()
    artifact["terms"] = [[term, *row] for term, row in zip(terms[kept].tolist(), rows, strict=True)]
    artifact["trees"] = _trees(measures, strong - weak)
    return artifact


def _log_odds(design: sparse.csr_matrix, outcomes: np.ndarray) -> tuple[np.ndarray, float]:
    """Logistic regression in which a score of 0.8 is 0.8 of a success and 0.2 of a failure."""
    good, bad = np.flatnonzero(outcomes > 0), np.flatnonzero(outcomes < 1)
    # Half an example of each kind, with no features, keeps the odds finite for a model that never failed.
    rows = sparse.vstack([design[good], design[bad], sparse.csr_matrix((2, design.shape[1]))], format="csr")
    labels = np.concatenate([np.ones(len(good)), np.zeros(len(bad)), [1, 0]])
    weights = np.concatenate([outcomes[good], 1 - outcomes[bad], [0.5, 0.5]])
    model = LogisticRegression(C=_INVERSE_PENALTY, solver="liblinear", intercept_scaling=5, random_state=0)
    model.fit(rows, labels, sample_weight=weights)
    return model.coef_[0], model.intercept_[0]


def _trees(measures: np.ndarray, gains: np.ndarray) -> list[Any]:
    """Randomised trees find what a sum of effects cannot: measures that matter only together."""
    forest = ExtraTreesRegressor(_TREES, max_leaf_nodes=_LEAVES, min_samples_leaf=20, max_features=0.4, random_state=0)
    weight = _TREE_WEIGHT * len(gains) / (len(gains) + _TREE_HALF_WEIGHT_AT) / _TREES

    def written(tree: Any, node: int) -> Any:
        left, right = tree.children_left[node], tree.children_right[node]
        if left < 0:
            return round(float(tree.value[node, 0, 0]) * weight, 7)
        threshold = round(float(tree.threshold[node]), 6)
        return [int(tree.feature[node]), threshold, written(tree, left), written(tree, right)]

    return [written(each.tree_, 0) for each in forest.fit(measures, gains).estimators_]
