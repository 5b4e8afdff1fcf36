"""Ids that no other part of the document has."""

from collections import defaultdict
from collections.abc import Iterable

from rules.engine.vocabulary import MAX_ID


class Ids:
    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._last: dict[str, int] = defaultdict(lambda: 1)

    def new(self, wanted: str) -> str:
        key = wanted = wanted[: MAX_ID - 10]
        while key in self._taken:
            self._last[wanted] += 1
            key = f"{wanted}-{self._last[wanted]}"
        self._taken.add(key)
        return key
