from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

K = TypeVar("K")


def sum_by_key(pairs: Iterable[tuple[K, tuple]]) -> dict[K, tuple]:
    """Adds up, column by column, the rows of numbers that share a key."""
    rows = defaultdict(list)
    for key, row in pairs:
        rows[key].append(row)
    return {key: tuple(map(sum, zip(*each, strict=True))) if len(each) > 1 else each[0] for key, each in rows.items()}
