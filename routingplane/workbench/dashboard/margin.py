"""Auto bills a fixed rate whichever model serves: where that earns, and where it loses."""

from routingplane.audit.aggregate import Sums
from routingplane.audit.figures import total
from routingplane.workbench.dashboard.blocks import (
    Block,
    Chart,
    Figure,
    Headline,
    Series,
    Table,
    counted,
    credits,
    gain,
    share,
    usd,
)
from routingplane.workbench.dashboard.frame import Frame
from rules.engine.money import NANO

_COLUMNS = ["Requests", "Credits", "Worth", "Cost", "Margin", "Of what was billed"]


def blocks(frame: Frame) -> list[Block]:
    per_credit = frame.policy.document.billing.usd_per_credit
    rate = float(per_credit)
    models = {item: sums for (item, routed), sums in frame.sums("model", "item", "routed").items() if routed and item}
    everything = frame.over_time("model", "item", "routed")
    timeline = {key: sums for key, sums in everything.items() if key[2] and key[1]}
    whole, link = total(models.values()), frame.link(only="auto")

    def margin(sums: Sums) -> float:
        return sums.credits * rate - sums.cost

    def row(label: str, sums: Sums, link: str) -> list[Figure]:
        unpriced, tone = sums.settled - sums.priced, gain(margin(sums))
        return [
            Figure(label),
            counted(sums.requests, link),
            Figure(credits(sums.credits), link),
            Figure(usd(sums.credits * rate), link),
            Figure(usd(sums.cost), link, f"without {unpriced:,} unpriced" if unpriced else ""),
            Figure(usd(margin(sums)), link, tone=tone),
            Figure(share(margin(sums), sums.credits * rate), link, tone=tone),
        ]

    losing = [item for item, sums in models.items() if margin(sums) < 0]
    loss = sum(margin(models[item]) for item in losing)
    headline = {
        "Billed for Auto": Figure(
            usd(whole.credits * rate), link, f"{credits(whole.credits)} credits at ${per_credit}"
        ),
        "Providers' cost": Figure(usd(whole.cost), link, f"{whole.requests:,} requests"),
        "Margin": Figure(
            usd(margin(whole)), link, f"{share(margin(whole), whole.credits * rate)} of the bill", gain(margin(whole))
        ),
        "Models that lose money": Figure(f"{len(losing)} of {len(models)}", link, f"{usd(loss)} together", gain(loss)),
    }
    sides = [
        Series(label, values, link, color)
        for label, measure, color in (
            ("Billed", lambda sums: sums.credits * rate / NANO, "series-1"),
            ("Cost", lambda sums: sums.cost / NANO, "series-2"),
        )
        for values in frame.values(timeline, measure, lambda key: "").values()
    ]
    by_model = frame.by_model(timeline, lambda sums: margin(sums) / NANO, among=everything)
    for series in by_model:
        series.link += "&only=auto"
    rows = [
        row(frame.model_name(item), sums, frame.link(only="auto", item=item))
        for item, sums in sorted(models.items(), key=lambda pair: margin(pair[1]))
    ]
    return [
        Headline(headline),
        Chart("Billed against cost", "usd", sides, "What Auto's credits are worth, beside the cost.", stacked=False),
        Chart("Margin by model", "usd", by_model, "Below zero, the fixed rate loses money."),
        Table("By model, the worst first", ["Model", *_COLUMNS], rows, wide=True, total=row("Total", whole, link)),
    ]
