"""The providers' list and pages."""

from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.decorators import method_decorator
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.debug import sensitive_post_parameters

from rules.admin.base import SHOWN, Link, address, badge, titled
from rules.admin.catalog import CatalogAdmin, RetiredFilter
from rules.admin.protocols import protocols_in_words
from rules.admin.provider_form import ProviderForm, vendor_options
from rules.catalog import secrets
from rules.catalog.models import Item, Provider
from rules.engine.vocabulary import SYSTEM_PROVIDER


@admin.register(Provider)
class ProviderAdmin(CatalogAdmin):
    form = ProviderForm
    form_template = "rules/editing/provider.html"
    intro = _("Who serves the models. Taking a provider out of service takes out all its models, at once.")
    list_display = ("provider", "reached", "model_count", "key", "state")
    list_filter = (RetiredFilter, "in_service")
    search_fields = ("id", "name", "base_url")
    actions = ("take_out", "put_back", "delete_selected", "restore")
    deleting = _("It leaves the policy, but past decisions keep it, and it can be restored from the Deleted filter.")

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        counted = Count("items", filter=Q(items__retired=False))
        return Provider.objects.exclude(id=SYSTEM_PROVIDER).annotate(item_count=counted).order_by("id")

    @method_decorator(sensitive_post_parameters("api_key"))
    def changeform_view(self, request: HttpRequest, *args: Any, **options: Any) -> HttpResponse:
        return super().changeform_view(request, *args, **options)

    def obstacles(self, rows: Sequence[Provider]) -> list[Link]:
        items = Item.objects.filter(provider__in=rows, retired=False)
        return [Link(gettext('model "{item}"').format(item=item), address(Item, "change", item.id)) for item in items]

    def form_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        context = super().form_context(request, row) | {"vendors": vendor_options()}
        if row:
            uses = self.obstacles([row])
            context |= {"uses": uses[:SHOWN], "use_count": len(uses), "key_state": self.key(row)}
            context["reached"] = row.base_url and gettext("Calls go to {address}, as {protocols}.").format(
                address=row.base_url, protocols=protocols_in_words(row.protocol)
            )
        return context

    @admin.display(description=_("Provider"), ordering="id")
    def provider(self, row: Provider) -> str:
        return titled(row, row.id)

    @admin.display(description=_("Address and protocol"))
    def reached(self, row: Provider) -> str:
        return titled(row.base_url, protocols_in_words(row.protocol)) if row.base_url else ""

    @admin.display(description=_("Models"), ordering="item_count")
    def model_count(self, row: Any) -> int:
        return row.item_count

    @admin.display(description=_("Key"))
    def key(self, row: Provider) -> str:
        return (
            secrets.describe(row)
            if (cloud := row.auth) == "key"
            else gettext("The server's own {cloud} credentials are used").format(cloud=cloud)
        )

    @admin.display(description=_("State"))
    def state(self, row: Provider) -> str:
        if row.retired:
            return badge(gettext("deleted"))
        return badge(gettext("in service"), "good") if row.in_service else badge(gettext("out of service"), "bad")
