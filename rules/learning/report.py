"""What cross-validation found about a router, and how to say it."""

import msgspec

from routingplane.core.language import Phrase


class Estimate(msgspec.Struct, frozen=True):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} (95% interval {self.low:.3f} to {self.high:.3f})"


class Report(msgspec.Struct, frozen=True):
    examples: int
    folds: int
    shuffles: int
    apgr: Estimate | None
    better_than_chance: bool
    # The mean outcome with 0%, 1%, ... 100% of the prompts sent to the strong model.
    curve: list[float]
    # The mean cost of an answer at the same shares, in billionths, where the examples had costs.
    costs: list[float] | None = None

    @property
    def verdict(self) -> str:
        if self.better_than_chance:
            return Phrase("Better than chance: on prompts that it had not seen, this router beat random routing.")
        if self.apgr is None:
            return Phrase(
                "No better than chance: in these examples the strong model is not clearly better than the weak one, "
                "and this router cannot tell where it helps."
            )
        return Phrase(
            "No better than chance: on prompts that it had not seen, this router did not clearly beat random "
            "routing. Bring more examples, or split the traffic by weights."
        )

    def random_quality(self, percent: int) -> float:
        return self.curve[0] + (self.curve[-1] - self.curve[0]) * percent / 100

    def gap_recovered(self, percent: int) -> float | None:
        return (self.curve[percent] - self.curve[0]) / (self.curve[-1] - self.curve[0]) if self.apgr else None

    def share_to_recover(self, part: float) -> int | None:
        """The lowest percentage sent to the strong model that recovers this part of the gap."""
        return next((percent for percent in range(101) if (self.gap_recovered(percent) or 0) >= part), None)
