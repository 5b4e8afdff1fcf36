"""How hard a model is told to think. Protocols say it as an effort or as a budget of tokens."""

from routingplane.gateway.protocols.neutral import Reasoning
from routingplane.gateway.protocols.quirks import Quirks
from routingplane.gateway.protocols.target import Target
from rules.engine.vocabulary import EFFORTS, Effort

BUDGETS: dict[Effort, int] = {
    "minimal": 1024,
    "low": 2048,
    "medium": 8192,
    "high": 16_384,
    "xhigh": 24_576,
    "max": 32_000,
}


def effort_asked(reasoning: Reasoning) -> Effort | None:
    if reasoning.on is False:
        return "none"
    if reasoning.effort or not reasoning.budget:
        return reasoning.effort
    return "low" if reasoning.budget <= 4096 else "medium" if reasoning.budget < BUDGETS["high"] else "high"


def effort_for(reasoning: Reasoning, target: Target) -> Effort | None:
    """The caller's own setting wins. A model that does not reason gets none."""
    return target.effort and (effort_asked(reasoning) or target.effort)


def nearest(effort: Effort, quirks: Quirks) -> Effort:
    """The closest effort that the model takes; of two, the higher."""
    if not quirks.efforts or effort in quirks.efforts:
        return effort
    return min(reversed(quirks.efforts), key=lambda each: abs(EFFORTS.index(each) - EFFORTS.index(effort)))


def openai_effort(reasoning: Reasoning, target: Target) -> Effort | None:
    if not (effort := effort_for(reasoning, target)):
        return None
    # Few servers take the word "none", so it is not made up from a mere switch for a model that is not known.
    if effort == "none" and reasoning.effort != "none" and reasoning.on is False and not target.quirks.efforts:
        return None
    return nearest(effort, target.quirks)


def budget_for(reasoning: Reasoning, effort: Effort, limit: int | None) -> int:
    """Thinking counts toward the output limit, so room is left for the answer."""
    if reasoning.budget and (limit is None or reasoning.budget < limit):
        return reasoning.budget
    budget = reasoning.budget or BUDGETS[effort]
    return budget if limit is None else min(budget, limit // 2)
