"""What is valid in a policy but probably not meant, as far as the policy alone can tell."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import msgspec

from rules.engine.document import Condition
from rules.engine.fit import Model
from rules.engine.policy import Policy
from rules.engine.rule_index import CompiledRule
from rules.engine.vocabulary import category_of
from rules.review.describe import series
from rules.review.overlap import hidden_rules


class Finding(msgspec.Struct, frozen=True):
    """`rule` is the id of the rule concerned, if there is one. `message` reads on its own beside that rule."""

    code: str
    message: str
    rule: str | None = None

    def __str__(self) -> str:
        return f"Rule {self.rule}: {self.message}" if self.rule else self.message


def lint(policy: Policy, now: datetime | None = None) -> list[Finding]:
    """Findings in the order the rules are tried, then those about the rest. Disabled rules are left alone."""
    now = now or datetime.now(UTC)
    enabled = {name: each for name, each in policy.rules.items() if each.rule.enabled}
    never = {name: why for name, each in enabled.items() if (why := _never_matches(each.rule.condition, now))}
    # Targets that choose among all models share one list, which is looked through once.
    from_all = {reasoning: _serves(policy.models, reasoning) for reasoning in (True, False)}

    def serves(rule: CompiledRule) -> bool:
        if rule.rule.shadow or rule.kind == "learned":
            return False
        reasoning = rule.target.allow_reasoning
        return from_all[reasoning] if rule.models is policy.models else _serves(rule.models, reasoning)

    live = [each.rule for name, each in enabled.items() if name not in never]
    hiders = {rule.id: by for rule, by in hidden_rules(live, lambda rule: serves(enabled[rule.id]), now)}
    findings = []
    for name, rule in enabled.items():
        if name in never:
            findings.append(Finding("never_matches", f"It can never match: {never[name]}.", name))
        if name in hiders:
            earlier = series(f'"{each.name}"' for each in hiders[name])
            message = f"Hidden by {earlier}: it is reached only when that target has no model that fits."
            findings.append(Finding("hidden", message, name))
        findings += _target_findings(rule, [] if rule.models is policy.models else rule.models)
    return [*findings, *_setting_findings(policy), *(Finding("environment", text) for text in policy.warnings)]


def _serves(models: list[Model], reasoning: bool) -> bool:
    """Whether an ordinary request from anyone would find a fit among them."""
    return any(m.enabled and m.category == "llm" and not m.only_for and (reasoning or not m.reasons) for m in models)


def _never_matches(condition: Condition | None, now: datetime) -> str | None:
    if condition is None:
        return None
    for name in ("users", "projects", "agents", "tasks", "tiers", "any_of"):
        if getattr(condition, name) == []:
            return f"its list of {'alternatives' if name == 'any_of' else name} is empty"
    if [] in (condition.metadata or {}).values():
        return "a metadata key has no values"
    if condition.max_input_tokens is not None and (condition.min_input_tokens or 0) > condition.max_input_tokens:
        return "its least number of input tokens is above its greatest"
    if condition.percent == 0:
        return "its share of users is 0%"
    if condition.not_ == Condition():
        return "it excludes every request"
    if condition.active_until:
        end = datetime.fromisoformat(condition.active_until)
        if end < now:
            return f"it ended on {end:%Y-%m-%d}"
        if condition.active_from and datetime.fromisoformat(condition.active_from) > end:
            return "it ends before it starts"
    return None


def _target_findings(rule: CompiledRule, named: list[Model]) -> Iterator[Finding]:
    if rule.kind == "weights" and not named:
        yield Finding("no_weight", "Every weight is zero, so it never picks a model.", rule.rule.id)
    for code, fault in _faults([*named, *rule.fallbacks], "llm", rule.target.allow_reasoning):
        hint = " or the rule allows it" if code == "reasoning" else ""
        yield Finding(code, f"{fault}{hint}.", rule.rule.id)


def _setting_findings(policy: Policy) -> Iterator[Finding]:
    tools = [policy.tools.matched, policy.tools.unmatched] if policy.tools.enabled else []
    places = [
        *((f"The {tier} tier", [policy.items[name]], "llm", True) for tier, name in policy.tiers.items()),
        *(
            (f"The {scene} default", [policy.items[name]], category_of(scene), True)
            for scene, name in policy.defaults.items()
            if policy.items[name] is not policy.auto
        ),
        ("The tool fallback", [policy.items[name] for name in tools if name], "llm", False),
        ("The random list", policy.random, "llm", False),
        ("The priority list", policy.priority, "llm", False),
    ]
    for place, models, category, reasoning in places:
        for code, fault in _faults(models, category, reasoning):
            yield Finding(code, f"{place}: {fault}.")


def _faults(models: Iterable[Model], category: str, reasoning: bool) -> Iterator[tuple[str, str]]:
    for model in dict.fromkeys(models):
        name = model.item.name
        if not model.enabled:
            yield "disabled", f"{name} is disabled"
            continue
        if model.category != category:
            yield "wrong_category", f"{name} is of the category {model.category}, where {category} is needed"
            continue
        if not model.price:
            yield "unpriced", f"{name} has no price: its cost is unknown, and under a budget it is rejected"
        if model.reasons and not reasoning:
            yield "reasoning", f"{name} is a reasoning model, which Auto passes over unless the request needs one"
