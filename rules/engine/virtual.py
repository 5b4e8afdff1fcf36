"""A virtual model: a name for a choice, made by the rules that serve it and then by its own target."""

from collections.abc import Iterable, Mapping

import msgspec

from rules.engine.fit import Model
from rules.engine.rollouts import CompiledRollout
from rules.engine.rule_index import CompiledRule, Rulebook
from rules.engine.targets import CompiledTarget
from rules.engine.vocabulary import ROUTED_SCENES

_NO_RULES = Rulebook([])


class Virtual:
    """Auto is the one with no target: its chain of fallbacks stands in that place."""

    def __init__(
        self,
        model: Model,
        rules: list[CompiledRule],
        target: CompiledTarget | None,
        rollouts: Mapping[CompiledTarget, CompiledRollout],
    ) -> None:
        self.model, self.rules, self.target, self._rollouts = model, rules, target, rollouts
        self._any_scene = self._book(None) if rules else _NO_RULES
        scenes = {each.rule.scene for each in rules}
        self.rulebooks: dict[str, Rulebook] = {
            scene: self._book(scene) if scene in scenes else self._any_scene for scene in ROUTED_SCENES
        }

    def _book(self, scene: str | None) -> Rulebook:
        return Rulebook([each for each in self.rules if each.rule.scene in (scene, None)])

    def rulebook(self, scene: str | None) -> Rulebook:
        return self.rulebooks.get(scene or "chat", self._any_scene)

    def targets(self, scene: str | None) -> list[CompiledTarget]:
        """Those of its enabled rules, then its own, then those that rollouts are trying in their place."""
        own = [*self.rulebook(scene).enabled, *([self.target] if self.target else [])]
        return own + [self._rollouts[each].target for each in own if each in self._rollouts]


class Reads(msgspec.Struct, frozen=True):
    """What has to be found out about a request before a virtual model can choose for it."""

    patterns: frozenset[str]
    routers: frozenset[str]
    reads_budget: bool
    judges: bool
    reads_latency: bool
    reads_load: bool


def reads_of(targets: Iterable[CompiledTarget], *, conditions: bool = True) -> Reads:
    targets = list(targets)
    given = [each.rule.condition for each in targets if conditions and isinstance(each, CompiledRule)]
    parts = [part for condition in given if condition for part in condition.walk()]
    kinds = {each.kind for each in targets}
    return Reads(
        patterns=frozenset(each.prompt_regex for each in parts if each.prompt_regex),
        routers=frozenset(e.target.learned.router for e in targets if e.target.learned and e.kind == "learned"),
        reads_budget=any(each.budget_used_above is not None for each in parts),
        judges=any(each.kind == "tier" and each.target.tier == "auto" for each in targets),
        reads_latency="fastest" in kinds,
        reads_load="least_busy" in kinds,
    )
