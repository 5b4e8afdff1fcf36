"""What the admins of providers and models share. Deleting retires a row, and a switch acts past any review."""

from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.models import CHANGE, LogEntry
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext, gettext_noop
from django.utils.translation import gettext_lazy as _

from rules.admin.base import address
from rules.admin.policy import PolicyAdmin
from rules.catalog import service
from rules.engine.vocabulary import AUTO


class RetiredFilter(admin.SimpleListFilter):
    title, parameter_name = _("deletion"), "deleted"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("yes", gettext("Deleted"))]

    def choices(self, changelist: Any) -> Any:
        current, *others = super().choices(changelist)
        return [current | {"display": gettext("Current")}, *others]

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        return queryset.filter(retired=bool(self.value()))


class CatalogAdmin(PolicyAdmin):
    form_template = "rules/editing/catalog.html"

    def remove(self, rows: QuerySet) -> None:
        rows.update(retired=True)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return not (obj and obj.retired) and super().has_change_permission(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return not (obj and (obj.retired or obj.pk == AUTO)) and super().has_delete_permission(request, obj)

    def get_actions(self, request: HttpRequest) -> dict[str, Any]:
        offered = super().get_actions(request)
        if request.GET.get("deleted"):
            # In review mode a deleted row is live until the draft is published, so its switch must still work.
            return {name: each for name, each in offered.items() if name in ("restore", "take_out", "put_back")}
        return {name: each for name, each in offered.items() if name != "restore"}

    def form_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        switchable = row and "take_out" in self.actions and self.has_change_permission(request)
        return super().form_context(request, row) | {"switchable": switchable}

    def _switch(self, request: HttpRequest, rows: QuerySet, *, in_service: bool) -> HttpResponse | None:
        if not (chosen := list(rows)):
            return None
        done = gettext_noop("Put back in service") if in_service else gettext_noop("Taken out of service")
        service.switch(self.model, [row.pk for row in chosen], in_service=in_service)
        LogEntry.objects.log_actions(request.user.pk, chosen, CHANGE, done)  # type: ignore[arg-type]
        messages.success(
            request,
            gettext("{done}, with immediate effect: {subject}.").format(done=gettext(done), subject=self.named(chosen)),
        )
        return redirect(address(self.model, "change", chosen[0].pk)) if "_back" in request.POST else None

    @admin.action(description=_("Take out of service now"), permissions=["change"])
    def take_out(self, request: HttpRequest, rows: QuerySet) -> HttpResponse | None:
        return self._switch(request, rows, in_service=False)

    @admin.action(description=_("Put back in service now"), permissions=["change"])
    def put_back(self, request: HttpRequest, rows: QuerySet) -> HttpResponse | None:
        return self._switch(request, rows, in_service=True)

    @admin.action(description=_("Restore"), permissions=["add"])
    def restore(self, request: HttpRequest, rows: QuerySet) -> None:
        self.set_all(request, rows, _("Restored {subject}"), retired=False)
