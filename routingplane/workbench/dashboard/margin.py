"""Auto and virtual models can bill one rate whichever model serves: where that earns, and where it loses."""

from collections import defaultdict

from billing.spend.measures import Totals, total
from routingplane.workbench.dashboard.blocks import (
    Block,
    Chart,
    Figure,
    Headline,
    Series,
    Table,
    cost_note,
    credits,
    gain,
    share,
    usd,
)
from routingplane.workbench.dashboard.frame import Frame
from rules.engine.money import NANO

_COLUMNS = ["Calls", "Credits", "Worth", "Cost", "Margin", "Of what was billed"]


def _compared(sums: Totals) -> int:
    """What was billed for calls whose cost is known. The others are no profit: their margin is unknown."""
    return sums.worth - sums.unpriced_worth


def _margin(sums: Totals) -> int:
    return _compared(sums) - sums.cost


def blocks(frame: Frame) -> list[Block]:
    virtual = frame.virtual_models
    timeline = {key: sums for key, sums in frame.ledger_over_time("item", "requested").items() if key[2] in virtual}
    models, asked = _added_up(timeline, 1), _added_up(timeline, 2)
    whole, link = total(models.values()), frame.link(only="auto")
    sides = [
        Series(label, values, link, color)
        for label, measure, color in (
            ("Billed", lambda sums: sums.worth / NANO, "series-1"),
            ("Cost", lambda sums: sums.cost / NANO, "series-2"),
        )
        for values in frame.values(timeline, measure, lambda key: "").values()
    ]
    by_model = frame.by_model(timeline, lambda sums: _margin(sums) / NANO, among=frame.over_time("model", "item"))
    for series in by_model:
        series.link += "&only=auto"

    def table(noun: str, column: str, groups: dict[str, Totals]) -> Table:
        rows = [
            _row(frame.model_name(item), sums, frame.link(only="auto", **{column: item}))
            for item, sums in sorted(groups.items(), key=lambda pair: _margin(pair[1]))
        ]
        title = f"By {noun.lower()}, the worst first"
        return Table(title, [noun, *_COLUMNS], rows, wide=True, total=_row("Total", whole, link))

    return [
        _headline(whole, models, link),
        Chart("Billed against cost", "usd", sides, "What the credits are worth, beside the cost.", stacked=False),
        Chart("Margin by model", "usd", by_model, "Below zero, the rate loses money."),
        table("Virtual model", "requested", asked),
        table("Model", "item", models),
    ]


def _added_up(timeline: dict[tuple, Totals], place: int) -> dict[str, Totals]:
    parts = defaultdict(list)
    for key, sums in timeline.items():
        parts[key[place]].append(sums)
    return {value: total(each) for value, each in parts.items()}


def _headline(whole: Totals, models: dict[str, Totals], link: str) -> Headline:
    losses, margin = [loss for loss in map(_margin, models.values()) if loss < 0], _margin(whole)
    return Headline(
        {
            "Billed": Figure(usd(whole.worth), link, f"{credits(whole.credits)} credits"),
            "Providers' cost": Figure(usd(whole.cost), link, cost_note(whole) or f"{whole.calls:,} calls"),
            "Margin": Figure(usd(margin), link, f"{share(margin, _compared(whole))} of the bill", gain(margin)),
            "Models that lose money": Figure(
                f"{len(losses)} of {len(models)}", link, f"{usd(sum(losses))} together", gain(sum(losses))
            ),
        }
    )


def _row(label: str, sums: Totals, link: str) -> list[Figure]:
    margin, known = _margin(sums), bool(sums.cost or sums.calls > sums.unpriced_calls)
    left_out = f"without {usd(sums.unpriced_worth)} billed" if sums.unpriced_worth else ""
    return [
        Figure(label),
        Figure(f"{sums.calls:,}"),
        Figure(credits(sums.credits), link),
        Figure(usd(sums.worth), link),
        Figure(usd(sums.cost), link, cost_note(sums)),
        Figure(usd(margin), link, left_out, gain(margin)) if known else Figure("unknown"),
        Figure(share(margin, _compared(sums)), link, tone=gain(margin)),
    ]
