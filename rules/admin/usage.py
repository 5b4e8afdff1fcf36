"""Where the policy names a model."""

from collections import defaultdict
from collections.abc import Iterable

from routingplane.core.errors import Invalid
from rules import draft
from rules.admin.base import Link, address
from rules.engine.resolve import rename_models
from rules.models import Rule, SceneDefault, Settings, TierModel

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
