"""Checks that span a whole document, and its canonical form: every model by item id, every list in order."""

from collections import defaultdict
from collections.abc import Iterable
from difflib import get_close_matches

from routingplane.core.language import Phrase
from rules.engine.document import LIMITS, Document, Item, Rates
from rules.engine.mentions import Rename, refuse, rename_in_target, rename_models, targets_of
from rules.engine.nesting import innermost_first
from rules.engine.patterns import check_pattern
from rules.engine.rollouts import surviving
from rules.engine.vocabulary import AUTO, SCENES, SYSTEM_PROVIDER, TIER_NAMES, TIERS

__all__ = ["Names", "refuse", "rename_in_target", "rename_models", "resolve"]


class Names:
    """Finds the one item that an item id or a model id stands for."""

    def __init__(self, items: Iterable[Item]) -> None:
        self.ids: set[str] = set()
        self.virtual: set[str] = set()
        self.by_model: dict[str, list[str]] = defaultdict(list)
        for item in items:
            self.ids.add(item.id)
            self.by_model[item.model].append(item.id)
            if item.virtual:
                self.virtual.add(item.id)

    def matches(self, name: str) -> list[str]:
        return [name] if name in self.ids else self.by_model.get(name, [])

    def item_id(self, name: str, place: str, *, auto: bool = False) -> str:
        found = self.matches(name)
        if len(found) > 1:
            raise refuse(
                Phrase(
                    '"{name}" is the model of several items ({found}): name one by id',
                    name=name,
                    found=", ".join(found[:5]),
                ),
                place,
            )
        if not found:
            raise refuse(self._unknown(name), place)
        if found[0] == AUTO and not auto:
            raise refuse(Phrase("A real model is needed here, not Auto"), place)
        return found[0]

    def _unknown(self, name: str) -> str:
        if name in TIER_NAMES:
            return Phrase('No item has the id or model "{name}": it is a tier', name=name)
        if close := get_close_matches(name, self.ids, 1):
            return Phrase('No item has the id or model "{name}": the closest is "{close}"', name=name, close=close[0])
        return Phrase('No item has the id or model "{name}"', name=name)

    def allowed_at(self, name: str, place: str) -> str:
        """The item's id, if that kind of item may be named at this place of a document."""
        serves = ".serves[" in place
        found = self.item_id(name, place, auto=serves or place.startswith("defaults."))
        if serves and found not in self.virtual:
            raise refuse(Phrase('A rule serves virtual models, and "{name}" is a real one', name=name), place)
        if found in self.virtual and place.startswith(("tiers.", "fallbacks.")):
            raise refuse(Phrase('A real model is needed here, and "{name}" is a virtual one', name=name), place)
        return found


def resolve(document: Document, pin_router: Rename = lambda name, place: name) -> Document:
    """Validate `document` and make it canonical, in place. `pin_router` gives a trained router's exact name."""
    for section in ("providers", "items", "rules"):
        _check_unique(section, [part.id for part in getattr(document, section)])
    _check_items(document)
    rename_models(document, Names(document.items).allowed_at)
    for place, target, _ in targets_of(document):
        if target.learned:
            target.learned.router = pin_router(target.learned.router, f"{place}.learned.router")
    document.rollouts = surviving(document.rollouts, document)
    innermost_first(document)
    for index, rule in enumerate(document.rules):
        for condition in rule.condition.walk() if rule.condition else ():
            if condition.prompt_regex and (fault := check_pattern(condition.prompt_regex)):
                raise refuse(
                    Phrase("promptRegex is not valid RE2: {fault}", fault=fault),
                    f"rules[{index}].condition.promptRegex",
                )
    document.providers = sorted((p for p in document.providers if p.id != SYSTEM_PROVIDER), key=lambda p: p.id)
    document.items.sort(key=lambda item: (item.id != AUTO, item.order, item.id))
    document.rules.sort(key=lambda rule: (-rule.priority, rule.id))
    document.tiers = {tier: document.tiers[tier] for tier in TIERS if tier in document.tiers}
    document.defaults = {scene: document.defaults[scene] for scene in SCENES if scene in document.defaults}
    document.agents = dict(sorted(document.agents.items()))
    document.tasks = dict(sorted(document.tasks.items()))
    return document


def _check_unique(section: str, ids: list[str]) -> None:
    seen = set()
    for index, each in enumerate(ids):
        if each in seen:
            raise refuse(Phrase('The id "{id}" is used twice', id=each), f"{section}[{index}].id")
        seen.add(each)


def _check_items(document: Document) -> None:
    providers = {provider.id for provider in document.providers}
    if not any(item.id == AUTO for item in document.items):
        document.items.append(Item(id=AUTO, provider=SYSTEM_PROVIDER))
    for index, item in enumerate(document.items):
        place = f"items[{index}]"
        if item.id == AUTO:
            if (item.provider, item.model, item.enabled) != (SYSTEM_PROVIDER, AUTO, True):
                raise refuse(Phrase('Auto keeps the provider "system" and the model "auto", and stays enabled'), place)
            item.credits = item.credits or Rates(input=80, output=400)
        if item.virtual:
            _check_virtual(item, place)
        elif item.provider not in providers:
            raise refuse(Phrase('No provider has the id "{provider}"', provider=item.provider), f"{place}.provider")
        elif item.target:
            raise refuse(Phrase('Only a virtual model, whose provider is "system", has a target'), f"{place}.target")


def _check_virtual(item: Item, place: str) -> None:
    for name in (*LIMITS, "protocol", "effort"):
        if getattr(item, name):
            raise refuse(
                Phrase("`{name}` belongs on the real items that a virtual model chooses", name=name), f"{place}.{name}"
            )
    if item.id == AUTO:
        if item.target:
            raise refuse(Phrase("Auto has no target: give it a rule, or fill in `fallbacks`"), f"{place}.target")
    elif not item.target:
        raise refuse(
            Phrase('An item of the provider "system" is a virtual model, and needs a target'), f"{place}.target"
        )
    elif item.model != item.id:
        raise refuse(Phrase("A virtual model is asked for by its id, and has no other model id"), f"{place}.model")
    elif item.target.kind == "weights" and not any(arm.weight for arm in item.target.weights or ()):
        raise refuse(Phrase("The pool is empty, since every weight is zero"), f"{place}.target.weights")
