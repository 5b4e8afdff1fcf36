"""Groups of decisions side by side: the arms of a split, and quality by model and rule."""

from collections.abc import Callable
from heapq import nlargest
from typing import Any, NamedTuple

from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from routingplane.audit.aggregate import NOTHING, Sums
from routingplane.audit.figures import total
from routingplane.workbench.dashboard import intervals
from routingplane.workbench.dashboard.blocks import (
    MOST_ROWS,
    Block,
    Figure,
    Headline,
    Table,
    Words,
    counted,
    duration,
    share,
    usd,
)
from routingplane.workbench.dashboard.frame import Frame
from rules import snapshot
from rules.engine.document import Rule
from rules.models import Version
from rules.review.describe import rule_in_words

_MOST_VERSIONS = 12


class Group(NamedTuple):
    label: str
    sums: Sums
    filters: dict[str, Any]


class Measure(NamedTuple):
    title: Words
    interval: Callable[[Sums], intervals.Interval | None]
    spell: Callable[[float], str]
    only: str = ""


_percent = "{:.1%}".format
_PERFORMANCE = (
    Measure(gettext_lazy("Cost a call"), lambda s: intervals.mean(s.priced, s.priced_cost, s.cost_squares), usd),
    Measure(gettext_lazy("Latency"), lambda s: intervals.mean(s.timed, s.latency_ms, s.latency_squares), duration),
    Measure(gettext_lazy("Errors"), lambda s: intervals.rate(s.failed, s.settled), _percent, "failed"),
)
_QUALITY = (
    Measure(
        gettext_lazy("Score"),
        lambda s: intervals.mean(s.scored, s.score, s.score_squares, 1),
        "{:.2f}".format,
        "scored",
    ),
    Measure(gettext_lazy("Escalated"), lambda s: intervals.rate(s.escalated, s.ran), _percent, "escalated"),
)


def _table(frame: Frame, title: str, noun: str, groups: list[Group], measures: tuple[Measure, ...]) -> Table:
    everything = sum(group.sums.requests for group in groups)
    requests = [
        counted(sums.requests, frame.link(**filters), share(sums.requests, everything))
        for label, sums, filters in groups
    ]
    columns = [
        intervals.column(
            [measure.interval(group.sums) for group in groups],
            [frame.link(**group.filters, only=measure.only) for group in groups],
            measure.spell,
        )
        for measure in measures
    ]
    rows = [list(row) for row in zip([Figure(group.label) for group in groups], requests, *columns, strict=True)]
    return Table(title, [noun, _("Requests"), *(measure.title for measure in measures)], rows)


def _rules_of_the_time(frame: Frame) -> dict[str, Rule]:
    """The splits of the range's last version and of those that were live longest in it, each as it last stood."""
    since, ends = frame.scope.since, min(frame.scope.until, timezone.now())
    versions = Version.objects.values_list("number", "created_at")
    lasted = {}
    for number, starts in (
        *versions.filter(created_at__gte=since, created_at__lt=frame.scope.until),
        *versions.filter(created_at__lt=since)[:1],
    ):
        lasted[number], ends = ends - max(starts, since), starts
    numbers = {*nlargest(_MOST_VERSIONS, lasted, key=lasted.__getitem__), *nlargest(1, lasted)}
    rules: dict[str, Rule] = {}
    for version in Version.objects.filter(number__in=numbers).order_by("number").iterator(1):
        found = snapshot.document_of(version).rules
        rules |= {rule.id: rule for rule in found if _draws(rule) or (rule.condition and rule.condition.percent)}
    return rules


def _draws(rule: Rule) -> bool:
    return rule.target.kind in ("models", "weights")


def splits(frame: Frame) -> list[Block]:
    rules, outside = _rules_of_the_time(frame), frame.sums("outside", "rule")
    arms: dict[str, list[Group]] = {}
    for (rule_id, item), sums in sorted(frame.sums("rule", "rule", "chosen").items()):
        if item:
            arms.setdefault(rule_id, []).append(Group(frame.model_name(item), sums, {"rule": rule_id, "chosen": item}))
    names = {model.id: model.item.name for model in frame.policy.models}
    tables = []
    for rule_id in sorted(outside.keys() | (arms.keys() & rules.keys())):
        rule, groups = rules.get(rule_id), arms.get(rule_id, [])
        if not (rule and _draws(rule)):
            groups = [Group(_("In the share"), total(each.sums for each in groups), {"rule": rule_id})]
        if rule_id in outside or not (rule and _draws(rule)):
            groups.append(Group(_("Outside the share"), outside.get(rule_id, NOTHING), {"outside": rule_id}))
        table = _table(
            frame, rule.name if rule else frame.rule_name(rule_id), _("Arm"), groups, _PERFORMANCE + _QUALITY
        )
        table.lead, table.wide = rule_in_words(rule, names) if rule else "", True
        tables.append((-sum(group.sums.requests for group in groups), rule_id, table))
    empty = Table(
        _("Splits"), [], [], empty=_("No rule with weights or a percent of users served a request."), wide=True
    )
    return [each[-1] for each in sorted(tables)[:MOST_ROWS]] or [empty]


def quality(frame: Frame) -> list[Block]:
    models, rules = frame.sums("model", "item"), frame.sums("rule", "rule")
    whole = total(models.values())
    headline = {
        _("Mean score"): Figure(f"{whole.score / whole.scored:.2f}", frame.link(only="scored"), _("from 0 to 1"))
        if whole.scored
        else Figure("–", note=_("no feedback yet")),
        _("Scored"): counted(
            whole.scored,
            frame.link(only="scored"),
            _("%(scored)s of those run") % {"scored": share(whole.scored, whole.ran)},
        ),
        _("Escalated"): Figure(
            share(whole.escalated, whole.ran),
            frame.link(only="escalated"),
            _("%(part)s of %(whole)s") % {"part": f"{whole.escalated:,}", "whole": f"{whole.ran:,}"},
        ),
    }

    def table(title: str, noun: str, column: str, found: dict[str, Sums], name: Callable[[str], str]) -> Table:
        busiest = sorted(found.items(), key=lambda pair: -pair[1].requests)
        groups = [Group(name(key), sums, {column: key}) for key, sums in busiest if key]
        return _table(frame, title, noun, groups, _QUALITY)

    return [
        Headline(headline),
        table(_("By model"), _("Model"), "item", models, frame.model_name),
        table(_("By rule"), _("Rule"), "rule", rules, frame.rule_name),
    ]
