"""What prompt caches saved, and what sessions lost by leaving the model on which they were warm."""

from collections import defaultdict
from collections.abc import Callable

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from billing.spend.measures import Totals, total
from routingplane.workbench.dashboard.blocks import (
    Block,
    Chart,
    Figure,
    Headline,
    Series,
    Table,
    gain,
    portion,
    settled_calls,
    share,
    usd,
)
from routingplane.workbench.dashboard.frame import Frame
from rules.engine.money import NANO

_COLUMNS = [
    gettext_lazy("Calls"),
    gettext_lazy("Tokens in"),
    gettext_lazy("Hit rate"),
    gettext_lazy("Cost"),
    gettext_lazy("Saved by caching"),
    gettext_lazy("Switches"),
    gettext_lazy("Lost to switching"),
]


def blocks(frame: Frame) -> list[Block]:
    found = frame.ledger("project", "requested", "item")
    whole, timeline = total(found.values()), frame.ledger_over_time()

    def table(title: str, noun: str, column: str, group: Callable[[tuple], str], name: Callable[[str], str]) -> Table:
        parts = defaultdict(list)
        for key, sums in found.items():
            parts[group(key)].append(sums)
        ranked = sorted(((total(each), value) for value, each in parts.items()), key=lambda p: -p[0].input_tokens)
        rows = [_row(frame, name(value), sums, {column: value} if value else None) for sums, value in ranked]
        return Table(title, [noun, *_COLUMNS], rows, wide=True, total=_row(frame, _("Total"), whole, {}))

    def series(label: str, measure: Callable[[Totals], float], color: str, link: str = "") -> list[Series]:
        lines = frame.values(timeline, measure, lambda key: "")
        return [Series(label, values, link or frame.link(), color) for values in lines.values()]

    tokens = series(_("Read from a cache"), lambda sums: sums.cache_read_tokens, "series-3")
    tokens += series(_("Not cached"), lambda sums: sums.input_tokens - sums.cache_read_tokens, "other")
    money = series(_("Saved by caching"), lambda sums: sums.cache_saved / NANO, "series-3")
    money += series(_("Lost to switching"), lambda s: -s.switch_lost / NANO, "series-5", frame.link(warmth="switched"))
    return [
        _headline(frame, whole),
        Chart(_("Input tokens"), "count", tokens),
        Chart(_("Saved and lost"), "usd", money),
        table(
            _("By virtual model"),
            _("Virtual model"),
            "requested",
            lambda key: key[1] if key[1] in frame.virtual_models else "",
            lambda value: frame.model_name(value) or _("Asked for by name or tier"),
        ),
        table(_("By project"), _("Project"), "project", lambda key: key[0], str),
        table(_("By model"), _("Model"), "item", lambda key: key[2], frame.model_name),
    ]


def _headline(frame: Frame, whole: Totals) -> Headline:
    link, switched = frame.link(status="settled"), frame.link(warmth="switched")
    uncached = whole.cost + whole.cache_saved
    return Headline(
        {
            _("Cache hit rate"): Figure(
                share(whole.cache_read_tokens, whole.input_tokens),
                link,
                _("of %(input_tokens)s input tokens") % {"input_tokens": f"{whole.input_tokens:,}"},
            ),
            _("Saved by caching"): Figure(
                usd(whole.cache_saved),
                link,
                _("%(cache_saved)s of %(uncached)s with no cache")
                % {"cache_saved": share(whole.cache_saved, uncached), "uncached": usd(uncached)},
                gain(whole.cache_saved),
            ),
            _("Lost to switching"): Figure(
                usd(whole.switch_lost),
                switched,
                ngettext("in %(count)s call", "in %(count)s calls", whole.switches) % {"count": f"{whole.switches:,}"},
                gain(-whole.switch_lost),
            ),
            _("Cost"): Figure(usd(whole.cost), link, settled_calls(whole.calls)),
        }
    )


def _row(frame: Frame, label: str, sums: Totals, filters: dict[str, str] | None) -> list[Figure]:
    link, switched = ("" if filters is None else frame.link(**filters, warmth=each) for each in ("", "switched"))
    return [
        Figure(label, link),
        Figure(f"{sums.calls:,}"),
        Figure(f"{sums.input_tokens:,}"),
        portion(sums.cache_read_tokens, sums.input_tokens, link),
        Figure(usd(sums.cost), link),
        Figure(usd(sums.cache_saved), link, tone=gain(sums.cache_saved)),
        Figure(f"{sums.switches:,}", switched if sums.switches else ""),
        Figure(usd(sums.switch_lost), switched if sums.switches else "", tone=gain(-sums.switch_lost)),
    ]
