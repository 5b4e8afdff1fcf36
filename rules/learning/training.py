"""The way in to training. scikit-learn is an extra, so nothing imports it until a router is trained."""

import struct
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from typing import Any

from routingplane.core.errors import Unavailable
from routingplane.core.language import Phrase
from rules.learning.examples import Example, Reduced
from rules.learning.features import read_features
from rules.learning.report import Report

Trained = tuple[dict[str, Any], Report]


def require_extra() -> None:
    if find_spec("sklearn") is None:
        raise Unavailable(
            Phrase(
                "Training needs scikit-learn, from the extra routingplane[learn]. In a clone: pip install '.[learn]'"
            )
        )


def reduce(examples: Iterable[Example]) -> list[Reduced]:
    reduced = []
    for prompt, weak, strong in examples:
        terms, measures = read_features(prompt)
        reduced.append(Reduced(struct.pack(f"<{len(terms)}I", *sorted(terms)), measures, weak, strong))
    return reduced


def train(
    examples: Iterable[Example], progress: Callable[[float], None] = lambda done: None, shuffles: int | None = None
) -> Trained:
    """Give the artifact that `Scorer` reads, and its report. The same examples always give the same router."""
    return train_reduced(reduce(examples), progress, shuffles)


def train_reduced(
    examples: Sequence[Reduced], progress: Callable[[float], None], shuffles: int | None = None
) -> Trained:
    require_extra()
    from rules.learning.crossvalidation import cross_validate

    return cross_validate(examples, progress, shuffles)
