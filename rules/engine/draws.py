"""Randomness that can be replayed: every draw is a hash of its seed."""

from hashlib import blake2b
from math import log


def draw(*seed: str) -> float:
    """Uniform in (0, 1)."""
    return ((int.from_bytes(blake2b("\0".join(seed).encode(), digest_size=8).digest()) >> 12) + 0.5) / 2**52


def weighted(weights: dict[str, float], *seed: str) -> str:
    """Rendezvous hashing: when one arm drops out or changes weight, seeds do not move between the others."""
    return min(weights, key=lambda arm: -log(draw(*seed, arm)) / weights[arm])


def even(count: int, *seed: str) -> int:
    return int(draw(*seed) * count)
