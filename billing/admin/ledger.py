"""The ledger's pages: the list with its totals and its file, and one entry."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.utils import unquote
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest
from django.utils import timezone
from django.utils.translation import gettext as _

from billing.admin.base import as_json
from billing.admin.ledger_filters import HEADER, LedgerFilters
from billing.admin.slow_queries import time_limited
from billing.models import Entry
from routingplane.core.spreadsheet import csv_response
from rules.admin.base import ListAdmin, ReadOnly

PAGE = 50


@admin.register(Entry)
class EntryAdmin(ReadOnly, ListAdmin):
    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        self._require_reader(request)
        form = LedgerFilters(request.GET)
        context: dict[str, Any] = {"form": form}
        if form.is_valid() and "export" in request.GET:
            return csv_response(f"ledger-{timezone.now():%Y%m%d-%H%M}.csv", HEADER, form.rows())
        if form.is_valid():
            with time_limited(form):
                before = form.cleaned_data["before"]
                found = list((form.entries.filter(id__lt=before) if before else form.entries)[: PAGE + 1])
                older = found[PAGE - 1].pk if len(found) > PAGE else None
                context |= {"entries": found[:PAGE], "older": older, "totals": form.totals()}
        return self.render(request, "billing/ledger.html", _("Ledger"), **context)

    def change_view(self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None) -> Any:
        self._require_reader(request)
        if not (entry := self.get_object(request, unquote(object_id))):
            raise Http404
        parts = {"detail": entry.detail and as_json(entry.detail), "metadata": sorted((entry.metadata or {}).items())}
        return self.render(request, "billing/entry.html", str(entry), original=entry, entries=[entry], **parts)

    def _require_reader(self, request: HttpRequest) -> None:
        if request.method == "POST" or not self.has_view_permission(request):
            raise PermissionDenied
