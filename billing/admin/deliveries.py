from typing import Any, ClassVar

from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from billing.admin.base import LongList, ProjectFilter, as_json
from billing.models import Delivery
from billing.webhooks import retries
from billing.webhooks.events import EVENTS
from rules.admin.base import badge, titled


class EventFilter(admin.SimpleListFilter):
    title, parameter_name = _("event"), "event"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, name) for name in EVENTS]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Delivery]) -> QuerySet[Delivery]:
        return queryset.filter(event=self.value()) if self.value() in EVENTS else queryset


class StateFilter(admin.SimpleListFilter):
    title, parameter_name = _("state"), "state"
    states: ClassVar = {
        "delivered": (_("delivered"), Q(delivered_at__isnull=False, next_attempt_at=None)),
        "waiting": (_("waiting for a try"), Q(next_attempt_at__isnull=False)),
        "given_up": (_("given up"), Q(delivered_at=None, next_attempt_at=None)),
    }

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [(name, state[0]) for name, state in self.states.items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Delivery]) -> QuerySet[Delivery]:
        state = self.states.get(self.value() or "")
        return queryset.filter(state[1]) if state else queryset


@admin.register(Delivery)
class DeliveryAdmin(LongList):
    intro = _("Events for projects' webhooks in the last 30 days. A failed one is tried ten times over three days.")
    list_display = ("when", "what", "whose", "state", "tries", "error")
    list_filter = (ProjectFilter, EventFilter, StateFilter)
    list_select_related = ("project",)
    search_fields = ("id__exact", "data__id__icontains", "data__user_id__icontains")
    search_help_text = _("A webhook id, a decision id or a user id")
    ordering = ("-created_at",)
    fields = (*list_display, "content")
    actions = ("send_again",)

    def has_send_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("billing.change_delivery")

    @admin.action(description=_("Send again"), permissions=["send"])
    def send_again(self, request: HttpRequest, queryset: QuerySet[Delivery]) -> None:
        count = retries.send_again(queryset, timezone.now())
        message = ngettext("%(count)s event will be sent again.", "%(count)s events will be sent again.", count)
        messages.success(request, message % {"count": f"{count:,}"})

    @admin.display(description=_("Event"))
    def what(self, row: Delivery) -> str:
        return titled(row.event, row.id)

    @admin.display(description=_("Project"))
    def whose(self, row: Delivery) -> str:
        return str(row.project)

    @admin.display(description=_("State"))
    def state(self, row: Delivery) -> str:
        if row.next_attempt_at and row.last_error:
            return titled(badge(_("will be retried"), "warn"), f"{row.next_attempt_at:%Y-%m-%d %H:%M:%S}")
        if row.next_attempt_at:
            return badge(_("sending"), "info")
        if row.delivered_at:
            return titled(badge(_("delivered"), "good"), f"{row.delivered_at:%Y-%m-%d %H:%M:%S}")
        return badge(_("given up"), "bad")

    @admin.display(description=_("Tries"))
    def tries(self, row: Delivery) -> int:
        return row.attempts

    @admin.display(description=_("Last error"))
    def error(self, row: Delivery) -> str:
        return row.last_error and gettext(row.last_error)

    @admin.display(description=_("Content"))
    def content(self, row: Delivery) -> str:
        return as_json(row.data)
