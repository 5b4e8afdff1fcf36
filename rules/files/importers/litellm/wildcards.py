"""A policy lists its models, so a wildcard becomes the names that the catalogue has for its vendor."""

import re
from collections import defaultdict
from collections.abc import Iterator

import re2

from rules.catalog.capabilities import can_be_routed, names_listed_as
from rules.catalog.presets import preset_at
from rules.catalog.prices import Catalogue
from rules.files.importers.litellm.config import Notes
from rules.files.importers.litellm.deployments import Deployment
from rules.files.importers.litellm.vendors import preset_for

# A wildcard that names no vendor could mean any of hundreds. It is expanded for these.
_MAIN_VENDORS = ("openai", "anthropic", "gemini")
# Entries of the price catalogue that stand for a family of ids, and cannot be called.
_FAMILY = re.compile(r"^ft:|^regional\.|-$")
MAX_WILDCARDS = 200


def expand(deployments: list[Deployment], mentioned: list[str], catalogue: Catalogue, notes: Notes) -> list[Deployment]:
    """`mentioned` are the names in fallbacks and aliases, which a wildcard serves even if no catalogue has them."""
    expanded = [each for each in deployments if "*" not in each.name]
    patterns: dict[str, list[Deployment]] = defaultdict(list)
    for each in deployments:
        if "*" in each.name:
            patterns[each.name].append(each)
    taken = {each.name for each in expanded}
    # LiteLLM gives a name to the longest pattern that matches it.
    for count, pattern in enumerate(sorted(patterns, key=len, reverse=True), 1):
        group, matcher = patterns[pattern], _matcher(pattern)
        with group[0].place.blamed():
            if count > MAX_WILDCARDS:
                raise ValueError(f"There are more wildcards than the limit of {MAX_WILDCARDS}")
        offered = dict.fromkeys([*(name for each in group for name in _names(each, catalogue)), *mentioned])
        matches = {name: found for name in offered if name not in taken and (found := matcher.fullmatch(name))}
        for name, found in matches.items():
            expanded += [_filled(each, name, found.groups()) for each in group]
        taken.update(matches)
        if matches:
            notes.add(f"{pattern} became the {len(matches):,} names that are known for it. Add newer models by hand.")
        else:
            notes.add(f"{pattern} is left out: the catalogue has no models for it. List those that you use.")
    return expanded


def _matcher(pattern: str) -> re.Pattern[str]:
    return re2.compile("(.*)".join(map(re2.escape, pattern.split("*"))))


def _fill(pattern: str, parts: tuple[str, ...]) -> str:
    for part in parts:
        pattern = pattern.replace("*", part, 1)
    return pattern


def _filled(deployment: Deployment, name: str, parts: tuple[str, ...]) -> Deployment:
    stars = deployment.target.count("*")
    target = name if 0 < stars < len(parts) else _fill(deployment.target, parts)
    settings = {key: value for key, value in deployment.settings.items() if key != "id"}
    return deployment._replace(name=name, target=target, settings=settings)


def _names(deployment: Deployment, catalogue: Catalogue) -> Iterator[str]:
    """Names that callers may have sent to this deployment."""
    vendor, slash, _ = deployment.target.partition("/")
    if not slash or "*" not in deployment.target:
        for each in _MAIN_VENDORS:
            models = _models(each, catalogue)
            yield from (f"{each}/{model}" for model in models)
            # Without a vendor, LiteLLM takes a Gemini model for one on Vertex.
            yield from models if each != "gemini" else ()
        return
    # With an address of its own, "openai/" names a protocol, and says nothing of the models behind it.
    address = str(deployment.settings.get("api_base", "")).rstrip("/")
    if vendor == "openai" and address and not preset_at(address):
        return
    matcher = _matcher(deployment.target)
    for model in _models(vendor, catalogue):
        if found := matcher.fullmatch(f"{vendor}/{model}"):
            yield _fill(deployment.name, found.groups())


def _models(vendor: str, catalogue: Catalogue) -> list[str]:
    names: list[str] = []
    for preset in filter(None, (preset_for(vendor, ""), preset_for(vendor, "claude"))):
        names += names_listed_as(preset.listed_as)
        if seller := catalogue.sellers.get(preset.seller):
            names += [each.id for each in seller.models if not each.deprecated and not _FAMILY.search(each.id)]
    # The price catalogue has one seller for the Gemini API and for all that Vertex resells.
    own = (name for name in names if vendor != "gemini" or name.startswith(("gemini", "gemma")))
    return sorted({name for name in own if can_be_routed(name)})
