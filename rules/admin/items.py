"""The lists and pages of real models and of virtual ones."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.utils import unquote
from django.db.models import Case, Max, QuerySet, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path, reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.errors import Invalid
from routingplane.core.pages import page
from rules.admin import price_list
from rules.admin.base import SHOWN, Link, address, badge, titled
from rules.admin.catalog import CatalogAdmin, RetiredFilter
from rules.admin.forms import RowForm, convert, in_words
from rules.admin.item_form import ItemForm, VirtualModelForm
from rules.admin.pickers import model_names, price_in_words
from rules.admin.policy import by_id
from rules.admin.usage import cautions_for, effects_of_disabling, rules_by_virtual_model, uses_of
from rules.catalog import service
from rules.catalog.models import Item, VirtualModel
from rules.engine.document import Target
from rules.engine.vocabulary import AUTO, MAX_COUNT, SYSTEM_PROVIDER
from rules.models import Rule
from rules.review.describe import target_in_words

_LIMIT_WORDS = {
    "rpm": _("{limit:,} requests/min"),
    "tpm": _("{limit:,} tokens/min"),
    "max_parallel": _("{limit:,} at once"),
}


class _AnyItemAdmin(CatalogAdmin):
    search_fields = ("id", "name", "model")
    list_select_related = ("provider",)
    sortable_by = ()
    position, position_name = "order", _("order")
    deleting = _(
        "It leaves the policy, and requests that ask for it are rejected. Past decisions and the ledger keep "
        "it, and it can be restored from the Deleted filter."
    )

    def get_ordering(self, request: HttpRequest) -> list[Any]:
        return [Case(When(id=AUTO, then=0), default=1).asc(), "order", by_id()]

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        """A new model goes last. At the head of the list it would take over every scene that has no default."""
        last = Item.objects.aggregate(last=Max("order"))["last"] or 0
        return {"order": min(last + 1, MAX_COUNT)}

    def form_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        context = super().form_context(request, row)
        if not row or row.id == AUTO:
            return context
        uses = uses_of([row.id]).get(row.id, [])
        return context | {"uses": uses[:SHOWN], "use_count": len(uses), "state": self.state(row)}

    def obstacles(self, rows: Sequence[Item]) -> list[Link]:
        ids = [row.id for row in rows]
        if AUTO in ids:
            return [
                Link(gettext("Auto is built in: leave it out of the selection"), address(VirtualModel, "changelist"))
            ]
        uses, going = uses_of(ids), {address(VirtualModel, "change", key) for key in ids}
        staying = ((row, use) for row in rows for use in uses.get(row.id, ()) if use.url not in going)
        return [
            Link(gettext('{place} uses "{model}"').format(place=use.text, model=row), use.url) for row, use in staying
        ]

    def cautions(self, rows: Sequence[Item]) -> list[str]:
        return cautions_for([row.id for row in rows])

    @admin.display(description=_("Model"))
    def item(self, row: Item) -> str:
        return titled(row, row.id if row.model in ("", row.id) else f"{row.id} · {row.model}")

    @admin.display(description=_("State"))
    def state(self, row: Item) -> str:
        now = timezone.now()
        states = [
            row.retired and badge(gettext("deleted")),
            not row.enabled and badge(gettext("disabled")),
            not row.in_service and badge(gettext("out of service"), "bad"),
            not row.provider.in_service and badge(gettext("provider is out"), "bad"),
            service.service.get().cooling.get(row.id, now) > now and badge(gettext("cooling down"), "warn"),
        ]
        return format_html_join(" ", "{}", ([each] for each in states if each)) or badge(gettext("in service"), "good")

    @admin.display(description=_("Order"))
    def edit_order(self, row: Item) -> str:
        return gettext("first") if row.id == AUTO else self.position_input(row)

    @admin.action(description=_("Enable"), permissions=["change"])
    def enable(self, request: HttpRequest, rows: QuerySet) -> None:
        self.set_all(request, rows, _("Enabled {subject}"), enabled=True)

    @admin.action(description=_("Disable"), permissions=["change"])
    def disable(self, request: HttpRequest, rows: QuerySet) -> HttpResponse | None:
        enabled = list(rows.filter(enabled=True))
        if not request.POST.get("post") and (effects := effects_of_disabling(enabled)):
            selected = request.POST.getlist(ACTION_CHECKBOX_NAME)
            context = {"subject": self.named(enabled), "cautions": effects[:SHOWN], "selected": selected}
            return self.render(request, "rules/editing/disable.html", gettext("Disable"), **context)
        self.set_all(request, rows, _("Disabled {subject}"), enabled=False)
        return None


@admin.register(Item)
class ItemAdmin(_AnyItemAdmin):
    form = ItemForm
    intro = _("The models that serve requests, in the order that users see them. Auto is under Virtual models.")
    list_display = ("item", "provider", "tier", "rate", "window", "can", "state", "order")
    list_filter = (
        RetiredFilter,
        ("provider", admin.RelatedOnlyFieldListFilter),
        "tier",
        "category",
        "enabled",
        "in_service",
    )
    actions = ("take_out", "put_back", "enable", "disable", "delete_selected", "restore")

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).exclude(provider=SYSTEM_PROVIDER)

    def get_urls(self) -> list[URLPattern]:
        prices = page("catalog.view_item", "catalog.change_item")(lambda request: price_list.prices(self, request))
        search = page("catalog.view_item")(lambda request: price_list.search(self, request))
        return [
            path("catalogue/", search, name="catalog_item_catalogue"),
            path("prices/", prices, name="catalog_item_prices"),
            *super().get_urls(),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        links = [Link(gettext("Check prices"), reverse("admin:catalog_item_prices"))]
        if self.has_add_permission(request):
            links.append(Link(gettext("Add from the catalogue"), reverse("admin:catalog_item_catalogue")))
        return super().changelist_view(request, {"links": links})

    def changeform_view(self, request: HttpRequest, object_id: str | None = None, *args: Any, **options: Any) -> Any:
        """A link to any item may come here."""
        key = unquote(object_id or "")
        if key and "\0" not in key and Item.objects.filter(id=key, provider=SYSTEM_PROVIDER).exists():
            return redirect(address(VirtualModel, "change", key))
        return super().changeform_view(request, object_id, *args, **options)

    def make_form(self, request: HttpRequest, row: Any) -> RowForm:
        form = super().make_form(request, row)
        if not row and "listing" in request.GET and isinstance(form, ItemForm):
            price_list.prefill(request, form)
        return form

    def form_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        context = super().form_context(request, row)
        return context if row else context | {"intro": "", "suggest_catalogue": "listing" not in request.GET}

    @admin.display(description=_("Price per million tokens"))
    def rate(self, row: Item) -> str:
        return price_in_words(row.price, category=row.category) or badge(gettext("unpriced"), "warn")

    @admin.display(description=_("Window and limits"))
    def window(self, row: Item) -> str:
        limits = ([words.format(limit=limit)] for name, words in _LIMIT_WORDS.items() if (limit := getattr(row, name)))
        beneath = format_html_join("", '<span class="rp-beneath rp-nowrap">{}</span>', limits)
        return format_html("<span>{}{}</span>", f"{row.context_window:,}" if row.context_window else "", beneath)

    @admin.display(description=_("Can do"))
    def can(self, row: Item) -> str:
        return ", ".join(row.capabilities if row.category == "llm" else [row.category, *row.capabilities])


@admin.register(VirtualModel)
class VirtualModelAdmin(_AnyItemAdmin):
    form = VirtualModelForm
    form_template = "rules/editing/virtual_model.html"
    intro = _(
        "A virtual model is a name for a choice among other models. A request for it tries the rules that "
        "serve it, then its own target."
    )
    list_display = ("item", "sends_to", "rules", "rate", "state", "order")
    list_filter = (RetiredFilter, "enabled")
    actions = ("enable", "disable", "delete_selected", "restore")

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).filter(provider=SYSTEM_PROVIDER)

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        names, rules = model_names(), rules_by_virtual_model()
        for row in changelist.result_list:
            row.names, row.rule_count = names, len(rules.get(row.id, ()))
        return changelist

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        links = (
            [Link(gettext("Add a virtual model"), address(VirtualModel, "add"))]
            if self.has_add_permission(request)
            else []
        )
        return super().changelist_view(request, {"links": links})

    def form_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        context = super().form_context(request, row)
        if row and row.id == AUTO:
            context["intro"] = gettext(
                "Auto picks a real model for each request, by its rules and then by its fallbacks."
            )
        return context | {"rules_url": _rules_url(row)} if row else context

    @admin.display(description=_("Sends to, if no rule decides"))
    def sends_to(self, row: Any) -> str:
        if row.id == AUTO:
            return gettext("the request's tier, else the fallbacks")
        try:
            words = target_in_words(convert(row.target, Target), row.names)
        except Invalid as error:
            return format_html(
                '<span class="rp-bad">{}</span>',
                gettext("This is not a valid target: {fault}").format(fault=in_words(error)),
            )
        return format_html('<span class="rp-words">{}</span>', words)

    @admin.display(description=_("Rules"))
    def rules(self, row: Any) -> str:
        return format_html('<a class="rp-link" href="{}">{}</a>', _rules_url(row), f"{row.rule_count:,}")

    @admin.display(description=_("Credits per million tokens"))
    def rate(self, row: Item) -> str:
        return price_in_words(row.credits, "") or gettext("the serving model's")


def _rules_url(row: Item) -> str:
    return f"{address(Rule, 'changelist')}?{urlencode({'serves': row.id})}"
