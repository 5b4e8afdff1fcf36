"""Randomness that can be replayed: every draw is a hash of its seed."""

from hashlib import blake2b
from math import inf, log


def draw(*seed: str) -> float:
    """Uniform in (0, 1)."""
    return _uniform("\0".join(seed))


def _uniform(seed: str) -> float:
    return ((int.from_bytes(blake2b(seed.encode(), digest_size=8).digest()) >> 12) + 0.5) / 2**52


def weighted(weights: dict[str, float], *seed: str) -> str:
    """Rendezvous hashing: when one arm drops out or changes weight, seeds do not move between the others."""
    start, best, least = "\0".join(seed) + "\0", "", inf
    for arm, weight in weights.items():
        if (score := -log(_uniform(start + arm)) / weight) < least or not best:
            best, least = arm, score
    return best


def even(count: int, *seed: str) -> int:
    return int(draw(*seed) * count)
