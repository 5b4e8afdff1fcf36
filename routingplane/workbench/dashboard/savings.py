"""What routing saved, against sending every request to one model."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any, NamedTuple

from django.utils.translation import gettext as _

from routingplane.audit.aggregate import Sums
from routingplane.audit.figures import total
from routingplane.audit.observed import MIN_CALLS
from routingplane.workbench.dashboard.blocks import (
    Block,
    Figure,
    Headline,
    Table,
    counted,
    duration,
    gain,
    settled_calls,
    share,
    usd,
)
from routingplane.workbench.dashboard.frame import Frame
from rules.engine.fit import Model
from rules.engine.policy import Policy
from rules.engine.pricing import UNITS_PER_NANO, Tariff, Tokens
from rules.engine.vocabulary import RANK


class Saving(NamedTuple):
    """`cost` and `waited` include the escalations. The baseline has none, since it would have answered at once."""

    calls: int = 0
    tokens: int = 0
    cost: int = 0
    baseline_cost: float = 0
    escalations: int = 0
    escalations_cost: int = 0
    waited: float = 0
    baseline_waited: float = 0

    @property
    def saved(self) -> float:
        return self.baseline_cost - self.cost


class Group(NamedTuple):
    agent: str
    tier: str
    item: str
    escalation: bool
    size: int


def baselines(policy: Policy) -> list[Model]:
    """The models that can be compared with. The first is the craft model, else the cheapest of the highest tier."""
    priced = [(model, model.price) for model in policy.models if model.price and model.category == "llm"]
    craft = policy.tiers.get("craft")
    priced.sort(key=lambda pair: (pair[0].id != craft, not pair[0].enabled, -pair[0].rank, pair[1].estimate(1, 1)))
    return [model for model, _ in priced]


def _at_rates(price: Tariff, sums: Sums) -> float:
    """The mean call is priced, so that long-context rates apply to the calls of a size as they would to each."""
    if not sums.priced:
        return 0
    counts = (getattr(sums, f"{name}_tokens") for name in Tokens.__struct_fields__)
    mean: list[Any] = [Fraction(count, sums.priced) for count in counts]
    return float(price.charge(Tokens(*mean)) * sums.priced / UNITS_PER_NANO)


def compare(frame: Frame, baseline: Model) -> dict[Group, Saving]:
    assert baseline.price
    groups = {Group(*key): sums for key, sums in frame.sums("saving", *Group._fields).items()}
    own = total(sums for group, sums in groups.items() if group.item == baseline.id)
    usual = baseline.item.latency_ms
    pace = own.latency_ms / own.timed if own.timed >= MIN_CALLS or (own.timed and usual is None) else usual
    savings = {}
    for group, sums in groups.items():
        model = frame.policy.items.get(group.item)
        listed = model.item.latency_ms if model else None
        # A call whose latency is neither reported nor listed is left out of the waiting on both sides.
        untimed = 0 if listed is None else sums.priced - sums.timed
        waited = sums.latency_ms + untimed * (listed or 0)
        saving = Saving(sums.priced, sums.input_tokens + sums.output_tokens, sums.cost, waited=waited)
        if group.escalation:
            savings[group] = saving._replace(escalations=sums.priced, escalations_cost=sums.cost)
        else:
            instead = waited if group.item == baseline.id and pace else (sums.timed + untimed) * (pace or 0)
            savings[group] = saving._replace(baseline_cost=_at_rates(baseline.price, sums), baseline_waited=instead)
    return savings


def overall(savings: Iterable[Saving]) -> Saving:
    return Saving(*map(sum, zip(*savings, strict=True)))


def blocks(frame: Frame) -> list[Block]:
    if not (models := baselines(frame.policy)):
        return [
            Table(_("Savings"), [], [], empty=_("No model has a price yet, so there is nothing to compare."), wide=True)
        ]
    baseline = next((model for model in models if model.id == frame.baseline), models[0])
    savings, name = compare(frame, baseline), baseline.item.name
    whole, link = overall(savings.values()), frame.link(only="priced")
    gross, quicker = whole.saved + whole.escalations_cost, whole.baseline_waited - whole.waited
    headline = {
        _("Saving"): Figure(
            share(whole.saved, whole.baseline_cost),
            link,
            _("%(saved)s, net of escalations") % {"saved": usd(whole.saved)},
            gain(whole.saved),
        ),
        _("Cost"): Figure(usd(whole.cost), link, settled_calls(whole.calls)),
        _("All on %(name)s") % {"name": name}: Figure(usd(whole.baseline_cost), link, _("for the same tokens")),
        _("Escalations"): Figure(
            usd(whole.escalations_cost),
            frame.link(only="priced", strategy="escalation"),
            _("%(gross)s saved before them") % {"gross": share(gross, whole.baseline_cost)},
        ),
        _("Waiting saved"): Figure(share(quicker, whole.baseline_waited), link, duration(quicker), gain(quicker))
        if whole.baseline_waited
        else Figure("–", note=_("no latency is known")),
    }

    def table(title: str, noun: str, none: str, column: str, order: Callable[[str, Saving], float]) -> Table:
        parts: dict[str, list[Saving]] = {}
        for group, saving in savings.items():
            parts.setdefault(getattr(group, column), []).append(saving)
        sums = sorted(((value, overall(each)) for value, each in parts.items()), key=lambda pair: order(*pair))
        rows = [
            _row(value or none, saving, frame.link(only="priced", **{column: value}))
            if value or column != "agent"
            else _row(none, saving, frame.link(only="priced_no_agent"))
            for value, saving in sums
        ]
        instead = _("On %(name)s") % {"name": name}
        columns = [noun, _("Calls"), _("Tokens"), _("Cost"), instead, _("Saving"), _("Waiting"), instead]
        return Table(
            title, columns, rows, empty=_("No call has been settled."), wide=True, total=_row(_("Total"), whole, link)
        )

    return [
        Headline(headline),
        table(_("By tier"), _("Tier"), _("No tier"), "tier", lambda tier, saving: RANK.get(tier, len(RANK))),
        table(_("By agent"), _("Agent"), _("No agent"), "agent", lambda agent, saving: -saving.saved),
    ]


def _row(label: str, saving: Saving, link: str) -> list[Figure]:
    saved = round(saving.saved)
    width = 100 * min(1, abs(saved) / saving.baseline_cost) if saving.baseline_cost else 0
    return [
        Figure(
            label,
            note=_("with %(escalations)s from escalation") % {"escalations": f"{saving.escalations:,}"}
            if saving.escalations
            else "",
        ),
        counted(saving.calls, link),
        counted(saving.tokens, link),
        Figure(usd(saving.cost), link),
        Figure(usd(saving.baseline_cost), link),
        Figure(share(saved, saving.baseline_cost), link, tone=gain(saved), bar=(0, width)),
        *(Figure(duration(each), link) if each else Figure("–") for each in (saving.waited, saving.baseline_waited)),
    ]
