"""What each shadow rule would have done to recent traffic, from what the engine noted at the time."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, lru_cache

from django.db.models import Count, Min

from routingplane.audit.record import Record
from routingplane.workbench import traffic
from routingplane.workbench.costs import Costs
from rules import snapshot
from rules.engine.decision import Shadowed
from rules.engine.document import Rule
from rules.engine.policy import Policy
from rules.review.describe import rule_in_words, serves_in_words

LIMIT = 20_000


@dataclass
class Swap:
    """`chosen` is None where the request was rejected."""

    chosen: str | None
    instead: str
    example: str
    chosen_name: str
    instead_name: str
    count: int = 0
    costs: Costs = field(default_factory=Costs)


@dataclass
class Shadow:
    """`seen` counts the requests of the rule's scene and virtual models since it took its present form."""

    rule: Rule
    words: str
    served: str
    seen: int = 0
    since: datetime | None = None
    by_models: dict[tuple[str | None, str], Swap] = field(default_factory=dict)

    @property
    def swaps(self) -> list[Swap]:
        return sorted(self.by_models.values(), key=lambda swap: -swap.count)

    @property
    def applied(self) -> int:
        return sum(swap.count for swap in self.swaps)

    @property
    def differs(self) -> int:
        return sum(swap.count for swap in self.swaps if swap.chosen != swap.instead)

    @property
    def costs(self) -> Costs:
        costs = Costs()
        for swap in self.swaps:
            costs.include(swap.costs)
        return costs


def report(days: int, limit: int = LIMIT) -> list[Shadow]:
    live = snapshot.live.fresh()
    names = {model.id: model.item.name for model in live.items.values()}
    shadows = {
        rule.id: Shadow(rule, rule_in_words(rule, names), serves_in_words(rule, names))
        for rule in live.document.rules
        if rule.shadow
    }
    if not shadows:
        return []

    @cache
    def unchanged(version: int) -> dict[str, Shadow]:
        """A rule that has been edited since did something else then."""
        then = snapshot.at(version).rules
        return {name: each for name, each in shadows.items() if name in then and _same(then[name].rule, each.rule)}

    served = {name for each in shadows.values() for name in each.rule.served}
    span = traffic.recent(days, limit)
    groups = (
        span.results(requested__in=served, parent="")
        .values_list("policy_version", "scene", "requested")
        .annotate(Count("id"), Min("created_at"))
    )
    for version, scene, requested, count, first in groups.order_by("policy_version"):
        for shadow in unchanged(version).values():
            if shadow.rule.scene in (scene, None) and requested in shadow.rule.served:
                shadow.seen += count
                shadow.since = min(shadow.since or first, first)

    version_at = lru_cache(4)(snapshot.at)
    for batch in span.batches(requested__in=served, record__contains='"shadows":'):
        for record in batch:
            version = record.decided_version or record.policy_version
            for noted in record.decision.shadows:
                if noted.rule in unchanged(version):
                    _count(shadows[noted.rule], record, noted, version_at(version))
    return list(shadows.values())


def _same(then: Rule, now: Rule) -> bool:
    return all(getattr(then, name) == getattr(now, name) for name in Rule.__struct_fields__ if name != "name")


def _count(shadow: Shadow, record: Record, noted: Shadowed, policy: Policy) -> None:
    decision = record.decision
    chosen = decision.selected.item if decision.selected else None
    names = (policy.items[chosen].item.name if chosen else "", policy.items[noted.item].item.name)
    swap = shadow.by_models.setdefault((chosen, noted.item), Swap(chosen, noted.item, record.id, *names))
    swap.count, swap.example = swap.count + 1, record.id
    if chosen:
        swap.costs.add(record, (policy.items[chosen], decision.estimate), (policy.items[noted.item], noted.estimate))
