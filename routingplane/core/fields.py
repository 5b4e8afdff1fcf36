"""What the apps' model fields have in common."""

from collections.abc import Iterable


def choices(values: Iterable[str]) -> list[tuple[str, str]]:
    """Operators see the same words as the API and the policy file use."""
    return [(value, value) for value in values]
