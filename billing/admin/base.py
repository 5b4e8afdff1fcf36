"""What the money pages share."""

import json
from datetime import datetime
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _
from unfold.paginator import InfinitePaginator

from billing.models import Project
from rules.admin.base import ListAdmin, ReadOnly, titled


class ProjectFilter(admin.SimpleListFilter):
    title, parameter_name = _("project"), "project"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(each.id, str(each)) for each in Project.objects.all()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(project=value.replace("\0", "")) if (value := self.value()) else queryset


class LongList(ReadOnly, ListAdmin):
    """A table that is only ever read, and is too long to be counted or sorted."""

    paginator = InfinitePaginator
    show_facets = admin.ShowFacets.NEVER
    sortable_by = ()
    list_per_page = 50

    @admin.display(description=_("When (UTC)"))
    def when(self, row: Any) -> str:
        return instant(row.created_at)


def instant(moment: datetime) -> str:
    return titled(f"{moment:%Y-%m-%d}", f"{moment:%H:%M:%S}")


def as_json(value: Any) -> str:
    return format_html('<pre class="rp-code">{}</pre>', json.dumps(value, indent=2, ensure_ascii=False))
