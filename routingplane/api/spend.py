"""Who spent what, from the ledger."""

from datetime import datetime
from typing import ClassVar

import msgspec
from django import forms
from django.http import HttpResponse
from rest_framework.request import Request

from billing import projects
from billing.periods import ALL_TIME
from billing.spend.query import Selection, is_metadata, totals
from routingplane.api.base import Stored, answer, query_of
from routingplane.api.schema import documented
from routingplane.audit.listing import Instant
from routingplane.core.errors import Invalid
from rules.engine.money import spell
from rules.engine.vocabulary import Id

_COLUMNS = {"project": "project", "user": "user_id", "key": "key_id"} | {n: n for n in ("item", "requested", "day")}


class SpendQuery(msgspec.Struct, forbid_unknown_fields=True):
    group_by: str = "project"
    since: str | None = None
    until: str | None = None
    project: Id | None = None


class SpendGroup(msgspec.Struct):
    """`group` is null for calls that have no such value. `cost_usd` leaves out the `unpriced_calls`."""

    group: str | None
    calls: int
    cost_usd: str
    credits: str
    unpriced_calls: int


class SpendReport(msgspec.Struct):
    """The dearest group comes first."""

    data: list[SpendGroup]


class Spend(Stored):
    readers: ClassVar[tuple[str, ...]] = ("service", "analyst")

    @documented("Add up spend by group", "spend", {200: SpendReport}, query=SpendQuery)
    def get(self, request: Request) -> HttpResponse:
        """`group_by` is `project`, `user`, `key`, `item`, `requested`, `day` or `metadata.NAME`.

        `since` and `until` are dates or instants, in UTC unless they have an offset. `until` is not included.
        """
        query = query_of(request, SpendQuery)
        if query.group_by not in _COLUMNS and not is_metadata(query.group_by):
            raise Invalid(f"`group_by` must be {', '.join(_COLUMNS)} or metadata.NAME.", "group_by")
        found = totals(self._selection(query), _COLUMNS.get(query.group_by, query.group_by))
        groups = [(f"{value:%Y-%m-%d}" if query.group_by == "day" else value, sums) for (value,), sums in found.items()]
        groups.sort(key=lambda pair: (-pair[1].cost, not pair[0], pair[0]))
        data = [
            SpendGroup(value or None, sums.calls, spell(sums.cost), spell(sums.credits), sums.unpriced_calls)
            for value, sums in groups
        ]
        return answer(SpendReport(data))

    def _selection(self, query: SpendQuery) -> Selection:
        since, until = _instant(query.since, "since"), _instant(query.until, "until")
        if since and until and until < since:
            raise Invalid("`until` is before `since`.", "until")
        project = self.caller.own_project(query.project)
        if project and not projects.payer(project):
            raise Invalid(f'No project has the id "{project}".', "project")
        return Selection(since or ALL_TIME.starts, until or ALL_TIME.ends, project or "", self.caller.user_id or "")


def _instant(text: str | None, param: str) -> datetime | None:
    try:
        return Instant().to_python(text)
    except forms.ValidationError:
        raise Invalid(f"`{param}` must be a date or an instant, such as 2027-01-31T09:00:00Z.", param) from None
