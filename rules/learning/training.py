"""The way in to training. scikit-learn is an extra, so nothing imports it until a router is trained."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

from rules.errors import Unavailable
from rules.learning.examples import Example
from rules.learning.report import Report


def require_extra() -> None:
    if find_spec("sklearn") is None:
        raise Unavailable("Training needs scikit-learn. Install it with: pip install 'routingplane[learn]'")


def train(
    examples: Sequence[Example], progress: Callable[[float], None] = lambda done: None, shuffles: int | None = None
) -> tuple[dict[str, Any], Report]:
    """Give the artifact that `Scorer` reads, and its report. The same examples always give the same router."""
    require_extra()
    from rules.learning.crossvalidation import cross_validate

    return cross_validate(examples, progress, shuffles)
