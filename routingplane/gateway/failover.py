"""The models that one decision tries, in order, and when the last of them is tried again."""

import random

from msgspec.structs import replace

from routingplane.gateway.providers.failures import Failure
from routingplane.pipeline.routing import Routed
from rules.engine.decide import decide
from rules.engine.decision import Choice
from rules.engine.vocabulary import AUTO

MAX_MOVES = 3
FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 8


def retry_delay(failure: Failure, retries_made: int) -> float | None:
    """None where trying again is of no use, or the provider asks for a longer wait than a caller should sit through."""
    if not failure.passing or (failure.retry_after or 0) > LONGEST_RETRY_SECONDS:
        return None
    backoff = min(FIRST_RETRY_SECONDS * 2**retries_made, LONGEST_RETRY_SECONDS) * random.uniform(0.5, 1)
    return max(backoff, failure.retry_after or 0)


class Failover:
    __slots__ = ("_moves", "_routed", "_tried", "waiting")

    def __init__(self, routed: Routed) -> None:
        decision = routed.record.decision
        assert decision.selected
        self.waiting = [decision.selected, *decision.fallbacks]
        self._routed = routed
        self._tried: set[str] = set()
        self._moves = 0

    def take(self, busy: set[str]) -> Choice:
        """The next model. One that another request is probing goes last."""
        choice = next((each for each in self.waiting if each.item not in busy), self.waiting[0])
        self.waiting.remove(choice)
        self._tried.add(choice.item)
        return choice

    def goes_on_after(self, failure: Failure) -> bool:
        """A vendor's content filter is passed by only to the fallbacks of a virtual model that an operator made."""
        decision = self._routed.record.decision
        if failure.kind == "filtered":
            return bool(decision.routed and decision.requested and decision.requested.item != AUTO)
        return failure.kind != "bad_request"

    def outgrow(self, choice: Choice) -> None:
        """Keep only models with a larger window. If the fallbacks have none, the policy is asked for one."""
        policy, record = self._routed.policy, self._routed.record
        request, window = record.request, policy.items[choice.item].item.context_window or 0
        larger = {
            model.id
            for model in policy.models
            if model.window > window
            and model.id not in self._tried
            and (model.price or not record.facts.budgeted)
            and (request.available is None or model.id in request.available or model.name in request.available)
        }
        self.waiting = [each for each in self.waiting if each.item in larger]
        if not self.waiting and self._moves < MAX_MOVES:
            self._moves += 1
            decision = decide(policy, replace(request, available=sorted(larger)), record.facts)
            self.waiting = [each for each in (decision.selected, *decision.fallbacks) if each and each.item in larger]
