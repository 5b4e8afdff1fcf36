"""Who spent what: by project, user, key, model or metadata. All of it comes from the ledger."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from billing.spend.layout import METADATA
from billing.spend.measures import Totals, total
from billing.spend.query import Selection, is_metadata, metadata_names
from routingplane.workbench.dashboard.blocks import (
    MOST_ROWS,
    Block,
    Chart,
    Figure,
    Headline,
    Series,
    Table,
    Words,
    cost_note,
    counted,
    credits,
    portion,
    usd,
)
from routingplane.workbench.dashboard.frame import COLORS, Frame
from routingplane.workbench.keys import key_names
from rules.catalog.models import Item
from rules.engine.money import NANO

MOST_METADATA_NAMES = 100
# The chart reads every group for every day, so it is left out where there are more groups than this.
MOST_CHARTED = 2000


class Grouping(NamedTuple):
    """`column` is the ledger's, and `filter` that of the list of decisions. The rest are its words on a page."""

    column: str
    filter: str
    noun: Words
    title: Words
    none: Words


GROUPINGS = {
    "project": Grouping(
        "project", "project", gettext_lazy("Project"), gettext_lazy("By project"), gettext_lazy("No project")
    ),
    "user": Grouping("user_id", "user_id", gettext_lazy("User"), gettext_lazy("By user"), gettext_lazy("No user")),
    "key": Grouping("key_id", "key", gettext_lazy("Key"), gettext_lazy("By key"), gettext_lazy("No key")),
    "model": Grouping("item", "item", gettext_lazy("Model"), gettext_lazy("By model"), gettext_lazy("No model")),
    "requested": Grouping(
        "requested",
        "requested",
        gettext_lazy("Virtual model, or model asked for"),
        gettext_lazy("By what was asked for"),
        gettext_lazy("Not recorded"),
    ),
}


def choices(chosen: str = "") -> list[tuple[str, Words]]:
    """The groupings, for a form. `chosen` is offered even if no call has been counted under it yet."""
    names = {*metadata_names(Selection(), MOST_METADATA_NAMES)}
    if is_metadata(chosen):
        names.add(chosen.removeprefix(METADATA))
    fixed = [(name, each.noun) for name, each in GROUPINGS.items()]
    return fixed + [(METADATA + name, _("Metadata: %(name)s") % {"name": name}) for name in sorted(names)]


def grouping_of(by: str) -> Grouping:
    name = by.removeprefix(METADATA)
    return GROUPINGS.get(by) or Grouping(
        by, "metadata", name, _("By %(name)s") % {"name": name}, _("No %(name)s") % {"name": name}
    )


def value_names(column: str, values: Iterable[str]) -> dict[str, str]:
    """What people call these keys or models. Other values have no names."""
    if column == "key_id":
        return key_names(values)
    return dict(Item.objects.exclude(name="").values_list("id", "name")) if column in ("item", "requested") else {}


def blocks(frame: Frame) -> list[Block]:
    grouping = grouping_of(frame.by or "project")
    found = {value: sums for (value,), sums in frame.ledger(grouping.column).items()}
    ranked, whole = sorted(found, key=lambda value: (-found[value].cost, value)), total(found.values())
    shown, rest = ranked[: MOST_ROWS - 1], ranked[MOST_ROWS - 1 :]
    names = value_names(grouping.column, shown)

    def name(value: str) -> str:
        return names.get(value, value) or str(grouping.none)

    def link(value: str) -> str:
        wanted = f"{grouping.noun}={value}" if grouping.filter == "metadata" else value
        return frame.link(**{grouping.filter: wanted}) if value else ""

    def row(label: Figure, sums: Totals, link: str) -> list[Figure]:
        return [
            label,
            Figure(f"{sums.calls:,}"),
            counted(sums.input_tokens, link),
            counted(sums.output_tokens, link),
            Figure(credits(sums.credits), link),
            Figure(usd(sums.cost), link, cost_note(sums)),
            portion(max(0, sums.cost), whole.cost, link),
        ]

    rows = [
        row(Figure(name(value), link(value), value if name(value) != value else ""), found[value], link(value))
        for value in shown
    ]
    if rest:
        rows.append(
            row(Figure(_("%(rest)s more") % {"rest": f"{len(rest):,}"}), total(found[value] for value in rest), "")
        )
    columns = [grouping.noun, _("Calls"), _("Tokens in"), _("Tokens out"), _("Credits"), _("Cost"), _("Share of cost")]
    footer = [*row(Figure(_("Total")), whole, frame.link())[:-1], Figure("")]
    table = Table(str(grouping.title), columns, rows, wide=True, total=footer)
    chart = [_chart(frame, grouping, ranked[:COLORS], name, link)] if len(found) <= MOST_CHARTED else []
    return [_headline(frame, whole), *chart, table]


def _headline(frame: Frame, whole: Totals) -> Headline:
    estimated = frame.link(only="estimated")
    return Headline(
        {
            _("Cost"): Figure(usd(whole.cost), frame.link(), cost_note(whole) or _("paid to providers")),
            _("Calls"): counted(whole.calls, frame.link(status="settled"), _("settled")),
            _("Credits billed"): Figure(
                credits(whole.credits), frame.link(status="settled"), _("worth %(worth)s") % {"worth": usd(whole.worth)}
            ),
            _("Estimated calls"): counted(whole.estimated_calls, estimated, _("with no token counts")),
            _("Corrections"): Figure(usd(whole.cost_corrections), note=_("from repricing, in the cost")),
        }
    )


def _chart(
    frame: Frame, grouping: Grouping, leading: list[str], name: Callable[[str], str], link: Callable[[str], str]
) -> Chart:
    timeline = frame.ledger_over_time(grouping.column)
    lines = frame.values(timeline, lambda sums: sums.cost / NANO, lambda key: key[1] if key[1] in leading else None)
    series = [
        Series(name(value), lines[value], link(value) or frame.link(), f"series-{number}" if value else "nothing")
        for number, value in enumerate(leading, 1)
        if value in lines
    ]
    if None in lines:
        series.append(Series(_("Others"), lines[None], frame.link(), "other"))
    return Chart(_("Cost over time"), "usd", series, wide=True)
