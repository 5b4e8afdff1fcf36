"""Where a model is named, and what taking it away would do."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from django.db.models import Q, TextField
from django.db.models.fields.json import KT
from django.db.models.functions import Cast

from routingplane.core.errors import Invalid
from rules import draft
from rules.admin.base import Link, address
from rules.catalog.models import Item, VirtualModel
from rules.engine.resolve import rename_models
from rules.engine.vocabulary import AUTO, SCENES, SYSTEM_PROVIDER, TIERS
from rules.models import Preference, Rule, SceneDefault, Settings, TierModel
from rules.review.describe import series

_FALLBACKS = {"tools": "the tool fallback", "random": "the random list", "priority": "the priority list"}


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
                return Link(f'rule "{rule.name}"', address(Rule, "change", rule.id))
            case "items":
                item = document.items[int(key)]
                return Link(f'virtual model "{item.name}"', address(VirtualModel, "change", item.id))
            case "tiers":
                return Link(f"the {key} tier", address(TierModel, "change", key))
            case "defaults":
                return Link(f"the default for {key}", address(SceneDefault, "change", key))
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
    whose = f"{count:,} users, among them {series(users[:3])}" if count > 3 else series(users)
    return f"It is the preference or override of {whose}. They will get their next choice."


def effects_of_disabling(items: Sequence[Item]) -> list[str]:
    ids = [item.id for item in items]
    uses = uses_of(ids)
    effects = [
        f'"{item}" is used by {series(use.text for use in uses[item.id])}, which will have to do without it.'
        for item in items
        if item.id in uses
    ]
    others = Item.objects.filter(retired=False, enabled=True).exclude(provider=SYSTEM_PROVIDER).exclude(id__in=ids)
    for category in sorted({item.category for item in items if item.provider_id != SYSTEM_PROVIDER}):
        if not others.filter(category=category).exists():
            effects.append(f"No {category} model will be left enabled, so every request for one will be rejected.")
    return [*effects, users] if (users := users_who_chose(ids)) else effects
