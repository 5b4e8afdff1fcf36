"""Repricing from the admin: choose a model, preview, then book exactly what the preview showed."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
from django import forms
from django.contrib import messages
from django.core import signing
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from billing.corrections import Terms
from billing.models import Repricing
from billing.templatetags.amounts import amount, usd
from routingplane.core.errors import Invalid, Refusal
from routingplane.core.pages import page, render_page
from routingplane.pipeline import repricing
from rules import snapshot
from rules.admin import rates
from rules.admin.fields import tick
from rules.admin.forms import convert, in_words
from rules.catalog.models import Item
from rules.engine.document import Rates, to_plain

_COLUMNS = ("price", "credits")
_SALT = "repricing"


def _day(label: Any) -> forms.DateField:
    return forms.DateField(label=label, widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"))


class RepriceForm(forms.Form):
    item = forms.CharField(widget=forms.HiddenInput, strip=False)
    first_day, last_day = _day(gettext_lazy("First day (UTC)")), _day(gettext_lazy("Last day (UTC)"))
    correct_price = tick(
        gettext_lazy("Correct the cost"),
        gettext_lazy("Of every call that this model served or failed, at the price below."),
    )
    correct_credits = tick(
        gettext_lazy("Correct the credits"),
        gettext_lazy("Of every call billed as this model. Calls through Auto bill as Auto."),
    )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for column in _COLUMNS:
            self.fields |= rates.fields(column)

    def days(self) -> list[forms.BoundField]:
        return [self["first_day"], self["last_day"]]

    def amounts(self) -> Iterator[tuple[forms.BoundField, list[forms.BoundField]]]:
        for column in _COLUMNS:
            yield self[f"correct_{column}"], [self[name] for name in rates.names(column)]

    def terms(self) -> Terms:
        values = self.cleaned_data
        if not (chosen := [each for each in _COLUMNS if values[f"correct_{each}"]]):
            raise Invalid(_("Tick what to correct: the cost, the credits or both."))
        given = {each: convert(rates.from_fields(each, values) or {}, Rates) for each in chosen}
        return Terms(values["item"], values["first_day"], values["last_day"], **given)


@page("billing.view_entry", "billing.reprice_entry")
def reprice(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        return _book(request)
    context: dict[str, Any] = {"runs": Repricing.objects.all()[:50]}
    if not (item := Item.objects.filter(id=request.GET.get("item", "").replace("\0", "")).first()):
        context["items"] = Item.objects.values("id", "name")
    elif not request.user.has_perm("billing.reprice_entry"):
        raise PermissionDenied
    elif "preview" in request.GET:
        context |= {"item": item, "form": (form := RepriceForm(request.GET)), **_preview(form)}
    else:
        context |= {"item": item, "form": RepriceForm(initial=_present(item))}
    return render_page(request, "billing/reprice.html", _("Repricing"), **context)


def _present(item: Item) -> dict[str, Any]:
    today = timezone.now().date()
    initial: dict[str, Any] = {"item": item.id, "first_day": today.replace(day=1), "last_day": today}
    live = snapshot.live.get().items.get(item.id)
    for column in _COLUMNS:
        tariff = getattr(live, column, None)
        initial |= rates.to_fields(column, to_plain(tariff.rates) if tariff else getattr(item, column))
    # What end users pay is changed only on purpose, unless it is all that the item has.
    return initial | {"correct_credits" if live and live.credits and not live.price else "correct_price": True}


def _preview(form: RepriceForm) -> dict[str, Any]:
    if not form.is_valid():
        return {}
    try:
        seen = repricing.preview(terms := form.terms(), now := timezone.now())
    except Refusal as refusal:
        form.add_error(refusal.param if refusal.param in form.fields else None, in_words(refusal))
        return {}
    given = {each: to_plain(value) for each in _COLUMNS if (value := getattr(terms, each))}
    return {
        "preview": True,
        "terms": terms,
        "doubts": [doubt for column, value in given.items() for doubt in rates.doubts(column, value, None)],
        "sums": [*seen.projects.items(), (_("All projects"), seen.total)] if seen.projects else [],
        "previewed": signing.dumps(msgspec.to_builtins([terms, now]), salt=_SALT),
    }


def _book(request: HttpRequest) -> HttpResponse:
    try:
        previewed = signing.loads(request.POST.get("previewed", ""), salt=_SALT)
        terms, previewed_at = msgspec.convert(previewed, tuple[Terms, datetime])
        author, reason = request.user.get_username(), request.POST.get("reason", "")
        run = repricing.reprice(terms, previewed_at, author, reason, timezone.now())
    except signing.BadSignature:
        messages.error(request, _("Nothing was booked. Preview the repricing first."))
    except Refusal as refusal:
        messages.error(request, _("Nothing was booked. %(message)s") % {"message": refusal.translated(_)})
        return redirect(request.get_full_path())
    else:
        done = run and _("Repricing %(pk)s is booked: %(cost)s in cost and %(credits)s credits.") % {
            "pk": run.pk,
            "cost": usd(run.cost),
            "credits": amount(run.credits),
        }
        messages.success(request, done or _("There was nothing left to correct."))
    return redirect(request.path)
