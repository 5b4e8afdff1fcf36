from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import F, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path, reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.timesince import timesince
from django.utils.translation import gettext, ngettext, pgettext
from django.utils.translation import gettext_lazy as _

from routingplane.access import key_management
from routingplane.access.admin import shown_once
from routingplane.access.admin.key_forms import KeyForm, RotationForm, check_may_hold
from routingplane.access.models import ApiKey, number_of
from routingplane.core.errors import Conflict, Refusal
from rules.admin.base import Change, RowAdmin, badge, titled
from rules.admin.forms import RowForm

_STATES = {"active": (_("active"), "good"), "expired": (_("expired"), "warn"), "revoked": (_("revoked"), "")}


def state_badge(key: ApiKey) -> str:
    label, tone = _STATES[key.status]
    return badge(str(label), tone)


class _StateFilter(admin.SimpleListFilter):
    title = _("state")
    parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(state, str(label)) for state, (label, tone) in _STATES.items()]

    def queryset(self, request: HttpRequest, rows: QuerySet) -> QuerySet:
        return rows.filter(ApiKey.with_status(state)) if (state := self.value()) in _STATES else rows


@admin.register(ApiKey)
class KeyAdmin(RowAdmin):
    form = KeyForm
    form_template = "access/key_form.html"
    intro = _("Services and people call the API with these. A key's secret is shown once, when it is made or rotated.")
    list_display = ("key", "role", "bound_to", "limits", "state", "last_used", "made")
    list_display_links = None
    list_filter = ("role", _StateFilter)
    list_select_related = ("last_use",)
    search_fields = ("name", "prefix", "user_id", "=project__id")
    ordering = (F("revoked_at").desc(nulls_first=True), "-id")
    actions = ("revoke",)
    show_full_result_count = True

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return not (obj and obj.revoked_at) and super().has_change_permission(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """A revoked key stays, as a record of who had access."""
        return False

    def get_urls(self) -> list[Any]:
        rotate = self.admin_site.admin_view(self.rotate_view)
        return [path("<int:number>/rotate/", rotate, name="access_apikey_rotate"), *super().get_urls()]

    def get_search_results(self, request: HttpRequest, rows: QuerySet, term: str) -> tuple[QuerySet, bool]:
        found, duplicates = super().get_search_results(request, rows, term)
        return (found | rows.filter(pk=number) if (number := number_of(term.strip())) else found), duplicates

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        key = self.get_object(request, object_id)
        return redirect("key", key.pk) if key else redirect("admin:access_apikey_changelist")

    def changeform_view(self, request: HttpRequest, *args: Any, **options: Any) -> HttpResponse:
        try:
            return super().changeform_view(request, *args, **options)
        except shown_once.SentBefore as earlier:
            return self._show_secret(request, earlier.key, earlier.secret)

    def make_form(self, request: HttpRequest, row: Any) -> RowForm:
        if request.method == "POST" and not row:
            shown_once.check_not_sent_before(request)
        return super().make_form(request, row)

    def write(self, request: HttpRequest, form: Any, change: Change) -> None:
        author = request.user.get_username()
        if form.adding:
            form.instance, form.secret = key_management.create(form.terms, author, shown_once.secret_for(request))
        else:
            form.instance = key_management.change(form.instance, form.terms, author)
        done = _("Added {subject}") if form.adding else _("Changed {subject}")
        change.what = done.format(subject=self.named([form.instance]))

    def saved(self, request: HttpRequest, form: Any) -> HttpResponse:
        if form.adding:
            return self._show_secret(request, form.instance, form.secret)
        return redirect("key", form.instance.pk)

    def rotate_view(self, request: HttpRequest, number: int) -> HttpResponse:
        if not self.has_change_permission(request):
            raise PermissionDenied
        key = get_object_or_404(ApiKey, pk=number)
        form = RotationForm(request.POST or None, initial={"old_prefix": key.prefix})
        if not form.is_valid():
            title = _("Rotate %(name)s") % {"name": key.name}
            return self.render(request, "access/rotate.html", title, key=key, form=form)
        try:
            return self._show_secret(request, *self._rotate(request, key, **form.cleaned_data))
        except shown_once.SentBefore as earlier:
            return self._show_secret(request, earlier.key, earlier.secret)
        except Refusal as refusal:
            messages.error(request, _("Nothing was changed. {why}").format(why=refusal.translated(gettext)))
            return redirect("key", key.pk)

    def _rotate(
        self, request: HttpRequest, key: ApiKey, grace_seconds: int, old_prefix: str, token: str
    ) -> tuple[ApiKey, str]:
        with self.changing(request) as change:
            shown_once.check_not_sent_before(request)
            key.refresh_from_db()
            check_may_hold(request.user, key.role)
            if key.prefix != old_prefix:
                raise Conflict(gettext("This key was rotated after you opened the form."))
            change.what = _('Rotated the key "%(name)s"') % {"name": key.name}
            author, secret = request.user.get_username(), shown_once.secret_for(request)
            return key_management.rotate(key, grace_seconds, author, secret)

    def _show_secret(self, request: HttpRequest, key: ApiKey, secret: str | None) -> HttpResponse:
        if not secret:
            messages.warning(request, gettext("This form was already sent. If the secret is lost, rotate the key."))
            return redirect("key", key.pk)
        # Straight into this one reply: a redirect would need the secret kept in a cookie or the session.
        base = request.build_absolute_uri("/v1")
        return self.render(request, "access/secret.html", gettext("New secret"), key=key, secret=secret, base=base)

    @admin.display(description=_("Key"), ordering="name")
    def key(self, key: ApiKey) -> str:
        label = titled(key.name, f"{key.public_id} · {key.prefix}…")
        return format_html('<a href="{}">{}</a>', reverse("key", args=[key.pk]), label)

    @admin.display(description=_("Project and user"), ordering="project_id")
    def bound_to(self, key: ApiKey) -> str:
        return titled(key.project_id or gettext("any project"), key.user_id or gettext("any user"))

    @admin.display(description=_("Limits"))
    def limits(self, key: ApiKey) -> str:
        count = len(key.allowed_models or ())
        limits = [
            count and ngettext("%(count)s model", "%(count)s models", count) % {"count": f"{count:,}"},
            key.rate_limit and f"{key.rate_limit:,} rpm",
            key.token_limit and f"{key.token_limit:,} tpm",
            key.expires_at and _("until %(day)s") % {"day": f"{key.expires_at:%Y-%m-%d}"},
        ]
        return ", ".join(str(each) for each in limits if each) or gettext("none")

    @admin.display(description=_("State"))
    def state(self, key: ApiKey) -> str:
        return state_badge(key)

    @admin.display(description=_("Last used"), ordering="last_use__at")
    def last_used(self, key: ApiKey) -> str:
        if not key.last_used_at:
            return pgettext("last used", "never")
        return _("%(time)s ago") % {"time": timesince(key.last_used_at, timezone.now(), depth=1)}

    @admin.display(description=_("Made"), ordering="created_at")
    def made(self, key: ApiKey) -> str:
        return titled(f"{key.created_at:%Y-%m-%d}", key.created_by)

    @admin.action(description=_("Revoke"), permissions=["change"])
    def revoke(self, request: HttpRequest, chosen: QuerySet) -> HttpResponse | None:
        if not (active := list(chosen.filter(revoked_at=None).order_by("pk"))):
            self.message_user(request, gettext("Those keys are revoked already."))
            return None
        if not request.POST.get("post"):
            return self.render(request, "access/revoke.html", gettext("Revoke"), keys=active)
        with self.attempting(request) as change:
            for key in active:
                key_management.revoke(key, request.user.get_username())
            change.what = _("Revoked %(rows)s") % {"rows": self.named(active)}
        return None
