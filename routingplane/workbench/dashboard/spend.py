"""Who spent what: by project, user, key, model or metadata. All of it comes from the ledger."""

from collections.abc import Callable
from typing import NamedTuple

from billing.spend.layout import METADATA
from billing.spend.measures import Totals, total
from billing.spend.query import Selection, metadata_names
from routingplane.workbench.dashboard.blocks import (
    MOST_ROWS,
    Block,
    Chart,
    Figure,
    Headline,
    Series,
    Table,
    cost_note,
    counted,
    credits,
    portion,
    usd,
)
from routingplane.workbench.dashboard.frame import COLORS, Frame
from routingplane.workbench.keys import key_names
from rules.engine.money import NANO

MOST_METADATA_NAMES = 100
# The chart reads every group for every day, so it is left out where there are more groups than this.
MOST_CHARTED = 2000


class Grouping(NamedTuple):
    """`column` is the ledger's, and `filter` that of the list of decisions."""

    noun: str
    column: str
    filter: str


GROUPINGS = {
    "project": Grouping("project", "project", "project"),
    "user": Grouping("user", "user_id", "user_id"),
    "key": Grouping("key", "key_id", "key"),
    "model": Grouping("model", "item", "item"),
    "requested": Grouping("requested model", "requested", "requested"),
}


def choices(chosen: str = "") -> list[tuple[str, str]]:
    """The groupings, for a form. `chosen` is offered even if no call has been counted under it yet."""
    names = {*metadata_names(Selection(), MOST_METADATA_NAMES)}
    if chosen.startswith(METADATA) and chosen != METADATA:
        names.add(chosen.removeprefix(METADATA))
    fixed = [(name, each.noun.capitalize()) for name, each in GROUPINGS.items()]
    return fixed + [(METADATA + name, f"Metadata: {name}") for name in sorted(names)]


def grouping_of(by: str) -> Grouping:
    return GROUPINGS.get(by) or Grouping(by.removeprefix(METADATA), by, "metadata")


def blocks(frame: Frame) -> list[Block]:
    grouping = grouping_of(frame.by or "project")
    found = {value: sums for (value,), sums in frame.ledger(grouping.column).items()}
    ranked, whole = sorted(found, key=lambda value: (-found[value].cost, value)), total(found.values())
    shown, rest = ranked[: MOST_ROWS - 1], ranked[MOST_ROWS - 1 :]
    name = _namer(frame, grouping, shown)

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
        rows.append(row(Figure(f"{len(rest):,} more"), total(found[value] for value in rest), ""))
    columns = [grouping.noun.capitalize(), "Calls", "Tokens in", "Tokens out", "Credits", "Cost", "Share of cost"]
    footer = [*row(Figure("Total"), whole, frame.link())[:-1], Figure("")]
    table = Table(f"By {grouping.noun}", columns, rows, wide=True, total=footer)
    chart = [_chart(frame, grouping, ranked[:COLORS], name, link)] if len(found) <= MOST_CHARTED else []
    return [_headline(frame, whole), *chart, table]


def _namer(frame: Frame, grouping: Grouping, values: list[str]) -> Callable[[str], str]:
    names = key_names(values) if grouping.column == "key_id" else {}
    if grouping.column in ("item", "requested"):
        names = {value: frame.model_name(value) for value in values}
    return lambda value: names.get(value, value) if value else f"No {grouping.noun}"


def _headline(frame: Frame, whole: Totals) -> Headline:
    estimated = frame.link(only="estimated")
    return Headline(
        {
            "Cost": Figure(usd(whole.cost), frame.link(), cost_note(whole) or "paid to providers"),
            "Calls": counted(whole.calls, frame.link(status="settled"), "settled"),
            "Credits billed": Figure(credits(whole.credits), frame.link(status="settled"), f"worth {usd(whole.worth)}"),
            "Estimated calls": counted(whole.estimated_calls, estimated, "with no token counts"),
            "Corrections": Figure(usd(whole.cost_corrections), note="from repricing, in the cost"),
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
        series.append(Series("Others", lines[None], frame.link(), "other"))
    return Chart(f"Cost by {grouping.noun}", "usd", series, wide=True)
