"""Decides a past request again, from its record alone."""

from collections.abc import Callable
from functools import lru_cache

from msgspec.structs import replace

from routingplane.audit.models import ERASED
from routingplane.audit.record import Record
from routingplane.workbench.replay.gaps import Gaps, Kept
from rules import snapshot
from rules.engine.conditions import Subject
from rules.engine.decide import decide
from rules.engine.decision import Decision
from rules.engine.policy import Policy
from rules.engine.request import Facts
from rules.engine.vocabulary import AUTO

USER_ERASED = "Its user has been erased, and rules, splits and models can all depend on who asked"


def went_through_auto(decision: Decision, facts: Facts) -> bool:
    return decision.requested is not None and decision.requested.item == AUTO and not facts.escalation


class Replayer:
    def __init__(self, policy: Policy, versions: Callable[[int], Policy] = snapshot.at) -> None:
        self.policy = policy
        self._versions = versions
        # Records come in order of time, so few versions are in use at once.
        self._then = lru_cache(64)(self._look_up)

    def facts_of(self, record: Record) -> Facts:
        """The record's facts, with the user in trial or not by this policy's count."""
        facts, number = record.facts, record.trial_number
        if not number or (in_trial := number <= self.policy.trial_count) == facts.in_trial:
            return facts
        # A resumed decision keeps the standing that it had when it was first made.
        if self._versions(record.decided_version or record.policy_version).trial_count == self.policy.trial_count:
            return facts
        return replace(facts, in_trial=in_trial)

    def again(self, record: Record) -> Decision | str:
        """The decision that this policy would have made, or why that cannot be known."""
        request, facts = record.request, self.facts_of(record)
        if request.user_id and request.user_id.startswith(ERASED):
            return USER_ERASED
        decision = decide(self.policy, request, facts)
        if not went_through_auto(decision, facts):
            return decision
        version = record.decided_version or record.policy_version
        afresh = bool(record.resumed_at and not record.decided_version and facts.had_prompt)
        gaps = self._then(version, request.scene, went_through_auto(record.decision, facts), afresh)
        if not gaps.rules:
            return decision
        return gaps.find(Subject(request, facts, self.policy.known_tier(request)), decision) or decision

    def _look_up(self, version: int, scene: str, auto: bool, afresh: bool) -> Gaps:
        kept = Kept.by(self._versions(version), scene) if auto else Kept()
        if afresh and version != self.policy.version:
            # Its prompt was tested by an earlier version, and the record no longer says which.
            kept = kept._replace(patterns=frozenset(), routers=frozenset(), signals=False)
        return Gaps(self.policy, scene, kept)
