"""What a dashboard page is made of. templates/admin/index.html shows these."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from django.utils.functional import Promise
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from billing.spend.measures import Totals
from routingplane.workbench.costs import dollars
from rules.engine.money import NANO

MOST_ROWS = 50
# Text, or text that is translated when it is shown.
Words = str | Promise


@dataclass
class Figure:
    """`bar` is the start and width of a bar, and `dot` a point on it, in percent."""

    text: Words
    link: str = ""
    note: str = ""
    tone: str = ""
    bar: tuple[float, float] | None = None
    dot: float | None = None


@dataclass
class Headline:
    template: ClassVar = "workbench/dashboard/headline.html"
    figures: dict[str, Figure]
    wide: ClassVar = True


@dataclass
class Table:
    template: ClassVar = "workbench/dashboard/table.html"
    title: str
    columns: Sequence[Words]
    rows: list[list[Figure]]
    lead: str = ""
    empty: str = ""
    wide: bool = False
    total: list[Figure] | None = None

    @property
    def shown(self) -> list[list[Figure]]:
        return self.rows[:MOST_ROWS]

    @property
    def left_out(self) -> int:
        return max(0, len(self.rows) - MOST_ROWS)


@dataclass
class Series:
    """`link` lists its rows over the whole range. `color` is a name in dashboard.css."""

    label: Words
    values: list[float]
    link: str
    color: str


@dataclass
class Chart:
    """`unit` is count, usd or share."""

    template: ClassVar = "workbench/dashboard/chart.html"
    title: str
    unit: str
    series: list[Series] = field(default_factory=list)
    lead: str = ""
    stacked: bool = True
    wide: bool = False

    @property
    def data(self) -> dict[str, Any]:
        return {"unit": self.unit, "stacked": self.stacked, "series": [vars(each) for each in self.series]}


Block = Headline | Table | Chart


def usd(nanos: float) -> str:
    return f"−{dollars(-round(nanos))}" if round(nanos) < 0 else dollars(round(nanos))


def credits(nanos: int) -> str:
    return f"{nanos / NANO:,.2f}"


def without_unpriced(count: int) -> str:
    return _("without %(count)s unpriced") % {"count": f"{count:,}"}


def settled_calls(count: int) -> str:
    return ngettext("%(count)s settled call", "%(count)s settled calls", count) % {"count": f"{count:,}"}


def cost_note(sums: Totals) -> str:
    """What a cost leaves out, and what it has besides the providers' charges."""
    notes = [without_unpriced(sums.unpriced_calls)] if sums.unpriced_calls else []
    if sums.expired_cost:
        notes.append(_("%(expired_cost)s estimated at expiry") % {"expired_cost": usd(sums.expired_cost)})
    return "; ".join(notes)


def share(part: float, whole: float) -> str:
    return f"{part / whole:.1%}".replace("-", "−") if whole else "–"


def duration(milliseconds: float) -> str:
    size = abs(milliseconds)
    if size >= 7_200_000:
        text = _("%(hours)s h") % {"hours": f"{milliseconds / 3_600_000:,.1f}"}
    elif size >= 120_000:
        text = _("%(minutes)s min") % {"minutes": f"{milliseconds / 60_000:,.1f}"}
    elif size >= 1000:
        text = _("%(seconds)s s") % {"seconds": f"{milliseconds / 1000:,.{2 if size < 10_000 else 1}f}"}
    else:
        text = _("%(milliseconds)s ms") % {"milliseconds": f"{milliseconds:,.0f}"}
    return text.replace("-", "−")


def counted(number: int, link: str, note: str = "") -> Figure:
    return Figure(f"{number:,}", link if number else "", note)


def portion(part: int, whole: int, link: str, tone: str = "") -> Figure:
    return Figure(share(part, whole), link if part else "", tone=tone, bar=(0, 100 * part / whole if whole else 0))


def gain(amount: float) -> str:
    return "bad" if amount < 0 else "good" if amount > 0 else ""
