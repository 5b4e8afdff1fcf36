"""The range and filters that every figure shares, and the way from a figure to its rows."""

from collections import Counter
from collections.abc import Callable, Hashable
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from django.urls import reverse
from django.utils import dateformat
from django.utils.translation import gettext as _
from django.utils.translation import pgettext_lazy

from billing.spend.query import Groups, Selection, totals_in_snapshot
from routingplane.audit.aggregate import Sums
from routingplane.audit.figures import Scope, sums_by
from routingplane.audit.rollups import DAY, HOURLY
from routingplane.workbench.dashboard.blocks import Series
from rules.catalog.models import Item
from rules.engine.policy import Policy
from rules.engine.vocabulary import AUTO, SYSTEM_PROVIDER
from rules.models import Version

HOURLY_UP_TO = timedelta(days=3)
COLORS = 9
_NEEDS_YEAR = timedelta(days=180)
_MOST_MARKS = 500
_DAY = pgettext_lazy("Django date format", "M j")
_DAY_AND_YEAR = pgettext_lazy("Django date format", "M j, Y")
_DAY_IN_FULL = pgettext_lazy("Django date format", "D, M j, Y")
_HOUR_IN_FULL = pgettext_lazy("Django date format", "D, M j, H:i")
_MARKED = ("number", "created_at", "note", "summary")


def _stamp(moment: datetime) -> str:
    return moment.replace(tzinfo=None).isoformat(timespec="minutes")


class Frame:
    def __init__(self, scope: Scope, policy: Policy, baseline: str = "", by: str = "") -> None:
        self.scope, self.policy, self.baseline, self.by = scope, policy, baseline, by
        self.hourly = scope.until - scope.since <= HOURLY_UP_TO
        self.step = timedelta(hours=1) if self.hourly else DAY
        self.moments = [scope.since + self.step * n for n in range((scope.until - scope.since) // self.step)]
        self._table = reverse("admin:audit_result_changelist")

    def link(self, **filters: Any) -> str:
        """The rows behind a figure."""
        shared = self.scope._asdict()
        wanted = {name: _stamp(v) if isinstance(v, datetime) else v for name, v in (shared | filters).items() if v}
        return f"{self._table}?{urlencode(wanted)}"

    def sums(self, view: str, *columns: str) -> dict[Any, Sums]:
        return sums_by(view, self.scope, *columns)

    def over_time(self, view: str, *columns: str) -> dict[Any, Sums]:
        """By the start of each day or hour, and then `columns`."""
        name = HOURLY[view] if self.hourly else view
        return sums_by(name, self.scope, "starts", *columns, only=("requests", "cost", "credits", "trial_starts"))

    def ledger(self, *columns: str) -> Groups:
        """The ledger knows no scenes, so this is for all of them."""
        return totals_in_snapshot(Selection(self.scope.since, self.scope.until, self.scope.project), *columns)

    def ledger_over_time(self, *columns: str) -> Groups:
        return self.ledger("hour" if self.hourly else "day", *columns)

    @cached_property
    def virtual_models(self) -> set[str]:
        """Auto and the retired ones too."""
        return {AUTO, *Item.objects.filter(provider=SYSTEM_PROVIDER).values_list("id", flat=True)}

    def values(
        self, found: dict[Any, Any], measure: Callable[[Any], float], group: Callable[[Any], Hashable]
    ) -> dict[Any, list[float]]:
        """From `over_time`, a value at each moment for each group of its keys."""
        lines: dict[Any, list[float]] = {}
        for key, sums in found.items():
            line = lines.setdefault(group(key), [0] * len(self.moments))
            line[(key[0] - self.scope.since) // self.step] += measure(sums)
        return lines

    def by_model(
        self, found: dict[Any, Any], measure: Callable[[Any], float], among: dict[Any, Sums] | None = None
    ) -> list[Series]:
        """Each model has one colour in every chart. Those that are neither busy nor dear `among` all share one."""
        named = self._leading(found if among is None else among)
        lines = self.values(found, measure, lambda key: key[1] if key[1] in named or not key[1] else None)
        series = [
            Series(self.model_name(item), lines[item], self.link(item=item), f"series-{number}")
            for number, item in enumerate(named, 1)
            if item in lines
        ]
        for key, label, link, color in (
            (None, _("Other models"), self.link(other_than=",".join(named)), "other"),
            ("", _("Rejected"), self.link(status="rejected"), "nothing"),
        ):
            series += [Series(label, lines[key], link, color)] if key in lines else []
        return [each for each in series if any(each.values)]

    @staticmethod
    def _leading(found: dict[Any, Sums]) -> list[str]:
        requests, cost = Counter[str](), Counter[str]()
        for key, sums in found.items():
            if item := key[1]:
                requests[item] += sums.requests
                cost[item] += sums.cost
        all_requests, all_cost = requests.total() or 1, cost.total() or 1
        weight = {item: max(requests[item] / all_requests, cost[item] / all_cost) for item in sorted(requests)}
        return sorted(weight, key=weight.__getitem__, reverse=True)[:COLORS]

    def model_name(self, item: str) -> str:
        return self.policy.items[item].item.name if item in self.policy.items else item

    def rule_name(self, rule: str) -> str:
        return self.policy.rules[rule].rule.name if rule in self.policy.rules else rule

    @cached_property
    def axis(self) -> dict[str, Any]:
        """The time axis. A mark's `at` is in steps from the start."""
        versions = Version.objects.filter(created_at__gte=self.scope.since, created_at__lt=self.scope.until)
        marks = [
            {
                "at": (moment - self.scope.since) / self.step,
                "number": number,
                "note": (note or summary)[:80],
                "link": reverse("workbench:version", args=[number]),
            }
            for number, moment, note, summary in versions.values_list(*_MARKED)[:_MOST_MARKS]
        ]
        day = _DAY_AND_YEAR if self.scope.until - self.scope.since > _NEEDS_YEAR else _DAY
        title = _HOUR_IN_FULL if self.hourly else _DAY_IN_FULL
        return {
            "hourly": self.hourly,
            "labels": [dateformat.format(moment, str(title)) for moment in self.moments],
            "ticks": [dateformat.format(moment, "H:i" if moment.hour else str(day)) for moment in self.moments],
            "edges": [_stamp(moment) for moment in (*self.moments, self.scope.until)],
            "marks": marks[::-1],
        }
