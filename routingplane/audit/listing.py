"""Finds results by filter and search, newest first, with no offsets and no counts."""

import heapq
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from itertools import groupby, islice
from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.utils.translation import gettext_lazy as _

from routingplane.audit.models import Result
from routingplane.audit.record import encode
from routingplane.audit.rows import WITHOUT_RECORD, Row
from routingplane.audit.warmth import WARMTHS
from routingplane.core import database
from rules.engine.vocabulary import CATEGORIES, MAX_COUNT, MAX_ID, SCENES, TIERS

STRATEGIES = {
    "rule_based": _("Rule"),
    "virtual_target": _("Virtual model's target"),
    "tier_label": _("Tier"),
    "cheapest_fit": _("Cheapest fit"),
    "direct": _("Asked by name"),
    "scene_default": _("Scene default"),
    "escalation": _("Escalation"),
    "tool_based": _("By the agent's tools"),
    "fallback_random_selection": _("Fallback: random list"),
    "fallback_built_in_priority": _("Fallback: priority list"),
    "fallback_first_available": _("Fallback: first available"),
}
STATUS_NAMES = {
    "run": _("Run"),
    "paused": _("Paused"),
    "rejected": _("Rejected"),
    "settled": _("Settled"),
    "cancelled": _("Cancelled"),
    "expired": _("Expired"),
}
PROTOCOLS = {
    "chat": _("Chat Completions"),
    "responses": _("Responses"),
    "messages": _("Messages"),
    "embeddings": _("Embeddings"),
}
_PRICED = Q(status="settled", cost__isnull=False, unpriced=False) & ~Q(scene__in=CATEGORIES)
# Each is what one of the dashboard's figures counts.
KINDS = {
    "auto": (_("Routed by Auto or a virtual model"), Q(routed=True)),
    "fallback": (
        _("Served by a fallback"),
        Q(strategy__in=[name for name in STRATEGIES if name.startswith("fallback")]),
    ),
    "no_fit": (_("With no model that fits"), Q(strategy="")),
    "trial": (_("In trial"), Q(in_trial=True)),
    "trial_start": (_("First of a trial"), Q(in_trial=True, trial_number=1)),
    "stopped": (_("Paused or rejected"), Q(status__in=["paused", "rejected"])),
    "failed": (_("With a failed try"), Q(status="settled") & (~Q(outcome="ok") | Q(failed_attempts__gt=0))),
    "estimated": (_("Booked at an estimate"), Q(estimated=True)),
    "scored": (_("Scored"), Q(score__isnull=False)),
    "escalated": (_("Escalated"), ~Q(escalated_to="")),
    "priced": (_("Priced language calls"), _PRICED),
    "priced_no_agent": (_("Priced language calls with no agent"), _PRICED & Q(agent="")),
}
_SPARSE = ("user_id", "agent", "rule", "code", "key_id", "rollout")
_INDEXED = (*_SPARSE, "project", "scene", "strategy", "item", "status", "policy_version")
_UNINDEXED = ("tier", "chosen", "budget", "requested", "protocol", "warmth", "arm")
_BATCH = 2000

Cursor = tuple[datetime, str]


def _choice(labels: Mapping[str, Any], label: Any) -> forms.ChoiceField:
    return forms.ChoiceField(choices=[("", _("Any")), *labels.items()], required=False, label=label)


def _text(label: Any) -> forms.CharField:
    # Ids are other systems' own, and may begin or end with a space.
    return forms.CharField(max_length=MAX_ID, required=False, strip=False, label=label)


class Instant(forms.DateTimeField):
    widget = forms.DateTimeInput({"type": "datetime-local"})

    def to_python(self, value: Any) -> datetime | None:
        try:
            moment = super().to_python(value)
            return moment and moment.astimezone(UTC)
        except OverflowError:
            raise forms.ValidationError(self.error_messages["invalid"]) from None


class Filters(forms.Form):
    """Shared by the admin's table and the export command."""

    q = forms.CharField(max_length=MAX_ID, required=False, label=_("Decision, user or action id"))
    since = Instant(required=False, label=_("From (UTC)"))
    until = Instant(required=False, label=_("Before (UTC)"))
    project = _text(_("Project"))
    user_id = _text(_("User"))
    key = _text(_("Key id"))
    requested = _text(_("Model or virtual model asked for"))
    protocol = _choice(PROTOCOLS, _("Gateway protocol"))
    warmth = _choice(WARMTHS, _("Session"))
    metadata = forms.RegexField(r"(?s)\A[^=]+=.", required=False, strip=False, label=_("Metadata (name=value)"))
    scene = _choice({name: name for name in SCENES}, _("Scene"))
    agent = _text(_("Agent"))
    strategy = _choice(STRATEGIES, _("Strategy"))
    rule = _text(_("Rule"))
    item = _text(_("Model"))
    status = _choice(STATUS_NAMES, _("Status"))
    policy_version = forms.IntegerField(min_value=0, max_value=MAX_COUNT, required=False, label=_("Version"))
    only = _choice({name: kind[0] for name, kind in KINDS.items()}, _("Only"))
    tier = _choice({name: name for name in TIERS}, _("Tier"))
    code = _text(_("Rejection code"))
    budget = _text(_("Stopped by budget"))
    chosen = _text(_("First choice"))
    outside = _text(_("Outside the share of rule"))
    rollout = _text(_("Rollout"))
    arm = _choice({"control": _("Control"), "candidate": _("Candidate")}, _("Rollout arm"))
    other_than = forms.CharField(max_length=10 * MAX_ID, required=False, label=_("Any model but (a,b)"))

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and until <= since:
            self.add_error("until", _("This has to be later than the start."))

    def sources(self) -> list[QuerySet[Result]]:
        """Together they hold the matches, oldest first. Each can use an index, which their union could not."""
        wanted = {name: value for name, value in self.cleaned_data.items() if value not in (None, "")}
        if "key" in wanted:
            wanted["key_id"] = wanted.pop("key")
        rows = Result.objects.order_by("period_at", "id")
        indexed = {name: wanted[name] for name in _INDEXED if name in wanted}
        rows = rows.filter(**{name: wanted[name] for name in _UNINDEXED if name in wanted})
        for name, lookup in (("since", "period_at__gte"), ("until", "period_at__lt")):
            rows = rows.filter(**{lookup: wanted[name]}) if name in wanted else rows
        if "only" in wanted:
            rows = rows.filter(KINDS[wanted["only"]][1])
        if "outside" in wanted:
            rows = rows.filter(outside__contains=encode(wanted["outside"]).decode())
        if "metadata" in wanted:
            rows = _with_metadata(rows, *wanted["metadata"].split("=", 1))
        if "other_than" in wanted:
            rows = rows.exclude(item__in=["", *map(str.strip, wanted["other_than"].split(","))])
        text = wanted.get("q")
        if len(indexed) == 1 and not text:
            return [_along_index(rows, *indexed.popitem())]
        rows = _not_blank(rows.filter(**indexed), *indexed)
        if not text:
            return [rows]
        actions = rows.filter(action_result_id=text).exclude(action_result_id="")
        users = _along_index(rows, "user_id", text)
        return [rows.filter(id=text), users, actions.exclude(status="rejected"), actions.filter(status="rejected")]


def _with_metadata(rows: QuerySet[Result], name: str, value: str) -> QuerySet[Result]:
    """A record is compact JSON, in which a quote inside a text is escaped. So the pattern cannot match within one."""
    text, pair = r'"([^"\\]|\\.)*"', re.escape(encode({name: value}).decode()[1:-1])
    return rows.filter(record__regex=f'"metadata":[{{]({text}:{text},)*{pair}')


def _not_blank(rows: QuerySet[Result], *columns: str) -> QuerySet[Result]:
    """A partial index is used only where the query repeats its condition."""
    return rows.filter(*(~Q(**{name: ""}) for name in columns if name in _SPARSE))


def _along_index(rows: QuerySet[Result], column: str, value: object) -> QuerySet[Result]:
    """Given `=` and a common value, PostgreSQL walks back through all rows, even if the value was retired months ago.

    Given a range of one, only the column's own index has the order that is asked for.
    """
    if not database.is_postgres():
        return _not_blank(rows, column).filter(**{column: value})
    return _not_blank(rows, column).filter(**{f"{column}__range": (value, value)}).order_by(column, "period_at", "id")


def position(row: Row) -> Cursor:
    return row.period_at, row.id


def page(
    sources: list[QuerySet[Result]],
    size: int,
    cursor: Cursor | None = None,
    *,
    newer: bool = False,
    columns: tuple[str, ...] = WITHOUT_RECORD,
) -> list[Row]:
    """Up to `size` rows beyond the cursor, the nearest first: older ones, unless `newer`."""
    found = []
    for rows in sources:
        if cursor and newer:
            rows = rows.filter(period_at__gte=cursor[0]).exclude(period_at=cursor[0], id__lte=cursor[1])
        elif cursor:
            rows = rows.filter(period_at__lte=cursor[0]).exclude(period_at=cursor[0], id__gte=cursor[1])
        ordered = rows if newer else rows.reverse()
        found.append([Row(*values) for values in ordered.values_list(*columns)[:size]])
    merged = heapq.merge(*found, key=position, reverse=not newer)
    return list(islice((next(same) for _, same in groupby(merged, position)), size))


def every(sources: list[QuerySet[Result]], columns: tuple[str, ...] = WITHOUT_RECORD) -> Iterator[Row]:
    """Oldest first, a page at a time: a slow reader holds no transaction open, and memory stays flat."""
    cursor = None
    while rows := page(sources, _BATCH, cursor, newer=True, columns=columns):
        yield from rows
        cursor = position(rows[-1])
