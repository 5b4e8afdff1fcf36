"""The list of wallets, and one wallet's page, on which credits are granted."""

import secrets
from datetime import datetime
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.utils import unquote
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path, reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from billing import wallets
from billing.admin.base import LongList, ProjectFilter, instant
from billing.models import Entry, Grant, Project, Ticket, Wallet
from billing.scopes import WALLET
from billing.templatetags.amounts import amount
from routingplane.core.errors import Refusal
from routingplane.core.pages import page
from rules.admin.base import Link, badge, titled
from rules.admin.fields import Amount, Optional
from rules.admin.forms import convert, in_words
from rules.engine.vocabulary import MAX_ID

RECENT = 20


class WhoseForm(forms.Form):
    project = forms.ModelChoiceField(Project.objects.order_by("-prepaid", "id"), label=_("Project"), empty_label=None)
    user = Optional(_("User id"), _("As requests send it."), required=True, max_length=MAX_ID, strip=False)


class GrantForm(forms.Form):
    action = forms.ChoiceField(label=_("Action"), choices=[("grant", _("Add credits")), ("refund", _("Take back"))])
    credits = Amount(_("Credits"), required=True)
    expires_at = forms.DateTimeField(
        label=_("Expires (UTC)"),
        help_text=_("Leave it empty for credits that never lapse."),
        required=False,
        widget=forms.DateTimeInput({"type": "datetime-local"}),
    )
    reason = Optional(_("Reason"), _("It is kept with your name."), required=True, max_length=MAX_ID)
    # The page suggests one, so that a double click grants once.
    reference = Optional(
        _("Reference"),
        _("Such as an order number. A reference is granted only once."),
        required=True,
        max_length=MAX_ID,
    )

    def clean_credits(self) -> str:
        if not float(self.cleaned_data["credits"]):
            raise forms.ValidationError(_("Enter an amount above zero."))
        return self.cleaned_data["credits"]

    def clean(self) -> None:
        if self.cleaned_data.get("action") == "refund" and self.cleaned_data.get("expires_at"):
            self.add_error("expires_at", _("Only credits that are added can expire."))

    def terms(self) -> wallets.GrantTerms:
        values = dict(self.cleaned_data)
        sign = "-" if values.pop("action") == "refund" else ""
        return convert(values | {"credits": sign + values["credits"]}, wallets.GrantTerms)


def _address(project: str, user_id: str) -> str:
    return reverse("admin:billing_wallet_open", query={"project": project, "user": user_id})


@admin.register(Wallet)
class WalletAdmin(LongList):
    intro = _("In a prepaid project, each user spends from a wallet of credits. The newest wallets come first.")
    list_display = ("whose", "balance", "on_hold", "next_lapse")
    list_filter = (ProjectFilter,)
    search_fields = ("holder__startswith",)
    search_help_text = _("A user id, or how it begins")
    ordering = ("-id",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Wallet]:
        return Wallet.objects.filter(scope=WALLET.id, scope__gt="")

    @admin.display(description=_("User and project"))
    def whose(self, row: Wallet) -> str:
        return titled(row.holder, row.project)

    @admin.display(description=_("Balance (credits)"))
    def balance(self, row: Wallet) -> str:
        return amount(-row.spent) if row.spent < 0 else badge(amount(-row.spent), "bad")

    @admin.display(description=_("Held (credits)"))
    def on_hold(self, row: Wallet) -> str:
        return amount(row.held)

    @admin.display(description=_("Next lapse (UTC)"))
    def next_lapse(self, row: Wallet) -> str:
        return instant(row.lapses_at) if row.lapses_at else "–"

    def get_urls(self) -> list[URLPattern]:
        view = page("billing.view_wallet", "billing.add_grant")(self.open)
        return [path("open/", view, name="billing_wallet_open"), *super().get_urls()]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        label = _("Grant credits") if request.user.has_perm("billing.add_grant") else _("Open a wallet")
        return super().changelist_view(request, {"links": [Link(str(label), reverse("admin:billing_wallet_open"))]})

    def change_view(self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None) -> Any:
        if not (self.has_view_permission(request) and (row := self.get_object(request, unquote(object_id)))):
            raise Http404
        return redirect(_address(row.project, row.holder))

    def open(self, request: HttpRequest) -> HttpResponse:
        """The wallet of any user, even of one who has never been seen."""
        whose = WhoseForm(request.GET if "user" in request.GET else None, initial=request.GET.dict())
        if not whose.is_valid():
            return self.render(request, "billing/choose_wallet.html", str(_("Open a wallet")), form=whose)
        project, user_id, now = whose.cleaned_data["project"], whose.cleaned_data["user"], timezone.now()
        given = request.POST if request.method == "POST" else None
        form = GrantForm(given, initial={"reference": f"admin-{secrets.token_hex(6)}"})
        if form.is_valid() and _grant(request, form, project.id, user_id, now):
            return redirect(_address(project.id, user_id))
        own = {"project": project.id, "user_id": user_id}
        return self.render(
            request,
            "billing/wallet.html",
            _("Wallet of %(user)s") % {"user": user_id},
            form=form,
            project=project,
            user_id=user_id,
            wallet=wallets.contents(project.id, user_id, now),
            paused=Ticket.objects.filter(project=project.id, status="paused", queue=f"wallet/{user_id}").count(),
            grants=Grant.objects.filter(**own).order_by("-id")[:RECENT],
            entries=_latest(Entry.objects.filter(**own, wallet__isnull=False).exclude(user_id="")),
        )


def _latest(entries: QuerySet[Entry]) -> QuerySet[Entry]:
    """In the order of the index on users."""
    return entries.order_by("-period_at", "-id")[:RECENT]


def _grant(request: HttpRequest, form: GrantForm, project: str, user_id: str, now: datetime) -> bool:
    try:
        made = wallets.grant(project, user_id, form.terms(), request.user.get_username(), now)
    except Refusal as refusal:
        form.add_error(refusal.param if refusal.param in form.fields else None, in_words(refusal))
        return False
    if made.created_at != now:
        messages.info(request, _("This reference has been booked already, and was not booked again."))
    else:
        done = _("Added %(credits)s credits.") if made.credits > 0 else _("Took back %(credits)s credits.")
        messages.success(request, done % {"credits": amount(abs(made.credits))})
    return True
