"""Train a router, and judge and calibrate it on prompts that it has not seen."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from routingplane.core.errors import Invalid
from routingplane.core.language import Phrase
from rules.learning.evaluation import measure, quality_curve
from rules.learning.examples import Reduced
from rules.learning.features import Features
from rules.learning.fitting import fit
from rules.learning.report import Report
from rules.learning.scoring import Scorer

FOLDS = 5

_QUANTILES = 1000


class _Table:
    """The examples as matrices. Nothing here depends on more than one example, so folds can share it."""

    def __init__(self, examples: Sequence[Reduced]) -> None:
        terms = [np.frombuffer(example.terms, dtype="<u4") for example in examples]
        self.terms = np.unique(np.concatenate(terms))
        columns = np.concatenate([np.searchsorted(self.terms, each).astype(np.int32) for each in terms])
        starts = np.cumsum([0, *map(len, terms)])
        shape = (len(examples), len(self.terms))
        self.present = sparse.csr_matrix((np.ones(len(columns), dtype=bool), columns, starts), shape)
        self.measures = np.array([example.measures for example in examples])
        # Repeats of a prompt share a group and so a fold, or the router would be tested on what it was taught.
        seen: dict[bytes, int] = {}
        self.groups = np.array([seen.setdefault(example.terms, len(seen)) for example in examples])
        self.distinct = len(seen)
        self.outcomes = np.array([(example.weak, example.strong) for example in examples])

    def fit(self, rows: np.ndarray) -> dict[str, Any]:
        outcomes = self.outcomes[rows] - self.outcomes.min()
        weak, strong = (outcomes / np.ptp(self.outcomes)).T
        return fit(self.terms, self.present[rows], self.measures[rows], weak, strong)

    def features(self, row: int) -> Features:
        columns = self.present.indices[self.present.indptr[row] : self.present.indptr[row + 1]]
        return Features(set(self.terms[columns].tolist()), self.measures[row].tolist())


def cross_validate(
    examples: Sequence[Reduced], progress: Callable[[float], None], shuffles: int | None
) -> tuple[dict[str, Any], Report]:
    table = _Table(examples)
    weak, strong = table.outcomes.T
    _refuse_unlearnable(strong - weak, table.distinct)
    # The luck of one split matters most in a small file, where more splits also cost least.
    shuffles = shuffles or min(5, max(1, 20_000 // len(examples)))
    scorings = np.zeros((shuffles, len(examples)))
    # Training may share its machine with the processes that route.
    with threadpool_limits(1):
        for shuffle in range(shuffles):
            folds = np.random.default_rng(shuffle).permutation(table.distinct)[table.groups] % FOLDS
            for fold in range(FOLDS):
                progress((shuffle * FOLDS + fold + 1) / (shuffles * FOLDS + 2))
                scorer = Scorer(table.fit(np.flatnonzero(folds != fold)))
                for row in np.flatnonzero(folds == fold).tolist():
                    scorings[shuffle, row] = scorer.score_features(table.features(row))
        artifact = table.fit(np.arange(len(examples)))
    artifact["quantiles"] = np.quantile(scorings, (np.arange(_QUANTILES) + 0.5) / _QUANTILES).tolist()
    known = [example.costs for example in examples if example.costs]
    costs = _mean_curve(scorings, np.array(known, dtype=float)) if len(known) == len(examples) else None
    apgr, better = measure(scorings, strong - weak)
    return artifact, Report(len(examples), FOLDS, shuffles, apgr, better, _mean_curve(scorings, table.outcomes), costs)


def _mean_curve(scorings: np.ndarray, pairs: np.ndarray) -> list[float]:
    """`pairs` has a row for each example: the weak model's value, and the strong model's."""
    return np.mean([quality_curve(scores, *pairs.T) for scores in scorings], axis=0).tolist()


def _refuse_unlearnable(gains: np.ndarray, distinct: int) -> None:
    if distinct < FOLDS:
        raise Invalid(
            Phrase(
                "Training needs at least {least} different prompts, and these examples have {count}.",
                least=FOLDS,
                count=distinct,
            )
        )
    if not gains.any():
        raise Invalid(Phrase("The two models have the same outcome on every prompt, so there is nothing to learn."))
    if gains.mean() < -3 * gains.std() / len(gains) ** 0.5:
        message = Phrase(
            "The weak model's outcomes are higher than the strong model's, by {gap} on average. "
            "Check that the two are not swapped, and that a higher outcome is a better one.",
            gap=f"{-gains.mean():.3g}",
        )
        raise Invalid(message)
