"""The places where a policy document names a model."""

from collections.abc import Callable, Iterator

from routingplane.core.errors import Invalid, InvalidAt
from rules.engine.document import Document, Target

Rename = Callable[[str, str], str]
_LISTS = {
    "models": "models",
    "cheapest": "cheapest",
    "fastest": "fastest",
    "least_busy": "leastBusy",
    "fallbacks": "fallbacks",
}


def refuse(message: str, place: str) -> Invalid:
    return InvalidAt(message, place)


def targets_of(document: Document) -> Iterator[tuple[str, Target, list[str]]]:
    """Every target, with its place and the virtual models that it chooses for."""
    for index, item in enumerate(document.items):
        if item.target:
            yield f"items[{index}].target", item.target, [item.id]
    for index, rule in enumerate(document.rules):
        yield f"rules[{index}].target", rule.target, rule.served


def names_in(target: Target, place: str = "target") -> list[tuple[str, str]]:
    """Every model that a target names, with its place."""
    return [
        (name, where)
        for part, field, within in _fields(target, place)
        for name, where in _entries(getattr(part, field), within)
    ]


def rename_models(document: Document, rename: Rename) -> None:
    """Pass every mention of a model, with the place where it stands, through `rename`."""
    for place, target, _ in targets_of(document):
        rename_in_target(target, place, rename)
    for index, rule in enumerate(document.rules):
        _rename_field(rule, "serves", f"rules[{index}].serves", rename)
    document.tiers = {tier: rename(name, f"tiers.{tier}") for tier, name in document.tiers.items()}
    document.defaults = {scene: rename(name, f"defaults.{scene}") for scene, name in document.defaults.items()}
    for name in ("random", "priority"):
        _rename_field(document.fallbacks, name, f"fallbacks.{name}", rename)
    for name in ("matched", "unmatched"):
        _rename_field(document.fallbacks.tools, name, f"fallbacks.tools.{name}", rename)


def rename_in_target(target: Target, place: str, rename: Rename) -> None:
    for part, field, within in _fields(target, place):
        _rename_field(part, field, within, rename)


def _fields(target: Target, place: str) -> Iterator[tuple[object, str, str]]:
    yield target, "model", f"{place}.model"
    for field, spelt in _LISTS.items():
        if getattr(target, field):
            yield target, field, f"{place}.{spelt}"
    for index, arm in enumerate(target.weights or ()):
        yield arm, "model", f"{place}.weights[{index}].model"
    for field in ("weak", "strong") if target.learned else ():
        yield target.learned, field, f"{place}.learned.{field}"


def _entries(value: object, place: str) -> list[tuple[str, str]]:
    if isinstance(value, list):
        return [(name, f"{place}[{index}]") for index, name in enumerate(value)]
    return [(value, place)] if isinstance(value, str) and value else []


def _rename_field(part: object, field: str, place: str, rename: Rename) -> None:
    value = getattr(part, field)
    renamed = [rename(name, where) for name, where in _entries(value, place)]
    if isinstance(value, str):
        setattr(part, field, renamed[0] if renamed else None)
    elif isinstance(value, list):
        setattr(part, field, list(dict.fromkeys(renamed)))
