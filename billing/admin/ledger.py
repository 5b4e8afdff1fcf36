"""What is only ever read: the ledger, changes of caps and webhook deliveries. No list here counts its table."""

import json
from datetime import datetime
from typing import Any

from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from unfold.paginator import InfinitePaginator

from billing.models import CapChange, Delivery, Entry, Project
from billing.templatetags.amounts import amount, usd
from billing.webhooks import retries
from rules.admin.base import ListAdmin, ReadOnly, badge, titled


class ProjectFilter(admin.SimpleListFilter):
    title = parameter_name = "project"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(each.id, str(each)) for each in Project.objects.all()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(project=value.replace("\0", "")) if (value := self.value()) else queryset


def _instant(moment: datetime) -> str:
    return titled(f"{moment:%Y-%m-%d}", f"{moment:%H:%M:%S}")


def _as_json(value: Any) -> str:
    return format_html('<pre class="rp-code">{}</pre>', json.dumps(value, indent=2, ensure_ascii=False))


class _Book(ReadOnly, ListAdmin):
    paginator = InfinitePaginator
    show_facets = admin.ShowFacets.NEVER
    sortable_by = ()
    list_per_page = 50

    @admin.display(description="When (UTC)")
    def when(self, row: Any) -> str:
        return _instant(row.created_at)


@admin.register(CapChange)
class CapChangeAdmin(_Book):
    intro = "Every change of a cap, whether it came from this admin or from the API."
    list_display = ("when", "whose", "before", "after", "author")
    list_display_links = None
    list_filter = (ProjectFilter,)
    search_fields = ("budget", "author")
    fields = ("when", "whose", "before", "after", "author")

    @admin.display(description="Budget")
    def whose(self, row: CapChange) -> str:
        return titled(row.budget, row.project)

    def before(self, row: CapChange) -> str:
        return badge("new", "info") if row.old_cap is None else usd(row.old_cap)

    def after(self, row: CapChange) -> str:
        return badge("deleted", "bad") if row.new_cap is None else titled(usd(row.new_cap), row.terms)


@admin.register(Entry)
class EntryAdmin(_Book):
    intro = "Every move of money, newest first. Nothing here is ever changed: a mistake gets a correcting entry."
    list_display = ("when", "move", "payer", "model_used", "held_usd", "cost_usd", "credits_billed", "decision")
    list_filter = (ProjectFilter, "kind")
    search_fields = ("decision_id",)
    search_help_text = "A decision id or a user id"
    ordering = ("-id",)
    fields = (*list_display, "period", "policy_version", "tokens_and_rates")

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[Entry], search_term: str) -> Any:
        if term := search_term.strip():
            # Whole ids only, and in the form that each index serves.
            queryset = queryset.filter(Q(decision_id=term) | Q(user_id=term) & ~Q(user_id=""))
        return queryset, False

    @admin.display(description="Kind")
    def move(self, row: Entry) -> str:
        tone = {"charge": "good", "hold": "info", "expiry": "warn", "attempt": "warn", "correction": "bad"}
        return badge(row.kind, tone.get(row.kind, ""))

    @admin.display(description="Project and user")
    def payer(self, row: Entry) -> str:
        return titled(row.project, row.user_id)

    @admin.display(description="Model")
    def model_used(self, row: Entry) -> str:
        return titled(row.item, f"billed as {row.billed_as}" if row.billed_as not in ("", row.item) else "")

    @admin.display(description="Held")
    def held_usd(self, row: Entry) -> str:
        return usd(row.held) if row.held else ""

    @admin.display(description="Cost")
    def cost_usd(self, row: Entry) -> str:
        if row.cost is None and row.kind != "correction":
            return badge("no price", "warn")
        return usd(row.cost) if row.cost or row.cost == 0 and row.kind == "charge" else ""

    @admin.display(description="Credits")
    def credits_billed(self, row: Entry) -> str:
        return "" if row.credits is None else amount(row.credits)

    def decision(self, row: Entry) -> str:
        url = reverse("admin:audit_result_change", args=[row.decision_id])
        return format_html('<a class="rp-link rp-mono" href="{}">…{}</a>', url, row.decision_id[-8:])

    @admin.display(description="Counts in the period of (UTC)")
    def period(self, row: Entry) -> str:
        return _instant(row.period_at)

    def tokens_and_rates(self, row: Entry) -> str:
        return _as_json(row.detail) if row.detail else ""


@admin.register(Delivery)
class DeliveryAdmin(_Book):
    intro = "Events for projects' webhooks in the last 30 days. A failed one is tried ten times over three days."
    list_display = ("when", "what", "project", "state", "attempts", "last_error")
    list_filter = (ProjectFilter,)
    list_select_related = ("project",)
    ordering = ("-created_at",)
    fields = (*list_display, "content")
    actions = ("send_again",)

    def has_send_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("billing.change_delivery")

    @admin.action(description="Send again", permissions=["send"])
    def send_again(self, request: HttpRequest, queryset: QuerySet[Delivery]) -> None:
        messages.success(request, f"{retries.send_again(queryset, timezone.now()):,} to be sent again.")

    @admin.display(description="Event")
    def what(self, row: Delivery) -> str:
        return titled(row.event, row.id)

    def state(self, row: Delivery) -> str:
        if row.delivered_at:
            return badge("delivered", "good")
        if not row.next_attempt_at:
            return badge("given up", "bad")
        if not row.last_error:
            return badge("sending", "info")
        return titled(badge("will be retried", "warn"), f"{row.next_attempt_at:%Y-%m-%d %H:%M:%S}")

    def content(self, row: Delivery) -> str:
        return _as_json(row.data)
