"""A policy compiled for deciding. It is immutable, and safe to share between threads."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from rules.engine.document import Document
from rules.engine.environment import fill
from rules.engine.fit import Model
from rules.engine.item_index import PriceIndex
from rules.engine.patterns import Patterns
from rules.engine.pricing import Tariff
from rules.engine.request import Request
from rules.engine.rollouts import CompiledRollout
from rules.engine.rule_index import CompiledRule
from rules.engine.targets import CompiledTarget
from rules.engine.virtual import Reads, Virtual, reads_of
from rules.engine.vocabulary import AUTO, ROUTED_SCENES, TIERS


class Policy:
    """`items` has every item by its id, `models` the real ones in list order, and `virtual` the rest, Auto first."""

    def __init__(self, document: Document, environment: Mapping[str, str] | None = None, version: int = 0) -> None:
        """`document` has been through `resolve`. Version 0 is a policy that was never published."""
        self.version = version
        self.document = document
        self.environment = dict(environment or {})
        filled, self.warnings = fill(document, self.environment)

        self.providers = {provider.id: provider for provider in document.providers}
        self.items = {item.id: Model(item, self.providers.get(item.provider)) for item in document.items}
        self.auto = self.items[AUTO]
        self.models = [model for model in self.items.values() if not model.virtual]
        self.limited = {model.id: model.item for model in self.models if model.limited}
        self.by_rank = [[model for model in self.models if model.tier == tier] for tier in TIERS]
        self.prices_at = [PriceIndex(models) for models in self.by_rank]
        self.prices_from = [PriceIndex([m for m in self.models if m.rank >= rank]) for rank in range(len(TIERS))]
        self.by_name: dict[str, list[Model]] = {}
        for model in self.models:
            self.by_name.setdefault(model.name, []).append(model)
            model.alias = model.id if model.name in self.items else model.name

        self.rules = {rule.id: CompiledRule(rule, self.items, self.models) for rule in document.rules}
        # By the target that each would replace.
        self.rollouts: dict[CompiledTarget, CompiledRollout] = {}
        self.virtual = self._compile_virtual()
        self._compile_rollouts()
        self.rulebooks = self.virtual[AUTO].rulebooks
        own_targets = [each.target for each in self.virtual.values() if each.target]
        own_targets += [each.target for each in self.rollouts.values()]
        everything = reads_of([*(each for each in self.rules.values() if each.rule.enabled), *own_targets])
        self.patterns, self.routers = Patterns(everything.patterns), everything.routers
        by_load = [each for each in (*self.rules.values(), *own_targets) if each.kind == "least_busy"]
        # The items whose running calls have to be counted.
        self.counted = frozenset(self.limited).union(*(self._real_ids(each.models) for each in by_load))
        self._reads: dict[tuple[str, str | None], Reads] = {}

        self.tiers: dict[str, str] = {str(tier): name for tier, name in document.tiers.items()}
        self.defaults: dict[str, str] = {str(scene): name for scene, name in filled.defaults.items()}
        self.tools = filled.fallbacks.tools
        self.random = [self.items[name] for name in filled.fallbacks.random]
        self.priority = [self.items[name] for name in filled.fallbacks.priority]
        self.trial_count = filled.trial.count or 0

    def _compile_virtual(self) -> dict[str, Virtual]:
        serving = defaultdict(list)
        for compiled in self.rules.values():
            for name in compiled.rule.served:
                serving[name].append(compiled)
        virtual = {AUTO: Virtual(self.auto, serving[AUTO], None, self.rollouts)}
        for name, model in self.items.items():
            if target := model.item.target:
                own = CompiledTarget(target, f"virtual\0{name}", self.items, self.models)
                virtual[name] = Virtual(model, serving[name], own, self.rollouts)
        return virtual

    def _compile_rollouts(self) -> None:
        """A candidate draws as it will once it is promoted, so that the promotion moves none of its users."""
        for each in self.document.rollouts:
            control = self.rules[each.rule] if each.rule else self.virtual[str(each.virtual_model)].target
            assert control
            if isinstance(control, CompiledRule):
                target: CompiledTarget = CompiledRule(
                    replace(control.rule, target=each.target), self.items, self.models
                )
            else:
                target = CompiledTarget(each.target, control.salt, self.items, self.models)
            self.rollouts[control] = CompiledRollout(each, target)

    def _real_ids(self, members: list[Model]) -> set[str]:
        found = {each.id for each in members if not each.virtual}
        for member in (each for each in members if each.virtual):
            for scene in ROUTED_SCENES:
                found.update(each.id for each in self.reach(member.id, scene))
        return found

    def reads_session(self, request: Request) -> bool:
        """False where a request names one real item, so that its session cannot sway the choice."""
        named = self.named(request.model or "")
        return len(named) != 1 or named[0].virtual

    def reads(self, virtual: str, scene: str | None) -> Reads:
        """What a virtual model needs to know in a scene, with all those that it names."""
        if (found := self._reads.get((virtual, scene))) is None:
            found = self._reads[virtual, scene] = reads_of(self._targets(virtual, lambda each: each.targets(scene)))
        return found

    def reach(self, virtual: str, scene: str | None = None, *, rules: bool = True) -> list[Model]:
        """The real items that a virtual model can choose. With `rules` off: by its own target and fallbacks alone."""
        if virtual == AUTO:
            return self.models
        targets = self._targets(virtual, lambda v: v.targets(scene) if rules else [v.target] if v.target else [])
        if any(each.open_ended for each in targets):
            return self.models
        return list(dict.fromkeys(model for each in targets for model in each.named if not model.virtual))

    def _targets(self, virtual: str, targets_of: Callable[[Virtual], list[CompiledTarget]]) -> list[CompiledTarget]:
        found, seen, waiting = [], {virtual}, [virtual]
        while waiting:
            for target in targets_of(self.virtual[waiting.pop()]):
                found.append(target)
                waiting += (fresh := [model.id for model in target.nested if model.id not in seen])
                seen.update(fresh)
        return found

    def named(self, name: str) -> list[Model]:
        """The item with this id, else those with this model id, in list order."""
        return [self.items[name]] if name in self.items else self.by_name.get(name, [])

    def credit_rate(self, requested: str, served: str) -> Tariff | None:
        """What the end user pays. A virtual model with no rate of its own is billed at that of the item that served."""
        billed = self.items.get(requested)
        if billed and billed.virtual and not billed.credits:
            billed = self.items.get(served)
        return billed.credits if billed else None

    def agent_tier(self, name: str) -> str:
        agent = self.document.agents.get(name)
        return agent.tier if agent and agent.tier else "default"

    def known_tier(self, request: Request) -> str | None:
        if request.agent:
            return self.agent_tier(request.agent)
        return self.document.tasks.get(request.task or "") or (request.needs.tier if request.needs else None)
