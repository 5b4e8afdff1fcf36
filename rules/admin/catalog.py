"""Providers and their models. Deleting retires a row, and a switch takes it out of service past any review."""

from collections.abc import Sequence
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.models import CHANGE, LogEntry
from django.db.models import Case, Count, Max, Q, QuerySet, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path, reverse
from django.utils import timezone
from django.utils.decorators import method_decorator
from django.utils.html import format_html_join
from django.views.decorators.debug import sensitive_post_parameters

from routingplane.core.pages import page
from rules.admin import price_list
from rules.admin.base import SHOWN, Link, address, badge, titled
from rules.admin.forms import RowForm
from rules.admin.item_form import ItemForm, ProviderForm
from rules.admin.pickers import price_in_words
from rules.admin.policy import PolicyAdmin, by_id
from rules.admin.usage import uses_of
from rules.catalog import secrets, service
from rules.catalog.models import Item, Provider
from rules.engine.vocabulary import AUTO, MAX_COUNT, SYSTEM_PROVIDER


class RetiredFilter(admin.SimpleListFilter):
    title, parameter_name = "deletion", "deleted"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("yes", "Deleted")]

    def choices(self, changelist: Any) -> Any:
        current, *others = super().choices(changelist)
        return [current | {"display": "Current"}, *others]

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        return queryset.filter(retired=bool(self.value()))


class _CatalogAdmin(PolicyAdmin):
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
        switchable = row and row.pk != AUTO and self.has_change_permission(request)
        return super().form_context(request, row) | {"switchable": switchable}

    def _switch(self, request: HttpRequest, rows: QuerySet, *, in_service: bool) -> HttpResponse | None:
        chosen = [row for row in rows if not (isinstance(row, Item) and row.id == AUTO)]
        if not chosen:
            messages.error(request, "Auto is always in service.")
            return None
        done = "Put back in service" if in_service else "Taken out of service"
        service.switch(self.model, [row.pk for row in chosen], in_service=in_service)
        LogEntry.objects.log_actions(request.user.pk, chosen, CHANGE, done)  # type: ignore[arg-type]
        messages.success(request, f"{done}, with immediate effect: {self.named(chosen)}.")
        return redirect(address(self.model, "change", chosen[0].pk)) if "_back" in request.POST else None

    @admin.action(description="Take out of service now", permissions=["change"])
    def take_out(self, request: HttpRequest, rows: QuerySet) -> HttpResponse | None:
        return self._switch(request, rows, in_service=False)

    @admin.action(description="Put back in service now", permissions=["change"])
    def put_back(self, request: HttpRequest, rows: QuerySet) -> HttpResponse | None:
        return self._switch(request, rows, in_service=True)

    @admin.action(description="Restore", permissions=["add"])
    def restore(self, request: HttpRequest, rows: QuerySet) -> None:
        self.set_all(request, rows, "Restored", retired=False)


@admin.register(Provider)
class ProviderAdmin(_CatalogAdmin):
    form = ProviderForm
    intro = "Who serves the models. Taking a provider out of service takes out all its models, at once."
    list_display = ("provider", "base_url", "model_count", "key", "state")
    list_filter = (RetiredFilter, "in_service")
    search_fields = ("id", "name", "base_url")
    actions = ("take_out", "put_back", "delete_selected", "restore")
    deleting = "It leaves the policy, but past decisions keep it, and it can be restored from the Deleted filter."

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        counted = Count("items", filter=Q(items__retired=False))
        return Provider.objects.exclude(id=SYSTEM_PROVIDER).annotate(item_count=counted).order_by("id")

    @method_decorator(sensitive_post_parameters("api_key"))
    def changeform_view(self, request: HttpRequest, *args: Any, **options: Any) -> HttpResponse:
        return super().changeform_view(request, *args, **options)

    def obstacles(self, rows: Sequence[Provider]) -> list[Link]:
        items = Item.objects.filter(provider__in=rows, retired=False)
        return [Link(f'model "{item}"', address(Item, "change", item.id)) for item in items]

    def form_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        context = super().form_context(request, row)
        if row:
            uses = self.obstacles([row])
            context |= {"uses": uses[:SHOWN], "use_count": len(uses), "key_state": secrets.describe(row)}
        return context

    @admin.display(description="Provider", ordering="id")
    def provider(self, row: Provider) -> str:
        return titled(row, row.id)

    @admin.display(description="Models", ordering="item_count")
    def model_count(self, row: Any) -> int:
        return row.item_count

    @admin.display(description="Key")
    def key(self, row: Provider) -> str:
        return secrets.describe(row)

    @admin.display(description="State")
    def state(self, row: Provider) -> str:
        if row.retired:
            return badge("deleted")
        return badge("in service", "good") if row.in_service else badge("out of service", "bad")


@admin.register(Item)
class ItemAdmin(_CatalogAdmin):
    form = ItemForm
    intro = "The models that requests can get, in the order that users see them."
    list_display = ("item", "provider", "tier", "rate", "window", "can", "state", "order")
    list_filter = (RetiredFilter, "provider", "tier", "category", "enabled", "in_service")
    list_select_related = ("provider",)
    search_fields = ("id", "name", "model")
    sortable_by = ()
    position = "order"
    actions = ("take_out", "put_back", "enable", "disable", "delete_selected", "restore")
    deleting = (
        "It leaves the policy, and users who preferred it get their next choice. Past decisions and the ledger keep "
        "it, and it can be restored from the Deleted filter."
    )

    def get_ordering(self, request: HttpRequest) -> list[Any]:
        return [Case(When(id=AUTO, then=0), default=1).asc(), "order", by_id()]

    def get_urls(self) -> list[URLPattern]:
        prices = page("catalog.view_item", "catalog.change_item")(lambda request: price_list.prices(self, request))
        search = page("catalog.view_item")(lambda request: price_list.search(self, request))
        return [
            path("catalogue/", search, name="catalog_item_catalogue"),
            path("prices/", prices, name="catalog_item_prices"),
            *super().get_urls(),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        links = [Link("Check prices", reverse("admin:catalog_item_prices"))]
        if self.has_add_permission(request):
            links.append(Link("Add from the catalogue", reverse("admin:catalog_item_catalogue")))
        return super().changelist_view(request, {"links": links})

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        """A new model goes last. At the head of the list it would take over every scene that has no default."""
        last = Item.objects.aggregate(last=Max("order"))["last"] or 0
        return {"order": min(last + 1, MAX_COUNT)}

    def make_form(self, request: HttpRequest, row: Any) -> RowForm:
        form = super().make_form(request, row)
        if not row and "listing" in request.GET and isinstance(form, ItemForm):
            price_list.prefill(request, form)
        return form

    def form_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        context = super().form_context(request, row)
        if not row:
            return context | {"intro": "", "suggest_catalogue": "listing" not in request.GET}
        if row.id == AUTO:
            return context | {"intro": "Auto picks a real model for each request, and is billed at these rates."}
        uses = uses_of([row.id]).get(row.id, [])
        return context | {"uses": uses[:SHOWN], "use_count": len(uses), "state": self.state(row)}

    def obstacles(self, rows: Sequence[Item]) -> list[Link]:
        ids = [row.id for row in rows]
        if AUTO in ids:
            return [Link("Auto is built in: leave it out of the selection", address(Item, "changelist"))]
        uses = uses_of(ids)
        return [Link(f'{use.text} uses "{row}"', use.url) for row in rows for use in uses.get(row.id, ())]

    @admin.display(description="Model")
    def item(self, row: Item) -> str:
        return titled(row, row.id if row.model in ("", row.id) else f"{row.id} · {row.model}")

    @admin.display(description="Price per million tokens")
    def rate(self, row: Item) -> str:
        if row.id == AUTO:
            return f"{price_in_words(row.credits, '')} (credits)"
        return price_in_words(row.price) or badge("unpriced", "warn")

    @admin.display(description="Window")
    def window(self, row: Item) -> str:
        return f"{row.context_window:,}" if row.context_window else ""

    @admin.display(description="Can do")
    def can(self, row: Item) -> str:
        return ", ".join(row.capabilities if row.category == "llm" else [row.category, *row.capabilities])

    @admin.display(description="State")
    def state(self, row: Item) -> str:
        now = timezone.now()
        states = [
            row.retired and badge("deleted"),
            not row.enabled and badge("disabled"),
            not row.in_service and badge("out of service", "bad"),
            not row.provider.in_service and badge("provider is out", "bad"),
            service.service.get().cooling.get(row.id, now) > now and badge("cooling down", "warn"),
        ]
        return format_html_join(" ", "{}", ([each] for each in states if each)) or badge("in service", "good")

    @admin.display(description="Order")
    def edit_order(self, row: Item) -> str:
        return "first" if row.id == AUTO else self.position_input(row)

    @admin.action(description="Enable", permissions=["change"])
    def enable(self, request: HttpRequest, rows: QuerySet) -> None:
        self.set_all(request, rows, "Enabled", enabled=True)

    @admin.action(description="Disable", permissions=["change"])
    def disable(self, request: HttpRequest, rows: QuerySet) -> None:
        self.set_all(request, rows, "Disabled", enabled=False)
