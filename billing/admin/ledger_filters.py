"""Which entries the ledger's page lists, adds up and exports."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property

import msgspec
from django import forms
from django.db.models import Q, QuerySet, Sum
from django.utils.translation import gettext_lazy as _

from billing.models import KINDS, Entry, Project
from billing.periods import ALL_TIME
from billing.spend.measures import total
from billing.spend.query import Selection, totals_in_snapshot
from rules.engine.money import spell
from rules.engine.vocabulary import MAX_ID

# The page shows this many characters from the end of a decision's id.
SHORT_ID = 8
_BATCH = 2000
_PLAIN = ("kind", "project", "user_id", "key_id", "decision_id", "item", "requested", "billed_as", "policy_version")
_AMOUNTS = {
    "held_usd": "held",
    "cost_usd": "cost",
    "credits": "credits",
    "held_credits": "held_credits",
    "wallet_credits": "wallet",
}
HEADER = ("id", "booked_at", "counts_at", *_PLAIN, *_AMOUNTS, "metadata")


class Day(forms.DateField):
    widget = forms.DateInput({"type": "date"}, "%Y-%m-%d")


class LedgerFilters(forms.Form):
    """Days are those in which entries count, as in statements: an entry counts at the time of its hold."""

    q = forms.CharField(label=_("Decision or user id"), max_length=MAX_ID, required=False)
    since = Day(label=_("First day (UTC)"), required=False)
    until = Day(label=_("Last day (UTC)"), required=False)
    project = forms.ModelChoiceField(
        Project.objects.all(), label=_("Project"), required=False, empty_label=_("All projects")
    )
    kind = forms.ChoiceField(label=_("Kind"), choices=[("", _("All kinds")), *KINDS.items()], required=False)
    before = forms.IntegerField(min_value=1, max_value=2**63 - 1, required=False, widget=forms.HiddenInput)

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and until < since:
            self.add_error("until", _("This is before the first day."))

    @cached_property
    def _selection(self) -> Selection:
        since, until, project = (self.cleaned_data[name] for name in ("since", "until", "project"))
        return Selection(
            _midnight(since) if since else ALL_TIME.starts,
            _midnight(until) + timedelta(1) if until else ALL_TIME.ends,
            project.id if project else "",
        )

    @cached_property
    def entries(self) -> QuerySet[Entry]:
        """Newest first."""
        since, until = self._selection[:2]
        found = Entry.objects.filter(period_at__gte=since, period_at__lt=until, **self._selection.filters)
        if kind := self.cleaned_data["kind"]:
            found = found.filter(kind=kind)
        if term := self.cleaned_data["q"]:
            found = found.filter(_matching(term))
        return found.order_by("-id")

    def totals(self) -> dict[str, int]:
        """Call in a snapshot. A whole project or range comes from the stored sums, so its size does not matter."""
        if self.cleaned_data["q"] or self.cleaned_data["kind"]:
            return self.entries.aggregate(**{f"{name}_sum": Sum(name, default=0) for name in _AMOUNTS.values()})
        sums = total(totals_in_snapshot(self._selection).values())
        return {"cost_sum": sums.cost, "credits_sum": sums.credits}

    def rows(self) -> Iterator[list[object]]:
        """For the file. It reads in batches, so that no transaction stays open during a slow download."""
        batch = list(self.entries[:_BATCH])
        while batch:
            yield from map(_row, batch)
            batch = list(self.entries.filter(id__lt=batch[-1].pk)[:_BATCH])


def _midnight(day: date) -> datetime:
    return datetime.combine(min(day, ALL_TIME.ends.date()), time(), UTC)


def _matching(term: str) -> Q:
    """Whole ids have an index. The end of an id has none, so it is looked for only if no whole id matches."""
    whole = Q(decision_id=term) | Q(user_id=term) & ~Q(user_id="")
    end = term.lstrip("….")
    if len(end) < SHORT_ID or Entry.objects.filter(whole).exists():
        return whole
    ids = Entry.objects.filter(decision_id__endswith=end).values_list("decision_id", flat=True)
    return Q(decision_id__in=set(ids[:_BATCH]))


def _row(entry: Entry) -> list[object]:
    amounts = (getattr(entry, name) for name in _AMOUNTS.values())
    return [
        entry.pk,
        entry.created_at.isoformat(),
        entry.period_at.isoformat(),
        *(getattr(entry, name) for name in _PLAIN),
        *(None if each is None else Decimal(spell(each)) for each in amounts),
        msgspec.json.encode(entry.metadata).decode() if entry.metadata else None,
    ]
