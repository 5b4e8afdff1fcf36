"""Decides a past request again, from its record alone."""

from collections.abc import Callable
from functools import lru_cache

from django.utils.translation import gettext_noop
from msgspec.structs import replace

from routingplane.audit.models import ERASED
from routingplane.audit.record import Record
from routingplane.workbench.replay.gaps import Gaps, Kept
from rules import snapshot
from rules.engine.conditions import Subject
from rules.engine.decide import decide
from rules.engine.decision import Decision
from rules.engine.policy import Policy
from rules.engine.reasons import Reason
from rules.engine.request import Facts, SessionFacts

USER_ERASED = Reason(gettext_noop("Its user has been erased, and rules, splits and models can all depend on who asked"))


def _requested(decision: Decision, facts: Facts) -> str | None:
    """What was asked for. An escalation is billed as that, but meets none of its rules."""
    return decision.requested.item if decision.requested and not facts.escalation else None


class Replayer:
    def __init__(self, policy: Policy, versions: Callable[[int], Policy] = snapshot.at) -> None:
        self.policy = policy
        self._versions = versions
        # Records come in order of time, so few versions are in use at once.
        self._then = lru_cache(1024)(self._look_up)

    def facts_of(self, record: Record) -> Facts:
        """The record's facts, with the user in trial or not by this policy's count."""
        facts, number = record.facts, record.trial_number
        if not number or (in_trial := number <= self.policy.trial_count) == facts.in_trial:
            return facts
        # A resumed decision keeps the standing that it had when it was first made.
        if self._versions(record.decided_version or record.policy_version).trial_count == self.policy.trial_count:
            return facts
        return replace(facts, in_trial=in_trial)

    def again(self, record: Record, session: SessionFacts | None = None) -> Decision | Reason:
        """The decision that this policy would have made, or why that cannot be known. `session` replaces its own."""
        request, facts = record.request, self.facts_of(record)
        if session and session is not facts.session:
            facts = replace(facts, session=session)
        if request.user_id and request.user_id.startswith(ERASED):
            return USER_ERASED
        decision = decide(self.policy, request, facts)
        if (virtual := _requested(decision, facts)) not in self.policy.virtual:
            return decision
        version = record.decided_version or record.policy_version
        afresh = bool(record.resumed_at and not record.decided_version and facts.had_prompt)
        gaps = self._then(version, request.scene, _requested(record.decision, facts), virtual, afresh)
        if not (gaps.rules or gaps.own_target):
            return decision
        return gaps.find(Subject(request, facts, self.policy.known_tier(request)), decision) or decision

    def _look_up(self, version: int, scene: str, was: str | None, virtual: str, afresh: bool) -> Gaps:
        then = self._versions(version)
        kept = Kept.by(then, was, scene) if was and was in then.virtual else Kept()
        if afresh and version != self.policy.version:
            # Its prompt was tested by an earlier version, and the record no longer says which.
            kept = kept._replace(patterns=frozenset(), routers=frozenset(), signals=False)
        return Gaps(self.policy, virtual, scene, kept)
