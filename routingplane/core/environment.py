"""Numbers among the settings."""

import math
from typing import TypeVar

import environ
from django.core.exceptions import ImproperlyConfigured

N = TypeVar("N", int, float)


def number(name: str, kind: type[N], default: N, most: float = math.inf) -> N:
    """The environment variable's value. Left empty, it has its default."""
    if not (given := environ.Env().str(name, "")):
        return default
    try:
        value = environ.Env.parse_value(given, kind)
    except ValueError:
        wanted = "a whole number" if kind is int else "a number"
        raise ImproperlyConfigured(f'{name} must be {wanted}, not "{given}".') from None
    if value > most:
        raise ImproperlyConfigured(f'{name} may be at most {most:g}, not "{given}".')
    return value
