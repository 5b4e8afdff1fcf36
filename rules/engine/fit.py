"""Fit: the hard filter that comes before any price or rule."""

from collections.abc import Iterator

from rules.engine.decision import Choice, Requested
from rules.engine.document import Item
from rules.engine.pricing import Tariff, rounded
from rules.engine.request import Facts, Needs, Request
from rules.engine.vocabulary import CAPABILITIES, DEFAULT_OUTPUT_TOKENS, RANK, category_of

_NO_NEEDS = Needs()
_UNLIMITED = 1 << 62

REASONS = {
    "disabled": "is disabled",
    "out_of_service": "is out of service",
    "not_open_to_caller": "is not open to this user or project",
    "not_available": "is not among the caller's available models",
    "wrong_category": "is not of this scene's category",
    "tier_too_low": "is below the tier needed",
    "missing_capability": "lacks a capability that is needed",
    "missing_tag": "lacks a tag that is needed",
    "context_too_small": "has too small a context window",
    "output_too_long": "has too low an output limit",
    "reasoning_passed_over": "is a reasoning model, which Auto passes over unless it is needed or allowed",
}


class Model:
    """An item, laid out for quick tests."""

    def __init__(self, item: Item) -> None:
        self.item = item
        self.id = item.id
        self.name = item.model
        self.enabled = item.enabled
        self.category = item.category
        self.tier: str = item.tier or "default"
        self.rank = RANK[self.tier]
        self.capabilities = frozenset(item.capabilities)
        self.reasons = "reasoning" in self.capabilities
        self.tags = frozenset(item.tags)
        self.only_for = item.only_for and (frozenset(item.only_for.users), frozenset(item.only_for.projects))
        self.window = _UNLIMITED if item.context_window is None else item.context_window
        self.max_output = _UNLIMITED if item.max_output is None else item.max_output
        self.usual_output = min(DEFAULT_OUTPUT_TOKENS, self.max_output)
        self.price = Tariff.of(item.price)
        self.credits = Tariff.of(item.credits)
        self.requested = Requested(item.id, item.model, item.name)
        self.choice = Choice(item.id, item.model, item.provider, self.tier, {})


class Fit:
    """One request's demands on a model, and what each model would cost it."""

    def __init__(self, request: Request, facts: Facts) -> None:
        needs = request.needs or _NO_NEEDS
        self.user, self.project = request.user_id, request.project
        self.out_of_service = facts.out_of_service or ()
        self.available = None if request.available is None else frozenset(request.available)
        self.category = category_of(request.scene or "chat")
        self.min_rank = RANK[needs.tier] if needs.tier else 0
        self.needs_reasoning = needs.reasoning
        self.capabilities = {name for name in CAPABILITIES if getattr(needs, name)} if request.needs else None
        self.tags = needs.tags
        self.input = request.input_tokens or 0
        self.asked_output = request.max_output_tokens
        self.output = request.max_output_tokens or 0
        self.assumed_output = facts.assumed_output

    def misfit(self, model: Model) -> str | None:
        """The reason code of the first demand that the model fails."""
        if not model.enabled:
            return "disabled"
        if model.id in self.out_of_service:
            return "out_of_service"
        if model.only_for and self.user not in model.only_for[0] and self.project not in model.only_for[1]:
            return "not_open_to_caller"
        if self.available is not None and model.id not in self.available and model.name not in self.available:
            return "not_available"
        if model.category != self.category:
            return "wrong_category"
        if model.rank < self.min_rank:
            return "tier_too_low"
        if self.capabilities and not model.capabilities.issuperset(self.capabilities):
            return "missing_capability"
        if self.tags and not model.tags.issuperset(self.tags):
            return "missing_tag"
        if self.input + self.output > model.window:
            return "context_too_small"
        if self.output > model.max_output:
            return "output_too_long"
        return None

    def among(self, models: list[Model], reasoning: bool = True) -> list[Model]:
        """Those that fit. With `reasoning` off, reasoning models are passed over unless the request needs one."""
        return list(self.each(models, reasoning))

    def each(self, models: list[Model], reasoning: bool = True) -> Iterator[Model]:
        reasoning = reasoning or self.needs_reasoning
        return (model for model in models if (reasoning or not model.reasons) and not self.misfit(model))

    def output_for(self, model: Model) -> int:
        if self.asked_output is not None:
            return self.asked_output
        if self.assumed_output is not None:
            return max(1, min(self.assumed_output, model.max_output, model.window - self.input))
        return model.usual_output

    def estimate(self, model: Model) -> int | None:
        return None if model.price is None else rounded(model.price.estimate(self.input, self.output_for(model)))

    def by_price(self, models: list[Model]) -> list[Model]:
        """Cheapest first, ties in the order given. An unknown price is not a low one: it comes last."""
        size, output = self.input, self.asked_output
        priced = [
            (model.price.estimate(size, model.usual_output if output is None else output), position, model)
            for position, model in enumerate(models)
            if model.price
        ]
        priced.sort()
        return [entry[2] for entry in priced] + [model for model in models if not model.price]
