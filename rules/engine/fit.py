"""Fit: the hard filter that comes before any price or rule."""

from collections.abc import Iterable, Iterator

from rules.engine.decision import Choice, Requested
from rules.engine.document import Item, Provider
from rules.engine.pricing import Tariff, rounded
from rules.engine.reasons import MISFITS, Reason
from rules.engine.request import Facts, GatewayFacts, Needs, Request
from rules.engine.vocabulary import CAPABILITIES, DEFAULT_OUTPUT_TOKENS, EMBEDDINGS, RANK, category_of

_NO_NEEDS = Needs()
_UNLIMITED = 1 << 62
_HOW_CLOSE = {code: position for position, code in enumerate(MISFITS)}
REASONS = MISFITS


class Model:
    """An item, laid out for quick tests."""

    def __init__(self, item: Item, provider: Provider | None = None) -> None:
        self.item = item
        self.id = item.id
        self.name = item.model
        # The model id, unless an item has that as its id: then asking for it does not reach this one.
        self.alias = item.model
        self.virtual = item.virtual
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
        self.limited = bool(item.rpm or item.tpm or item.max_parallel)
        self.price = Tariff.of(item.price, item.category)
        self.credits = Tariff.of(item.credits, item.category)
        self.caches = bool(self.price and self.price.rates.cache_read is not None)
        self.requested = Requested(item.id, item.model, item.name)
        self.choice = Choice(item.id, item.model, item.provider, self.tier, {})

        self.has_address = bool(provider and provider.base_url)
        self.protocols: tuple[str, ...] = item.protocols(provider) if provider else ()
        self.embeds_by = next((each for each in self.protocols if each != "messages"), None)
        self.drop = frozenset(provider.drop if provider else ())
        # Its provider caches only what is marked, and the gateway has been told to mark nothing.
        self.unmarked = bool(provider and provider.cache == "off" and self.protocols[0] in ("messages", "converse"))

    def not_carried(self, gateway: GatewayFacts) -> list[str]:
        """The request's features that would be lost on the way to this item."""
        if gateway.protocol in self.protocols:
            return []
        used = self.embeds_by if gateway.protocol == EMBEDDINGS else self.protocols[0]
        return [
            name for name in gateway.features if name not in self.drop and used not in gateway.carried_by.get(name, ())
        ]


class Fit:
    """One request's demands on a model, and what each model would cost it."""

    def __init__(self, request: Request, facts: Facts) -> None:
        needs = request.needs or _NO_NEEDS
        self.facts = facts
        self.user, self.project = request.user_id, request.project
        self.out_of_service = facts.out_of_service or ()
        self.at_capacity = facts.at_capacity
        self.allowed = facts.allowed_models
        self.available = None if request.available is None else frozenset(request.available)
        self.gateway = gateway = facts.gateway
        self.min_rank = RANK[needs.tier] if needs.tier else 0
        self.needs_reasoning = needs.reasoning
        self.capabilities = {name for name in CAPABILITIES if getattr(needs, name)} if request.needs else None
        self.tags = needs.tags
        self.choices = facts.choices
        self.input = request.input_tokens or 0
        # What was asked for, what prices are compared at (None: each model's usual output), and what must fit.
        self.asked_output = self.priced_output = asked = request.max_output_tokens
        self.output = asked or 0
        if facts.output_is_ceiling and asked:
            self.priced_output, self.output = asked if asked < DEFAULT_OUTPUT_TOKENS else None, 1
        self.size = self.input + self.output
        self.embeds = gateway is not None and gateway.protocol == EMBEDDINGS
        if self.embeds:
            # The window holds for each text of a batch, and only their sum is known.
            self.category = "embedding"
            self.asked_output = self.priced_output = self.output = self.size = 0
        else:
            self.category = category_of(request.scene or "chat")

    def closed(self, model: Model) -> str | None:
        """Why a virtual model cannot be used at all. The other demands are on the item that it chooses."""
        code = self.misfit(model)
        return code if code in ("disabled", "out_of_service", "not_open_to_caller") else None

    def misfit(self, model: Model) -> str | None:
        """The reason code of the first demand that the model fails."""
        if not model.enabled:
            return "disabled"
        if model.id in self.out_of_service:
            return "out_of_service"
        if model.only_for and self.user not in model.only_for[0] and self.project not in model.only_for[1]:
            return "not_open_to_caller"
        if self.allowed and model.id not in self.allowed and model.alias not in self.allowed:
            return "not_allowed"
        if self.available is not None and model.id not in self.available and model.name not in self.available:
            return "not_available"
        if model.category != self.category:
            return "wrong_category"
        if gateway := self.gateway:
            if not model.has_address:
                return "no_base_url"
            if self.embeds and not model.embeds_by:
                return "no_embeddings"
        if model.rank < self.min_rank:
            return "tier_too_low"
        if self.capabilities and not model.capabilities.issuperset(self.capabilities):
            return "missing_capability"
        if self.tags and not model.tags.issuperset(self.tags):
            return "missing_tag"
        if gateway and gateway.features and model.not_carried(gateway):
            return "feature_not_carried"
        if self.size > model.window:
            return "context_too_small"
        if self.output > model.max_output:
            return "output_too_long"
        if self.at_capacity and model.id in self.at_capacity:
            return "at_capacity"
        return None

    def reason(self, model: Model, code: str) -> Reason:
        """A misfit, with what is missing."""
        if code == "missing_capability" and self.capabilities:
            return Reason(code, {"names": ", ".join(sorted(self.capabilities - model.capabilities))})
        if code == "feature_not_carried" and self.gateway:
            return Reason(code, {"names": ", ".join(model.not_carried(self.gateway))})
        if code == "wrong_category" and self.gateway:
            return Reason("not_of_category", {"category": self.category})
        if code == "context_too_small":
            return Reason(code, {"tokens": self.size, "window": model.window})
        return Reason(code)

    def obstacle(self, models: Iterable[Model]) -> Reason | None:
        """The misfit of the model that passed the most tests."""
        failed = [(model, code) for model in models if (code := self.misfit(model))]
        return self.reason(*max(failed, key=lambda each: (_HOW_CLOSE[each[1]], each[0].window))) if failed else None

    def among(self, models: list[Model], reasoning: bool = True) -> list[Model]:
        """Those that fit. With `reasoning` off, reasoning models are passed over unless the request needs one."""
        reasoning = reasoning or self.needs_reasoning
        return [model for model in models if (reasoning or not model.reasons) and not self.misfit(model)]

    def each(self, models: list[Model], reasoning: bool = True) -> Iterator[Model]:
        reasoning = reasoning or self.needs_reasoning
        return (model for model in models if (reasoning or not model.reasons) and not self.misfit(model))

    def output_for(self, model: Model) -> int:
        """The longest answer that money is held for."""
        facts, asked = self.facts, self.asked_output
        if asked is None:
            if facts.assumed_output is None:
                return model.usual_output
            most = facts.assumed_output
        elif asked and facts.output_is_ceiling:
            most = min(asked, facts.affordable_output or asked)
        else:
            return asked
        return max(1, min(most, model.max_output, model.window - self.input))

    def estimate(self, model: Model) -> int | None:
        price = model.price
        return None if price is None else rounded(price.estimate(self.input, self.output_for(model) * self.choices))

    def by_price(self, models: list[Model]) -> list[Model]:
        """Cheapest first, ties in the order given. An unknown price is not a low one: it comes last."""
        size, output, choices = self.input, self.priced_output, self.choices
        priced = [
            (model.price.estimate(size, (model.usual_output if output is None else output) * choices), position, model)
            for position, model in enumerate(models)
            if model.price
        ]
        priced.sort()
        return [entry[2] for entry in priced] + [model for model in models if not model.price]
