"""Score prompts with a trained router. This runs on the request path, so it needs only the standard library."""

from bisect import bisect_left
from collections.abc import Mapping
from math import sqrt, tanh
from operator import mul
from typing import Any

from rules.learning.features import Features, read_features

FORMAT = 1


class Scorer:
    """A router, ready to use. The artifact is JSON data:

    `terms`: rows of a term, its squared weight in a prompt's norm, and its effect on the weak and strong log-odds.
    `weak`, `strong`: the `bias` of each log-odds, and the effect of each of the `measures`.
    `low`, `high`: the range of each measure in training, to which it is held.
    `trees`: each a leaf value, or `[measure, threshold, tree if at most, tree if above]`.
    `quantiles`: evenly spaced out-of-fold scores, ascending.
    """

    def __init__(self, artifact: Mapping[str, Any]) -> None:
        if artifact.get("format") != FORMAT:
            raise ValueError(f"This router has format {artifact.get('format')!r}, and this release reads {FORMAT}.")
        self._terms = {term: (square, weak, strong) for term, square, weak, strong in artifact["terms"]}
        self._weak, self._strong = artifact["weak"], artifact["strong"]
        self._ranges = list(zip(artifact["low"], artifact["high"], strict=True))
        self._trees = artifact["trees"]
        self._quantiles = artifact["quantiles"]

    def score(self, prompt: str) -> float:
        """Higher means that the strong model is expected to gain more over the weak one."""
        return self.score_features(read_features(prompt))

    def rank(self, prompt: str) -> float:
        """The share, from 0 to 1, of the training examples whose out-of-fold score is lower."""
        return bisect_left(self._quantiles, self.score(prompt)) / len(self._quantiles)

    def score_features(self, features: Features) -> float:
        measures = [
            low if value < low else high if value > high else value
            for value, (low, high) in zip(features.measures, self._ranges, strict=True)
        ]
        squares = weak = strong = 0.0
        for square, on_weak, on_strong in filter(None, map(self._terms.get, features.terms)):
            squares += square
            weak += on_weak
            strong += on_strong
        norm = sqrt(squares) or 1.0
        weak = weak / norm + self._weak["bias"] + sum(map(mul, measures, self._weak["measures"]))
        strong = strong / norm + self._strong["bias"] + sum(map(mul, measures, self._strong["measures"]))
        # The difference of two logistic curves, in a form that cannot overflow.
        gain = (tanh(strong / 2) - tanh(weak / 2)) / 2
        for node in self._trees:
            while type(node) is list:
                node = node[2] if measures[node[0]] <= node[1] else node[3]
            gain += node
        return gain
