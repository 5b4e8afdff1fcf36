"""Adding a model from the price catalogue, and checking prices against it."""

import json
import re
from collections.abc import Iterator
from hashlib import sha256
from importlib.metadata import version
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.text import format_lazy
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.errors import Conflict, Invalid, Unavailable
from rules.admin import rates
from rules.admin.base import SHOWN, address
from rules.admin.forms import convert, fingerprint
from rules.admin.item_form import ItemForm
from rules.admin.pickers import price_in_words
from rules.admin.policy import PolicyAdmin
from rules.catalog.models import Item, Provider
from rules.catalog.presets import Preset, preset_at, preset_selling
from rules.catalog.prices import Catalogue, Difference, Listing, Seller, catalogue, describe, differences
from rules.engine.document import Rates
from rules.engine.vocabulary import SYSTEM_PROVIDER
from rules.review.describe import series


class Comparison(NamedTuple):
    item: Item
    listing: Listing | None
    differences: list[Difference]

    @property
    def seen(self) -> str:
        """Stands for both prices as the page showed them."""
        theirs = json.dumps(self.listing and self.listing.price)
        return sha256(f"{fingerprint(self.item)} {theirs}".encode()).hexdigest()[:20]


def _open(request: HttpRequest) -> Catalogue:
    try:
        return catalogue()
    except Unavailable as error:
        messages.error(request, error.translated(gettext))
        return Catalogue([])


def _sellers(listed: Catalogue) -> dict[Provider, Seller]:
    providers = Provider.objects.filter(retired=False)
    return {each: seller for each in providers if (seller := listed.seller_of(each.id, each.base_url))}


def _listings(listed: Catalogue) -> Iterator[tuple[Item, Listing | None]]:
    sellers = {provider.id: seller for provider, seller in _sellers(listed).items()}
    for item in Item.objects.filter(retired=False).exclude(provider=SYSTEM_PROVIDER):
        seller = sellers.get(item.provider_id)
        yield item, listed.find(seller, item.model or item.id) if seller else None


def search(admin: PolicyAdmin, request: HttpRequest) -> HttpResponse:
    listed, query = _open(request), request.GET.get("q", "")[:200]
    ours = frozenset(seller.id for seller in _sellers(listed).values())
    found = listed.search(query, ours)
    added = {id(listing) for _, listing in _listings(listed)}
    rows = [
        {
            "seller": seller,
            "listing": listing,
            "traits": (traits := describe(listing.id, listing)),
            "price": price_in_words(listing.price, category=traits.category),
            "added": id(listing) in added,
            "url": f"{address(Item, 'add')}?{urlencode({'seller': seller.id, 'listing': listing.id})}",
        }
        for seller, listing in found[:SHOWN]
    ]
    context: dict[str, Any] = {"query": query, "rows": rows, "count": len(found), "release": version("genai-prices")}
    return admin.render(request, "rules/editing/catalogue.html", gettext("Add from the catalogue"), **context)


def prefill(request: HttpRequest, form: ItemForm) -> None:
    listed = _open(request)
    seller = listed.sellers.get(request.GET.get("seller", ""))
    if not seller or not (listing := listed.find(seller, request.GET["listing"])):
        messages.warning(request, gettext("The catalogue has no such model, so nothing was filled in."))
        return
    # Bedrock has no "regional." ids: the catalogue's word stands for "us.", "eu." and the like.
    model = re.sub(r"^regional\.", "us.", listing.id)
    # An item's id wins over another's model id, so taking that name would draw away callers who use it.
    taken = Item.objects.filter(Q(id=model) | Q(model=model)).exists()
    preset = preset_selling(seller.id, model)
    traits = describe(model, listing, preset.listed_as if preset else "")
    form.initial.update(
        rates.to_fields("price", listing.price),
        id=f"{seller.id}-{model}" if taken else model,
        name=listing.name,
        model=model,
        category=traits.category,
        capabilities=traits.capabilities,
        context_window=traits.context_window,
        max_output=traits.max_output,
    )
    if model := traits.like:
        form.ask_for_capabilities(
            gettext("It is too new for the catalogue to have them, so they are those of {model}.").format(model=model)
        )
    elif traits.capabilities is None:
        form.ask_for_capabilities(gettext("The catalogue has neither its capabilities nor its output limit."))
    form.remarks = list(_remarks(listing))
    _choose_provider(form, seller, preset, [each for each, its in _sellers(listed).items() if its is seller])


def _choose_provider(form: ItemForm, seller: Seller, preset: Preset | None, ours: list[Provider]) -> None:
    if ours:
        # One seller may be reached in several ways, as Google is for Gemini and for Claude.
        form.initial["provider"] = min(ours, key=lambda each: preset_at(each.base_url) is not preset).id
    elif preset and not preset.blanks:
        reached = {"base_url": preset.address, "protocol": list(preset.protocols), "api_key_env": preset.key_variable}
        form.offer_new_provider({"id": seller.id, "name": preset.name, **reached})
        form.remarks.append(
            gettext("The provider will be added too. The gateway takes its key from {key_variable}.").format(
                key_variable=preset.key_variable
            )
        )
    else:
        form.offer_new_provider({"id": seller.id, "name": seller.name})
        form.remarks.append(
            gettext("The provider will be added too. To call it through the gateway, complete it afterwards.")
        )


def _remarks(listing: Listing) -> Iterator[str]:
    if not listing.price:
        yield gettext("The catalogue has no full price for this model. It stays unpriced unless you type one.")
    if listing.by_the_hour:
        yield gettext("Its price depends on the time of day. The highest is filled in.")
    if listing.other_charges:
        yield gettext("The provider also charges for {other_charges}, which these rates do not cover.").format(
            other_charges=series(listing.other_charges)
        )
    if listing.deprecated:
        yield gettext("The provider has deprecated this model.")


def _compare(listed: Catalogue) -> Iterator[Comparison]:
    for item, listing in _listings(listed):
        if not listing or not listing.price:
            yield Comparison(item, None, [])
            continue
        try:
            ours = convert(item.price or {}, Rates)
        except Invalid:
            ours = None
        yield Comparison(item, listing, differences(ours, convert(listing.price, Rates)))


def prices(admin: PolicyAdmin, request: HttpRequest) -> HttpResponse:
    listed = _open(request)
    if request.method == "POST":
        _adopt(admin, request, listed)
        return redirect(reverse("admin:catalog_item_prices"))
    compared = list(_compare(listed))
    return admin.render(
        request,
        "rules/editing/prices.html",
        gettext("Prices against the catalogue"),
        differing=[each for each in compared if each.differences],
        unlisted=[each.item for each in compared if not each.listing],
        agreeing=sum(1 for each in compared if each.listing and not each.differences),
        release=version("genai-prices"),
    )


def _adopt(admin: PolicyAdmin, request: HttpRequest, listed: Catalogue) -> None:
    if not (seen := set(request.POST.getlist("seen"))):
        messages.warning(request, gettext("Tick the models whose price should change."))
        return
    with admin.attempting(request) as change:
        chosen = [(each.item, each.listing) for each in _compare(listed) if each.listing and each.seen in seen]
        if len(chosen) < len(seen):
            raise Conflict(gettext("One of these models has changed since you opened the page. Look at it again."))
        for item, listing in chosen:
            Item.objects.filter(id=item.id).update(price=listing.price)
        change.what = format_lazy(
            _("Took the catalogue's price for {subject}"), subject=admin.named([item for item, _listing in chosen])
        )
