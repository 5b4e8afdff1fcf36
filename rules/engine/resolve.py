"""Checks that span a whole document, and its canonical form: every model by item id, every list in order."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from difflib import get_close_matches

from routingplane.core.errors import Invalid
from rules.engine.document import Document, Item, Rates, Target
from rules.engine.patterns import check_pattern
from rules.engine.vocabulary import AUTO, SCENES, SYSTEM_PROVIDER, TIER_NAMES, TIERS

Rename = Callable[[str, str], str]


def refuse(message: str, place: str) -> Invalid:
    return Invalid(f"{message} (at {place}).", place)


class Names:
    """Finds the one item that an item id or a model id stands for."""

    def __init__(self, items: Iterable[Item]) -> None:
        self.ids: set[str] = set()
        self.by_model: dict[str, list[str]] = defaultdict(list)
        for item in items:
            self.ids.add(item.id)
            self.by_model[item.model].append(item.id)

    def matches(self, name: str) -> list[str]:
        return [name] if name in self.ids else self.by_model.get(name, [])

    def item_id(self, name: str, place: str, *, auto: bool = False) -> str:
        found = self.matches(name)
        if len(found) > 1:
            raise refuse(f'"{name}" is the model of several items ({", ".join(found[:5])}): name one by id', place)
        if not found:
            close = get_close_matches(name, self.ids, 1)
            hint = ": it is a tier" if name in TIER_NAMES else f': the closest is "{close[0]}"' if close else ""
            raise refuse(f'No item has the id or model "{name}"{hint}', place)
        if found[0] == AUTO and not auto:
            raise refuse("A real model is needed here, not Auto", place)
        return found[0]


def resolve(document: Document, pin_router: Rename = lambda name, place: name) -> Document:
    """Validate `document` and make it canonical, in place. `pin_router` gives a trained router's exact name."""
    for section in ("providers", "items", "rules"):
        _check_unique(section, [part.id for part in getattr(document, section)])
    _check_items(document)
    names = Names(document.items)
    rename_models(document, lambda name, place: names.item_id(name, place, auto=place.startswith("defaults.")))
    for index, rule in enumerate(document.rules):
        if learned := rule.target.learned:
            learned.router = pin_router(learned.router, f"rules[{index}].target.learned.router")
        for condition in rule.condition.walk() if rule.condition else ():
            if condition.prompt_regex and (fault := check_pattern(condition.prompt_regex)):
                raise refuse(f"promptRegex is not valid RE2: {fault}", f"rules[{index}].condition.promptRegex")
    document.providers = sorted((p for p in document.providers if p.id != SYSTEM_PROVIDER), key=lambda p: p.id)
    document.items.sort(key=lambda item: (item.id != AUTO, item.order, item.id))
    document.rules.sort(key=lambda rule: (-rule.priority, rule.id))
    document.tiers = {tier: document.tiers[tier] for tier in TIERS if tier in document.tiers}
    document.defaults = {scene: document.defaults[scene] for scene in SCENES if scene in document.defaults}
    document.agents = dict(sorted(document.agents.items()))
    document.tasks = dict(sorted(document.tasks.items()))
    return document


def rename_models(document: Document, rename: Rename) -> None:
    """Pass every mention of a model, with the place where it stands, through `rename`."""
    for index, rule in enumerate(document.rules):
        rename_in_target(rule.target, f"rules[{index}].target", rename)
    document.tiers = {tier: rename(name, f"tiers.{tier}") for tier, name in document.tiers.items()}
    document.defaults = {scene: rename(name, f"defaults.{scene}") for scene, name in document.defaults.items()}
    for name in ("random", "priority"):
        _rename_field(document.fallbacks, name, "fallbacks", rename)
    for name in ("matched", "unmatched"):
        _rename_field(document.fallbacks.tools, name, "fallbacks.tools", rename)


def rename_in_target(target: Target, place: str, rename: Rename) -> None:
    for name in ("model", "models", "cheapest", "fastest", "fallbacks"):
        _rename_field(target, name, place, rename)
    for index, arm in enumerate(target.weights or ()):
        _rename_field(arm, "model", f"{place}.weights[{index}]", rename)
    for name in ("weak", "strong") if target.learned else ():
        _rename_field(target.learned, name, f"{place}.learned", rename)


def _rename_field(part: object, name: str, place: str, rename: Rename) -> None:
    value = getattr(part, name)
    if isinstance(value, str):
        setattr(part, name, rename(value, f"{place}.{name}") if value else None)
    elif isinstance(value, list):
        renamed = (rename(each, f"{place}.{name}[{index}]") for index, each in enumerate(value))
        setattr(part, name, list(dict.fromkeys(renamed)))


def _check_unique(section: str, ids: list[str]) -> None:
    seen = set()
    for index, each in enumerate(ids):
        if each in seen:
            raise refuse(f'The id "{each}" is used twice', f"{section}[{index}].id")
        seen.add(each)


def _check_items(document: Document) -> None:
    providers = {provider.id for provider in document.providers}
    if not any(item.id == AUTO for item in document.items):
        document.items.append(Item(id=AUTO, provider=SYSTEM_PROVIDER))
    for index, item in enumerate(document.items):
        place = f"items[{index}]"
        if item.id == AUTO:
            if (item.provider, item.model, item.enabled) != (SYSTEM_PROVIDER, AUTO, True):
                raise refuse('Auto keeps the provider "system" and the model "auto", and stays enabled', place)
            item.credits = item.credits or Rates(input=80, output=400)
        elif item.provider == SYSTEM_PROVIDER:
            raise refuse('The provider "system" serves Auto alone', f"{place}.provider")
        elif item.provider not in providers:
            raise refuse(f'No provider has the id "{item.provider}"', f"{place}.provider")
