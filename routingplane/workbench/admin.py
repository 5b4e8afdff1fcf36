"""The audit in the admin. Nobody can change it, a superuser included."""

from django.contrib import admin
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _
from unfold.paginator import InfinitePaginator

from routingplane.audit.models import Refused, Result
from routingplane.core.pages import page
from routingplane.workbench.decisions import detail_page, list_page
from rules.admin.base import ReadOnly


@admin.register(Result)
class ResultAdmin(ReadOnly):
    """Django's own list pages by offset and counts, and its detail page knows only the rows already written."""

    def get_urls(self) -> list[URLPattern]:
        guard = page("audit.view_result")
        return [
            path("", guard(list_page.decisions), name="audit_result_changelist"),
            path("<decision_id>/", guard(detail_page.decision), name="audit_result_change"),
        ]


@admin.register(Refused)
class RefusedAdmin(ReadOnly):
    list_display = ("id", "created_at", "reason")
    fields = readonly_fields = ("id", "created_at", "reason", "content")
    ordering = ("-created_at",)
    paginator = InfinitePaginator
    show_full_result_count = False

    @admin.display(description=_("Content"))
    def content(self, refused: Refused) -> str:
        return format_html('<pre class="rp-code">{}</pre>', bytes(refused.record).decode(errors="replace"))
