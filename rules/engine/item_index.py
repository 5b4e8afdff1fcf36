"""Finds the few cheapest fits among many models, without pricing them all."""

from bisect import insort
from itertools import islice

from rules.engine.fit import Fit, Model

# A choice and its fallbacks.
WANTED = 4


class PriceIndex:
    """Models by their lowest rates, each with a floor under the price of itself and all that come after it."""

    def __init__(self, models: list[Model]) -> None:
        self.caching = [model for model in models if model.caches]
        self._unpriced = [model for model in models if not model.price]
        priced = sorted((model.price.floor(), n, model) for n, model in enumerate(models) if model.price)
        self._rows: list[tuple[int, int, int, int, Model]] = []
        for (input_rate, output_rate), position, model in reversed(priced):
            usual = model.usual_output
            if self._rows:
                output_rate, usual = min(output_rate, self._rows[-1][1]), min(usual, self._rows[-1][2])
            self._rows.append((input_rate, output_rate, usual, position, model))
        self._rows.reverse()

    def cheapest(self, fit: Fit, reasoning: bool) -> list[Model]:
        """The start of `fit.by_price(fit.among(models, reasoning))`."""
        best: list[tuple[int, int, Model]] = []
        size, asked, reasoning = fit.input, fit.priced_output, reasoning or fit.needs_reasoning
        choices = fit.choices
        for input_rate, output_rate, usual, position, model in self._rows:
            if (
                len(best) == WANTED
                and size * input_rate + (usual if asked is None else asked) * choices * output_rate > best[-1][0]
            ):
                break
            if model.price and (reasoning or not model.reasons) and not fit.misfit(model):
                output = (model.usual_output if asked is None else asked) * choices
                insort(best, (model.price.estimate(size, output), position, model))
                del best[WANTED:]
        found = [model for _, _, model in best]
        if len(found) < WANTED and self._unpriced:
            found += islice(fit.each(self._unpriced, reasoning), WANTED - len(found))
        return found
