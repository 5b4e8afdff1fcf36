"""Randomness that can be replayed: every draw is a hash of its seed."""

from hashlib import blake2b
from math import inf, log

# Copying a hash is quicker than making one.
_EMPTY = blake2b(digest_size=8)


def draw(*seed: str) -> float:
    """Uniform in (0, 1)."""
    return _uniform("\0".join(seed))


def _uniform(seed: str) -> float:
    state = _EMPTY.copy()
    state.update(seed.encode())
    return ((int.from_bytes(state.digest()) >> 12) + 0.5) / 2**52


def weighted(weights: dict[str, float], *seed: str) -> str:
    """Rendezvous hashing: when one arm drops out or changes weight, seeds do not move between the others."""
    start, best, least = "\0".join(seed) + "\0", "", inf
    for arm, weight in weights.items():
        if (score := -log(_uniform(start + arm)) / weight) < least or not best:
            best, least = arm, score
    return best


def even(count: int, *seed: str) -> int:
    return int(draw(*seed) * count)
