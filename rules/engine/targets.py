"""A target, of a rule or of a virtual model, with its names looked up."""

from rules.engine.document import Target
from rules.engine.fit import Model
from rules.engine.reasons import Reason


class CompiledTarget:
    """`models` are its members, real or virtual. `salt` keeps its random draws apart from those of other targets."""

    def __init__(self, target: Target, salt: str, models: dict[str, Model], in_order: list[Model]) -> None:
        self.target, self.salt, self.kind = target, salt, target.kind
        self.fallbacks = [models[name] for name in target.fallbacks or ()]
        self.weights: dict[str, float] = {}
        chosen = getattr(target, self.kind)
        match self.kind:
            case "model":
                self.models = [models[chosen]]
            case "models" | "least_busy":
                self.models = [models[name] for name in chosen]
                self.weights = dict.fromkeys(chosen, 1)
            case "weights":
                for arm in chosen:
                    if arm.weight:
                        self.weights[arm.model] = self.weights.get(arm.model, 0) + arm.weight
                self.models = [models[name] for name in sorted(self.weights, key=lambda name: -self.weights[name])]
            case "learned":
                self.models = [models[chosen.weak], models[chosen.strong]]
            case "cheapest" | "fastest" if chosen is not True:
                self.models = sorted((models[name] for name in chosen), key=lambda m: (m.item.order, m.id))
            case _:
                self.models = in_order
        # A tier, and `cheapest` or `fastest` with no list, choose among all real items.
        self.open_ended = self.models is in_order
        self.named = [*(() if self.open_ended else self.models), *self.fallbacks]
        self.nested = [model for model in self.named if model.virtual]
        self.drew = {name: Reason("split", {"item": name}) for name in self.weights}
