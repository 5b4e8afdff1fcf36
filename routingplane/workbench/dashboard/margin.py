"""Auto and virtual models can bill one rate whichever model serves: where that earns, and where it loses."""

from collections import defaultdict

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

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
    settled_calls,
    share,
    usd,
)
from routingplane.workbench.dashboard.frame import Frame
from rules.engine.money import NANO

_COLUMNS = [
    gettext_lazy("Calls"),
    gettext_lazy("Credits"),
    gettext_lazy("Worth"),
    gettext_lazy("Cost"),
    gettext_lazy("Margin"),
    gettext_lazy("Of what was billed"),
]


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
            (_("Billed"), lambda sums: sums.worth / NANO, "series-1"),
            (_("Cost"), lambda sums: sums.cost / NANO, "series-2"),
        )
        for values in frame.values(timeline, measure, lambda key: "").values()
    ]
    by_model = frame.by_model(timeline, lambda sums: _margin(sums) / NANO, among=frame.over_time("model", "item"))
    for series in by_model:
        series.link += "&only=auto"

    def table(title: str, noun: str, column: str, groups: dict[str, Totals]) -> Table:
        rows = [
            _row(frame.model_name(item), sums, frame.link(only="auto", **{column: item}))
            for item, sums in sorted(groups.items(), key=lambda pair: _margin(pair[1]))
        ]
        return Table(title, [noun, *_COLUMNS], rows, wide=True, total=_row(_("Total"), whole, link))

    return [
        _headline(whole, models, link),
        Chart(_("Billed against cost"), "usd", sides, _("What the credits are worth, beside the cost."), stacked=False),
        Chart(_("Margin by model"), "usd", by_model, _("Below zero, the rate loses money.")),
        table(_("By virtual model, the worst first"), _("Virtual model"), "requested", asked),
        table(_("By model, the worst first"), _("Model"), "item", models),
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
            _("Billed"): Figure(usd(whole.worth), link, _("%(credits)s credits") % {"credits": credits(whole.credits)}),
            _("Cost"): Figure(usd(whole.cost), link, cost_note(whole) or settled_calls(whole.calls)),
            _("Margin"): Figure(
                usd(margin),
                link,
                _("%(margin)s of the bill") % {"margin": share(margin, _compared(whole))},
                gain(margin),
            ),
            _("Models that lose money"): Figure(
                _("%(part)s of %(whole)s") % {"part": len(losses), "whole": len(models)},
                link,
                _("%(amount)s together") % {"amount": usd(sum(losses))},
                gain(sum(losses)),
            ),
        }
    )


def _row(label: str, sums: Totals, link: str) -> list[Figure]:
    margin, known = _margin(sums), bool(sums.cost or sums.calls > sums.unpriced_calls)
    left_out = (
        _("without %(unpriced_worth)s billed") % {"unpriced_worth": usd(sums.unpriced_worth)}
        if sums.unpriced_worth
        else ""
    )
    return [
        Figure(label),
        Figure(f"{sums.calls:,}"),
        Figure(credits(sums.credits), link),
        Figure(usd(sums.worth), link),
        Figure(usd(sums.cost), link, cost_note(sums)),
        Figure(usd(margin), link, left_out, gain(margin)) if known else Figure(_("unknown")),
        Figure(share(margin, _compared(sums)), link, tone=gain(margin)),
    ]
