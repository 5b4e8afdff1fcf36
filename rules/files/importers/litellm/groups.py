"""Each model group and alias under its own name: an item where one deployment is all there is, else a virtual model."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from itertools import groupby
from typing import Any, NamedTuple

from rules.engine.document import Document, Item, Rule
from rules.engine.money import plain
from rules.engine.vocabulary import AUTO, SYSTEM_PROVIDER, TIER_NAMES
from rules.files.importers.litellm.config import Notes
from rules.files.importers.litellm.deployments import Deployment
from rules.files.importers.litellm.ids import Ids
from rules.files.importers.litellm.items import Items, category_of
from rules.files.importers.litellm.routing import Routing
from rules.files.policy_file import read_part

Target = dict[str, Any]
_RESERVED = (AUTO, *TIER_NAMES)


class Member(NamedTuple):
    item: Item
    deployment: Deployment


class Groups:
    def __init__(
        self, deployments: list[Deployment], routing: Routing, items: Items, document: Document, notes: Notes
    ) -> None:
        self._routing, self._items, self._document, self._notes = routing, items, document, notes
        self._deployments: dict[str, list[Deployment]] = defaultdict(list)
        for each in deployments:
            if category_of(each):
                self._deployments[each.name].append(each)
            else:
                notes.add("{} is left out: it is not a language, embedding, image, audio or video model.", each.name)
        self._ids = Ids({*_RESERVED, *self._deployments, *routing.aliases})
        self._members: dict[str, list[Member]] = {}
        self._pools: dict[tuple[str, int], str] = {}

    def add_all(self) -> None:
        for name in self._routing.names():
            if name not in self._deployments and name not in self._routing.aliases:
                self._notes.add("Named in fallbacks or aliases, but not among the imported models: {}.", name)
        for name, group in self._deployments.items():
            numbered = enumerate(group, 1)
            self._members[name] = [Member(self._items.make(self._id(each, n), each), each) for n, each in numbered]
            self._document.items += [member.item for member in self._members[name]]
        # An alias wins over a group of the same name.
        aliases = {alias: name for alias, name in self._routing.aliases.items() if name in self._members}
        for name, members in self._members.items():
            if name not in aliases and members[0].item.id != name:
                self._publish(name, self._target(name, name), members)
        for alias, name in aliases.items():
            same = name not in _RESERVED and name not in aliases and not self._routing.has_own_fallbacks(alias)
            self._publish(alias, {"model": name} if same else self._target(alias, name), self._members[name])

    def _id(self, deployment: Deployment, number: int) -> str:
        name = deployment.name
        group, taken = self._deployments[name], name in _RESERVED or name in self._routing.aliases
        if len(group) == 1 and not taken and not self._chain(name, name):
            return name
        # LiteLLM's callers may ask for one deployment by its id.
        return self._ids.new(str(deployment.settings.get("id") or f"{name}-{number}"))

    def _chain(self, asked: str, name: str) -> list[str]:
        """The groups that it falls back to. One of another category could never serve the same request."""
        chain = self._routing.chain(asked if self._routing.has_own_fallbacks(asked) else name)
        category = category_of(self._deployments[name][0])
        found = (each for each in chain if each != name and each in self._deployments)
        return [each for each in found if category_of(self._deployments[each][0]) == category]

    def _target(self, asked: str, name: str) -> Target:
        first, *later = self._levels(name)
        chain = self._chain(asked, name)
        fallbacks = [self._pool(name, number, level) for number, level in enumerate(later, 1)]
        fallbacks += [pool for each in chain for pool in self._fallback(each)]
        return self._spread(name, first) | {"fallbacks": fallbacks}

    def _fallback(self, name: str) -> list[str]:
        """A group without its own fallbacks, which the chain has already, and which may lead back in a circle."""
        if name not in _RESERVED and name not in self._routing.aliases and not self._chain(name, name):
            return [name]
        return [self._pool(name, number, level) for number, level in enumerate(self._levels(name))]

    def _pool(self, name: str, number: int, members: list[Member]) -> str:
        if len(members) == 1:
            return members[0].item.id
        if (name, number) not in self._pools:
            self._pools[name, number] = self._ids.new(f"{name}-pool" + (f"-{number + 1}" if number else ""))
            self._add_virtual(self._pools[name, number], self._spread(name, members), members)
        return self._pools[name, number]

    def _levels(self, name: str) -> Iterator[list[Member]]:
        """The deployments that share the load, then those that serve only when all before them fail."""
        for _, same_order in groupby(sorted(self._members[name], key=_order), key=_order):
            rest = list(same_order)
            while rest:
                chosen = self._chosen(name, rest)
                yield [member for member, taken in zip(rest, chosen, strict=True) if taken]
                rest = [member for member, taken in zip(rest, chosen, strict=True) if not taken]

    def _chosen(self, name: str, members: list[Member]) -> list[bool]:
        match self._routing.strategy(name):
            case "weights":
                return [weight > 0 for weight in _weights(members)]
            case "cheapest" if any(priced := [_is_priced(member) for member in members]):
                return priced
        return [True] * len(members)

    def _spread(self, name: str, members: list[Member]) -> Target:
        ids, kind = [member.item.id for member in members], self._routing.strategy(name)
        if len(ids) == 1:
            return {"model": ids[0]}
        if kind == "fastest":
            # A model that has no latency yet would never be chosen, and so never be timed.
            for member in members:
                member.item.latency_ms = 1
        if kind == "weights" and len(set(weights := _weights(members))) > 1:
            # A weight may be a number of tokens a minute, which can be above the largest weight.
            scale = max(max(weights) / 10**9, Decimal(1))
            return {kind: [{"model": key, "weight": str(each / scale)} for key, each in zip(ids, weights, strict=True)]}
        evenly = kind == "weights" or (kind == "cheapest" and not _is_priced(members[0]))
        return {"models" if evenly else kind: ids}

    def _publish(self, name: str, target: Target, members: list[Member]) -> None:
        if name in TIER_NAMES:
            item = min(members, key=_order).item.id
            self._document.tiers[TIER_NAMES[name]] = item
            self._notes.add(
                f"{name} is the name of a tier, which now gives {item}. A tier does not spread its load, and falls "
                "back to other models of its tier, not to the group's own fallbacks. Rename the group to keep those."
            )
        elif name == AUTO:
            self._document.rules.append(read_part({"id": AUTO, "target": target | {"allowReasoning": True}}, Rule))
        else:
            self._add_virtual(name, target, members)

    def _add_virtual(self, key: str, target: Target, members: list[Member]) -> None:
        with members[0].deployment.place.blamed():
            self._document.items.append(read_part({"id": key, "provider": SYSTEM_PROVIDER, "target": target}, Item))


def _is_priced(member: Member) -> bool:
    return bool(member.item.price and member.item.price.complete)


def _order(member: Member) -> tuple[bool, int]:
    return "order" not in member.deployment.settings, member.item.order


def _weights(members: list[Member]) -> list[Decimal]:
    """LiteLLM's shuffle weighs by the first of these that any deployment has, and gives the others nothing."""
    for measure in ("weight", "rpm", "tpm"):
        weights = []
        for _, deployment in members:
            with deployment.place.blamed():
                weights.append(Decimal(plain(deployment.settings.get(measure, 0), measure)))
        if any(weights):
            return weights
    return [Decimal(1)] * len(members)
