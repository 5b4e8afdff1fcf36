"""What a record cannot tell: a decision keeps only the facts that the rules of its day read.

A request has a gap only where a rule that it reaches turns on a missing fact. A new pattern that is limited to one
project leaves every other project's traffic replayable.
"""

from typing import NamedTuple

from django.utils.translation import gettext_noop

from rules.engine.conditions import Subject, compile_condition
from rules.engine.decision import Decision
from rules.engine.document import Condition
from rules.engine.policy import Policy
from rules.engine.reasons import Reason
from rules.engine.targets import CompiledTarget
from rules.engine.virtual import Reads, reads_of
from rules.engine.vocabulary import AUTO

PATTERN = gettext_noop("{subject} has a prompt pattern that was not tested then, and prompts are not kept")
ROUTER = gettext_noop("{subject} uses a router that did not score the prompt then, and prompts are not kept")
SIGNALS = gettext_noop("{subject} judges the tier from signals that were not kept then")
BUDGET = gettext_noop("{subject} reads how full the budget was, which was not kept then")
LATENCY = gettext_noop("{subject} picks the fastest model, and latencies were not kept then")
LOAD = gettext_noop("{subject} picks the least busy model, and running calls were not kept then")
NOT_AUTO = gettext_noop("{subject} needs facts that were not kept, since the request was not Auto then")
NOT_VIRTUAL = gettext_noop(
    "{subject} needs facts that were not kept, since no virtual model chose for the request then"
)


class Kept(NamedTuple):
    """What one version found out about the requests of one scene. The default is what it kept for a real model."""

    virtual: bool = False
    trial: bool = False
    patterns: frozenset[str] = frozenset()
    routers: frozenset[str] = frozenset()
    signals: bool = False
    budget: bool = False
    latency: bool = False
    load: bool = False

    @classmethod
    def by(cls, policy: Policy, virtual: str, scene: str) -> "Kept":
        book = policy.reads(virtual, scene)
        patterns = policy.patterns.sources if book.patterns else frozenset()
        return cls(
            True,
            virtual == AUTO,
            patterns,
            book.routers,
            book.judges,
            book.reads_budget,
            book.reads_latency,
            book.reads_load,
        )


class _Doubt:
    """A condition that may be true, false, or unknown. Unknown is given as the reason why."""

    def __init__(self, condition: Condition | None, rule: str, kept: Kept) -> None:
        condition = condition or Condition()
        self.kept = kept
        self.missing = set()
        if condition.prompt_regex and condition.prompt_regex not in kept.patterns:
            self.missing.add("promptRegex")
        if condition.budget_used_above is not None and not kept.budget:
            self.missing.add("budgetUsedAbove")
        if condition.in_auto_model_trial and not kept.trial:
            self.missing.add("inAutoModelTrial")
        self.tests = [test for test in compile_condition(condition, rule) if test.name not in ("anyOf", "not")]
        self.any_of = None if condition.any_of is None else [_Doubt(each, rule, kept) for each in condition.any_of]
        self.not_ = None if condition.not_ is None else _Doubt(condition.not_, rule, kept)
        children = [*(self.any_of or ()), *filter(None, [self.not_])]
        self.doubtful: bool = bool(self.missing) or any(each.doubtful for each in children)

    def holds(self, subject: Subject) -> bool | str:
        verdicts: list[bool | str] = []
        for test in self.tests:
            if test.name in self.missing and (reason := self._unknown(test.name, subject)):
                verdicts.append(reason)
            elif not test.holds(subject):
                return False
        if self.any_of is not None:
            branches = [each.holds(subject) for each in self.any_of]
            verdicts.append(True in branches or next(filter(None, branches), False))
        if self.not_:
            inner = self.not_.holds(subject)
            verdicts.append(inner if isinstance(inner, str) else not inner)
        return False not in verdicts and next((each for each in verdicts if each is not True), True)

    def _unknown(self, name: str, subject: Subject) -> str | None:
        if name == "promptRegex":
            return PATTERN if subject.facts.had_prompt or not self.kept.virtual else None
        if name == "budgetUsedAbove":
            return BUDGET if subject.facts.budgeted else None
        return NOT_AUTO if subject.user else None


class Gaps:
    """The rules and the target of one virtual model, in one scene, that read what one kind of record lacks."""

    def __init__(self, policy: Policy, virtual: str, scene: str, kept: Kept) -> None:
        # Only Auto has a trial, so no other virtual model can miss it.
        self.policy, self.scene, self.kept = policy, scene, kept._replace(trial=kept.trial or virtual != AUTO)
        self.virtual = policy.virtual[virtual]
        rules = [each for each in self.virtual.rulebook(scene).enabled if not each.rule.shadow]
        self.positions = {each.rule.id: position for position, each in enumerate(rules)}
        doubts = ((each, _Doubt(each.rule.condition, each.rule.id, self.kept), self._lacks(each)) for each in rules)
        self.rules = [(each, doubt, lacks) for each, doubt, lacks in doubts if doubt.doubtful or lacks]
        self.own_target = self._lacks(self.virtual.target) if self.virtual.target else []

    def find(self, subject: Subject, decision: Decision) -> Reason | None:
        """Why `decision`, which was made as if missing facts were absent, cannot be trusted."""
        last = self.positions[decision.rule.id] if decision.rule else len(self.positions)
        for rule, doubt, lacks in self.rules:
            if self.positions[rule.rule.id] > last:
                break
            verdict = doubt.holds(subject)
            if reason := self._unknown(lacks, subject) if verdict is True else verdict:
                return self._worded(reason, gettext_noop('Rule "{name}"'), rule.rule.name)
        if not decision.rule and (reason := self._unknown(self.own_target, subject)):
            return self._worded(reason, gettext_noop("The target of {name}"), self.virtual.model.item.name)
        return None

    def _worded(self, reason: str | bool, subject: str, name: str) -> Reason:
        sentence = str(reason) if self.kept.virtual else NOT_VIRTUAL if self.virtual.target else NOT_AUTO
        return Reason(sentence, {"subject": Reason(subject, {"name": name})})

    def _lacks(self, target: CompiledTarget) -> list[str]:
        """What the target reads and was not kept. Of a virtual model that it names, every rule counts."""
        own = reads_of([target], conditions=False)
        reads = (own, *(self.policy.reads(each.id, self.scene) for each in target.nested))
        return [reason for each in reads for reason in self._not_kept(each)]

    def _not_kept(self, reads: Reads) -> list[str]:
        kept = self.kept
        lacking = {
            PATTERN: reads.patterns - kept.patterns,
            ROUTER: reads.routers - kept.routers,
            SIGNALS: reads.judges and not kept.signals,
            BUDGET: reads.reads_budget and not kept.budget,
            LATENCY: reads.reads_latency and not kept.latency,
            LOAD: reads.reads_load and not kept.load,
        }
        return [reason for reason, lacks in lacking.items() if lacks]

    def _unknown(self, lacks: list[str], subject: Subject) -> str | None:
        prompt = subject.facts.had_prompt or not self.kept.virtual
        # With no prompt there was nothing to test or score. Judging also reads how often the agent escalated.
        matters = {PATTERN: prompt, ROUTER: prompt, SIGNALS: prompt or subject.agent, BUDGET: subject.facts.budgeted}
        return next((reason for reason in lacks if matters.get(reason, True)), None)
