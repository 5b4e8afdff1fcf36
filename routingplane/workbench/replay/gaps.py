"""What a record cannot tell: a decision keeps only the facts that the rules of its day read.

A request has a gap only where a rule that it reaches turns on a missing fact. A new pattern that is limited to one
project leaves every other project's traffic replayable.
"""

from typing import NamedTuple

from rules.engine.conditions import Subject, compile_condition
from rules.engine.decision import Decision
from rules.engine.document import Condition
from rules.engine.policy import Policy
from rules.engine.rule_index import CompiledRule

PATTERN = "has a prompt pattern that was not tested then, and prompts are not kept"
ROUTER = "uses a router that did not score the prompt then, and prompts are not kept"
SIGNALS = "judges the tier from signals that were not kept then"
BUDGET = "reads how full the budget was, which was not kept then"
LATENCY = "picks the fastest model, and latencies were not kept then"
NOT_AUTO = "needs facts that were not kept, since the request was not Auto then"


class Kept(NamedTuple):
    """What one version found out about the requests of one scene. The default is what it kept outside Auto."""

    auto: bool = False
    patterns: frozenset[str] = frozenset()
    routers: frozenset[str] = frozenset()
    signals: bool = False
    budget: bool = False
    latency: bool = False

    @classmethod
    def by(cls, policy: Policy, scene: str) -> "Kept":
        book = policy.reads("auto", scene)
        patterns = policy.patterns.sources if book.patterns else frozenset()
        return cls(True, patterns, book.routers, book.judges, book.reads_budget, book.reads_latency)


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
        if condition.in_auto_model_trial and not kept.auto:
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
            return PATTERN if subject.facts.had_prompt or not self.kept.auto else None
        if name == "budgetUsedAbove":
            return BUDGET if subject.facts.budgeted else None
        return NOT_AUTO if subject.user else None


class Gaps:
    """The rules of one scene that read something which one kind of record lacks."""

    def __init__(self, policy: Policy, scene: str, kept: Kept) -> None:
        self.policy, self.kept = policy, kept
        rules = [each for each in policy.rulebooks[scene].rules if each.rule.enabled and not each.rule.shadow]
        self.positions = {each.rule.id: position for position, each in enumerate(rules)}
        doubts = ((each, _Doubt(each.rule.condition, each.rule.id, kept)) for each in rules)
        self.rules = [(each, doubt) for each, doubt in doubts if doubt.doubtful or self._target_lacks(each)]

    def find(self, subject: Subject, decision: Decision) -> str | None:
        """Why `decision`, which was made as if missing facts were absent, cannot be trusted."""
        last = self.positions[decision.rule.id] if decision.rule else len(self.positions)
        for rule, doubt in self.rules:
            if self.positions[rule.rule.id] > last:
                break
            verdict = doubt.holds(subject)
            if reason := self._target_unknown(rule, subject) if verdict is True else verdict:
                return f'Rule "{rule.rule.name}" {reason if self.kept.auto else NOT_AUTO}'
        return None

    def _target_lacks(self, rule: CompiledRule) -> str | None:
        target, kept = rule.target, self.kept
        if rule.kind == "learned" and target.learned and target.learned.router not in kept.routers:
            return ROUTER
        if rule.kind == "tier" and target.tier == "auto" and not kept.signals:
            return SIGNALS
        return LATENCY if rule.kind == "fastest" and not kept.latency else None

    def _target_unknown(self, rule: CompiledRule, subject: Subject) -> str | None:
        reason = self._target_lacks(rule)
        if reason == LATENCY or subject.facts.had_prompt or not self.kept.auto:
            return reason
        # With no prompt there was nothing to score. Judging also reads how often the agent escalated.
        return reason if reason == SIGNALS and subject.agent else None
