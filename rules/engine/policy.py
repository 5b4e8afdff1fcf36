"""A policy compiled for deciding. It is immutable, and safe to share between threads."""

from collections.abc import Mapping

from rules.engine.document import Document
from rules.engine.environment import fill
from rules.engine.fit import Model
from rules.engine.item_index import Shelf
from rules.engine.patterns import Patterns
from rules.engine.request import Request
from rules.engine.rule_index import CompiledRule, Rulebook
from rules.engine.vocabulary import AUTO, ROUTED_SCENES, TIERS


class Policy:
    def __init__(self, document: Document, environment: Mapping[str, str] | None = None, version: int = 0) -> None:
        """`document` has been through `resolve`. Version 0 is a policy that was never published."""
        self.version = version
        self.document = document
        self.environment = dict(environment or {})
        filled, self.warnings = fill(document, self.environment)

        self.items = {item.id: Model(item) for item in document.items}
        self.auto = self.items[AUTO]
        self.models = [model for model in self.items.values() if model is not self.auto]
        self.by_rank = [[model for model in self.models if model.tier == tier] for tier in TIERS]
        self.shelves = [Shelf(models) for models in self.by_rank]
        self.shelves_from = [Shelf([each for each in self.models if each.rank >= rank]) for rank in range(len(TIERS))]
        self.by_name: dict[str, list[Model]] = {}
        for model in self.models:
            self.by_name.setdefault(model.name, []).append(model)
        self.providers = {provider.id: provider for provider in document.providers}

        self.rules = {rule.id: CompiledRule(rule, self.items, self.models) for rule in document.rules}
        self.rulebooks: dict[str, Rulebook] = {
            scene: Rulebook([each for each in self.rules.values() if each.rule.scene in (scene, None)])
            for scene in ROUTED_SCENES
        }
        self.patterns = Patterns(pattern for book in self.rulebooks.values() for pattern in book.patterns)

        self.tiers: dict[str, str] = {str(tier): name for tier, name in document.tiers.items()}
        self.defaults: dict[str, str] = {str(scene): name for scene, name in filled.defaults.items()}
        self.tools = filled.fallbacks.tools
        self.random = [self.items[name] for name in filled.fallbacks.random]
        self.priority = [self.items[name] for name in filled.fallbacks.priority]
        self.trial_count = filled.trial.count or 0

    def named(self, name: str) -> list[Model]:
        """The item with this id, else those with this model id, in list order."""
        return [self.items[name]] if name in self.items else self.by_name.get(name, [])

    def agent_tier(self, name: str) -> str:
        agent = self.document.agents.get(name)
        return agent.tier if agent and agent.tier else "default"

    def known_tier(self, request: Request) -> str | None:
        if request.agent:
            return self.agent_tier(request.agent)
        return self.document.tasks.get(request.task or "") or (request.needs.tier if request.needs else None)
