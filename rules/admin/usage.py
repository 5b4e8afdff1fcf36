"""Where a model is named, and what taking it away would do."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from django.conf import settings
from django.db.models import Q, TextField
from django.db.models.fields.json import KT
from django.db.models.functions import Cast
from django.utils.module_loading import import_string
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.errors import Invalid
from rules import draft
from rules.admin.base import Link, address
from rules.catalog.models import Item, VirtualModel
from rules.engine.resolve import rename_models
from rules.engine.vocabulary import AUTO, SCENES, SYSTEM_PROVIDER, TIERS
from rules.models import Preference, Rule, SceneDefault, Settings, TierModel
from rules.review.describe import series

_FALLBACKS = {"tools": _("the tool fallback"), "random": _("the random list"), "priority": _("the priority list")}


def uses_of(item_ids: Iterable[str]) -> dict[str, list[Link]]:
    """Empty while the tables are not a valid policy; no change can be saved then, unless it mends them."""
    try:
        document = draft.read()
    except Invalid:
        return {}
    wanted, uses = set(item_ids), defaultdict[str, dict[Link, None]](dict)

    def link(place: str) -> Link:
        section, _, key = place.replace("[", ".").replace("]", "").partition(".")
        key = key.partition(".")[0]
        match section:
            case "rules":
                rule = document.rules[int(key)]
                return Link(gettext('rule "{rule}"').format(rule=rule.name), address(Rule, "change", rule.id))
            case "items":
                item = document.items[int(key)]
                return Link(
                    gettext('virtual model "{item}"').format(item=item.name), address(VirtualModel, "change", item.id)
                )
            case "tiers":
                return Link(gettext("the {name} tier").format(name=key), address(TierModel, "change", key))
            case "defaults":
                return Link(gettext("the default for {name}").format(name=key), address(SceneDefault, "change", key))
        return Link(_FALLBACKS[key], address(Settings, "changelist"))

    def note(name: str, place: str) -> str:
        if name in wanted:
            uses[name][link(place)] = None
        return name

    rename_models(document, note)
    return {name: list(links) for name, links in uses.items()}


def rules_by_virtual_model() -> dict[str, list[str]]:
    """The ids of the rules that serve each."""
    serving = defaultdict(list)
    for rule, serves in Rule.objects.order_by().values_list("id", "serves"):
        for model in serves if serves and isinstance(serves, list) else [AUTO]:
            serving[str(model)].append(rule)
    return serving


def users_who_chose(item_ids: Sequence[str]) -> str:
    """A sentence about the users whose preference or override names one of these. Empty if there are none."""
    named, chosen = Q(), {}
    for column, keys in (("defaults", SCENES), ("override", SCENES), ("tiers", TIERS)):
        for key in keys:
            chosen[f"{column}_{key}"] = Cast(KT(f"{column}__{key}"), TextField())
            named |= Q(**{f"{column}_{key}__in": item_ids})
    users = Preference.objects.alias(**chosen).filter(named).order_by("user_id").values_list("user_id", flat=True)
    if not (count := users.count()):
        return ""
    some = series(users[:3])
    whose = gettext("{count:,} users, among them {some}").format(count=count, some=some) if count > 3 else some
    return gettext("It is the preference or override of {whose}. They will get their next choice.").format(whose=whose)


def cautions_for(item_ids: Sequence[str]) -> list[str]:
    """About all that names these models without keeping them from being deleted."""
    elsewhere = [each for name in settings.MODEL_WARNINGS for each in import_string(name)(item_ids)]
    return [users, *elsewhere] if (users := users_who_chose(item_ids)) else elsewhere


def effects_of_disabling(items: Sequence[Item]) -> list[str]:
    ids = [item.id for item in items]
    uses = uses_of(ids)
    effects = [
        gettext('"{model}" is used by {places}, which will have to do without it.').format(
            model=item, places=series(use.text for use in uses[item.id])
        )
        for item in items
        if item.id in uses
    ]
    others = Item.objects.filter(retired=False, enabled=True).exclude(provider=SYSTEM_PROVIDER).exclude(id__in=ids)
    for category in sorted({item.category for item in items if item.provider_id != SYSTEM_PROVIDER}):
        if not others.filter(category=category).exists():
            effects.append(
                gettext("No {category} model will be left enabled, so every request for one will be rejected.").format(
                    category=category
                )
            )
    return effects + cautions_for(ids)
