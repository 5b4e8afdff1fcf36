"""95% confidence intervals, from counts, sums and sums of squares."""

from collections.abc import Callable, Sequence
from math import sqrt
from typing import NamedTuple

from django.utils.translation import gettext as _

from routingplane.workbench.dashboard.blocks import Figure

Z = 1.959964
# Student's t for one to four degrees of freedom, below which its expansion is too low.
_T = (12.706, 4.303, 3.182, 2.776)


class Interval(NamedTuple):
    """One observation gives a value, and no bounds."""

    value: float
    low: float | None = None
    high: float | None = None


def _t(freedom: int) -> float:
    if freedom <= len(_T):
        return _T[freedom - 1]
    return Z + (Z**3 + Z) / (4 * freedom) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * freedom**2)


def mean(count: int, total: float, squares: float, most: float = float("inf")) -> Interval | None:
    """Student's interval, for a quantity between zero and `most`."""
    if count < 2:
        return Interval(total) if count else None
    value = total / count
    reach = _t(count - 1) * sqrt(max(0.0, squares - total * value) / (count - 1) / count)
    return Interval(value, max(0.0, value - reach), min(most, value + reach))


def rate(hits: int, count: int) -> Interval | None:
    """Wilson's interval, which stays honest for rare events and small counts."""
    if not count:
        return None
    centre = (hits + Z**2 / 2) / (count + Z**2)
    reach = Z * sqrt(hits * (count - hits) / count + Z**2 / 4) / (count + Z**2)
    return Interval(hits / count, max(0.0, centre - reach), min(1.0, centre + reach))


def column(intervals: Sequence[Interval | None], links: Sequence[str], spell: Callable[[float], str]) -> list[Figure]:
    """Figures whose bars share one scale, so that an overlap can be seen."""
    scale = 100 / (max((each.high or each.value for each in intervals if each), default=0) or 1)
    figures = []
    for each, link in zip(intervals, links, strict=True):
        if each and each.low is not None and each.high is not None:
            bar, bounds = (
                (each.low * scale, (each.high - each.low) * scale),
                _("%(low)s to %(high)s") % {"low": spell(each.low), "high": spell(each.high)},
            )
            figures.append(Figure(spell(each.value), link, bounds, bar=bar, dot=each.value * scale))
        else:
            figures.append(Figure(spell(each.value), link, _("one call")) if each else Figure("–"))
    return figures
