from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import F, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from routingplane.access import keys, roles
from routingplane.access.models import ApiKey
from routingplane.core.caches import touch
from routingplane.core.errors import Forbidden, Invalid
from rules.admin.base import Change, RowAdmin, badge, titled
from rules.admin.forms import RowForm, Section
from rules.engine.vocabulary import MAX_COUNT


class KeyForm(RowForm):
    layout = (Section("Key", ("name", "role", "project")), Section("Limits", ("expires_at", "rate_limit")))
    role = forms.ChoiceField(
        choices=[
            ("service", "service: routes and reports usage"),
            ("analyst", "analyst: only reads"),
            ("operator", "operator: does everything"),
        ]
    )
    rate_limit = forms.IntegerField(
        label="Requests a minute", help_text="Empty means no limit.", min_value=1, max_value=MAX_COUNT, required=False
    )

    class Meta:
        model = ApiKey
        fields = ("name", "role", "project", "expires_at", "rate_limit")
        labels = {"expires_at": "Expires (UTC)"}
        widgets = {"expires_at": forms.DateTimeInput({"type": "datetime-local"}, "%Y-%m-%dT%H:%M:%S")}
        help_texts = {
            "name": "Who or what uses it.",
            "project": "A bound key sees and spends only this project's.",
            "expires_at": "Empty means never.",
        }

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["project"].empty_label = "Any project"  # type: ignore[attr-defined]
        self.fields["role"].disabled = self.fields["project"].disabled = not self.adding
        # Its edits are known by its name. Under a new one, its maker could approve them.
        self.fields["name"].disabled = not self.adding and self.instance.role == "operator"

    def complete(self) -> None:
        key = self.instance
        needed = "analyst" if key.role == "analyst" else "operator"
        if not roles.holds(self.user, needed):
            raise Forbidden(f"This key could do more than you can: that takes the {needed} role.", "role")
        if "expires_at" in self.changed_data and key.expires_at and key.expires_at <= timezone.now():
            raise Invalid("This is in the past. To stop a key now, revoke it.", "expires_at")
        # This also keeps a reload of the page with the secret from making a second key.
        if "name" in self.changed_data and ApiKey.objects.filter(name=key.name, revoked_at=None).exists():
            raise Invalid("A key has this name already. If its secret is lost, revoke it and make another.", "name")

    def write(self) -> None:
        if self.adding:
            self.instance.created_by = self.user.get_username()
            self.secret = keys.create(self.instance)
        else:
            self.instance.save(update_fields=["name", "expires_at", "rate_limit"])
            touch(keys.TOPIC)


@admin.register(ApiKey)
class KeyAdmin(RowAdmin):
    form = KeyForm
    form_template = "access/key.html"
    intro = "Services call the API with these. A key's secret is shown once, when it is made."
    list_display = ("key", "role", "project", "rate_limit", "expires_at", "state", "made")
    list_filter = ("role", ("revoked_at", admin.EmptyFieldListFilter))
    list_select_related = ("project",)
    search_fields = ("name", "prefix")
    ordering = (F("revoked_at").desc(nulls_first=True), "-id")
    actions = ("revoke",)
    show_full_result_count = True

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return not (obj and obj.revoked_at) and super().has_change_permission(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """A revoked key stays, as a record of who had access."""
        return False

    def write(self, request: HttpRequest, form: RowForm, change: Change) -> None:
        super().write(request, form, change)
        (self.log_addition if form.adding else self.log_change)(request, form.instance, change.what)

    def saved(self, request: HttpRequest, form: Any) -> HttpResponse:
        if not form.adding:
            return super().saved(request, form)
        # Straight into this one reply: a redirect would need the secret kept in a cookie or the session.
        base = request.build_absolute_uri("/v1")
        return self.render(
            request, "access/secret.html", "New API key", key=form.instance, secret=form.secret, base=base
        )

    @admin.display(description="Key", ordering="name")
    def key(self, key: ApiKey) -> str:
        return titled(key.name, f"{key.prefix}…")

    @admin.display(description="Made", ordering="created_at")
    def made(self, key: ApiKey) -> str:
        return titled(f"{key.created_at:%Y-%m-%d}", key.created_by)

    @admin.display(description="State")
    def state(self, key: ApiKey) -> str:
        if key.revoked_at:
            return badge("revoked")
        expired = key.expires_at and key.expires_at <= timezone.now()
        return badge("expired", "warn") if expired else badge("active", "good")

    @admin.action(description="Revoke", permissions=["change"])
    def revoke(self, request: HttpRequest, chosen: QuerySet) -> HttpResponse | None:
        if not (active := list(chosen.filter(revoked_at=None))):
            self.message_user(request, "Those keys are revoked already.")
            return None
        if not request.POST.get("post"):
            return self.render(request, "access/revoke.html", "Revoke", keys=active)
        with self.attempting(request) as change:
            keys.revoke([key.pk for key in active])
            for key in active:
                self.log_change(request, key, "Revoked")
            change.what = f"Revoked {self.named(active)}"
        return None
