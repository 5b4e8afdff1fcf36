"""Booked amounts as a page shows them: exact, since a ledger that rounds does not add up."""

from django import template

from rules.engine.money import spell

register = template.Library()


@register.filter
def amount(nanos: int, least_places: int = 0) -> str:
    whole, _, fraction = spell(abs(nanos)).partition(".")
    text = f"{int(whole):,}.{fraction.ljust(least_places, '0')}".removesuffix(".")
    return f"−{text}" if nanos < 0 else text


@register.filter
def signed(nanos: int) -> str:
    return f"{'+' if nanos > 0 else ''}{amount(nanos)}"


@register.filter
def usd(nanos: int) -> str:
    return f"{'−' if nanos < 0 else ''}${amount(abs(nanos), 2)}"


@register.filter
def about_usd(nanos: int) -> str:
    """For a glance: to the cent, or for less than ten cents, to two figures."""
    return usd(round(nanos, -7 if nanos >= 10**8 else min(0, 2 - len(str(nanos)))))
