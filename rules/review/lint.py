"""What is valid in a policy but probably not meant, as far as the policy alone can tell."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import partial

import msgspec
from django.utils.translation import gettext, ngettext

from rules.engine.document import Condition, Rule
from rules.engine.fit import Model
from rules.engine.policy import Policy
from rules.engine.rule_index import CompiledRule
from rules.engine.vocabulary import AUTO, RANK, ROUTED_SCENES, category_of
from rules.review.describe import series
from rules.review.overlap import hidden_rules


class Finding(msgspec.Struct, frozen=True):
    """`rule` is the id of the rule concerned, if there is one. `message` reads on its own beside that rule.

    `item` is the id of the model concerned, which the message names itself.
    """

    code: str
    message: str
    rule: str | None = None
    item: str | None = None

    def __str__(self) -> str:
        return (
            gettext("Rule {rule}: {message}").format(rule=self.rule, message=self.message)
            if self.rule
            else self.message
        )


def lint(policy: Policy, now: datetime | None = None) -> list[Finding]:
    """Findings in the order the rules are tried, then those about the rest. Disabled rules are left alone."""
    now = now or datetime.now(UTC)
    enabled = {name: each for name, each in policy.rules.items() if each.rule.enabled}
    never = {name: why for name, each in enabled.items() if (why := _never_matches(each.rule.condition, now))}
    hidden = _hidden(policy, enabled.keys() - never.keys(), now)
    findings = []
    for name, rule in enabled.items():
        if name in never:
            findings.append(
                Finding("never_matches", gettext("It can never match: {why}.").format(why=never[name]), name)
            )
        findings += hidden.get(name, ())
        findings += _rule_findings(policy, rule)
    return [
        *findings,
        *_virtual_findings(policy),
        *_setting_findings(policy),
        *(Finding("environment", text) for text in policy.warnings),
    ]


def _hidden(policy: Policy, live: set[str], now: datetime) -> dict[str, list[Finding]]:
    # Targets that choose among all models share one list, which is looked through once.
    from_all = {reasoning: _serves(policy, policy.models, reasoning) for reasoning in (True, False)}

    def serves(auto: bool, rule: Rule) -> bool:
        compiled, reasoning = policy.rules[rule.id], not auto or rule.target.allow_reasoning
        if rule.shadow or compiled.kind == "learned":
            return False
        if compiled.open_ended:
            return from_all[reasoning]
        return _serves(policy, compiled.models if auto else compiled.named, reasoning)

    found = defaultdict(list)
    for name, virtual in policy.virtual.items():
        rules = [each.rule for each in virtual.rules if each.rule.id in live]
        for rule, hiders in hidden_rules(rules, partial(serves, name == AUTO), now):
            first_to_last = sorted(hiders.values(), key=lambda each: (-each.priority, each.id))
            earlier = series(f'"{each.name}"' for each in {each.id: each for each in first_to_last}.values())
            partly = not rule.scene and len(hiders) < len(ROUTED_SCENES)
            if partly and len(hiders) == 1 and first_to_last[0].condition == rule.condition:
                # One scene has its own target, and this rule serves the others.
                continue
            served = virtual.model.item.name if len(rule.served) > 1 else ""
            message = _hidden_by(earlier, list(hiders) if partly else [], served)
            found[rule.id].append(Finding("partly_hidden" if partly else "hidden", message, rule.id))
    return found


def _hidden_by(earlier: str, scenes: list[str], virtual: str) -> str:
    where = []
    if scenes:
        scene_words = ngettext("in the {scenes} scene", "in the {scenes} scenes", len(scenes))
        where.append(scene_words.format(scenes=series(scenes)))
    if virtual:
        where.append(gettext("for {model}").format(model=virtual))
    if where:
        sentence = gettext("Hidden by {rules} {where}: it is reached only when that target has no model that fits.")
    else:
        sentence = gettext("Hidden by {rules}: it is reached only when that target has no model that fits.")
    return sentence.format(rules=earlier, where=" ".join(where))


def _serves(policy: Policy, models: list[Model], reasoning: bool) -> bool:
    """Whether an ordinary request from anyone would find a fit among them."""
    return any(
        _serves(policy, policy.reach(each.id, rules=False), True)
        if each.virtual
        else each.category == "llm" and (reasoning or not each.reasons)
        for each in models
        if each.enabled and not each.only_for
    )


def _never_matches(condition: Condition | None, now: datetime) -> str | None:
    if condition is None:
        return None
    for name in ("users", "projects", "keys", "agents", "tasks", "tiers", "any_of"):
        if getattr(condition, name) == []:
            if name == "any_of":
                return gettext("its list of alternatives is empty")
            return gettext("its list of {condition} is empty").format(condition=name)
    if [] in (condition.metadata or {}).values():
        return gettext("a metadata key has no values")
    if condition.max_input_tokens is not None and (condition.min_input_tokens or 0) > condition.max_input_tokens:
        return gettext("its least number of input tokens is above its greatest")
    if condition.percent == 0:
        return gettext("its share of users is {share}").format(share="0%")
    if condition.not_ == Condition():
        return gettext("it excludes every request")
    if condition.active_until:
        end = datetime.fromisoformat(condition.active_until)
        if end < now:
            return gettext("it ended on {day}").format(day=end.date())
        if condition.active_from and datetime.fromisoformat(condition.active_from) > end:
            return gettext("it ends before it starts")
    return None


def _rule_findings(policy: Policy, rule: CompiledRule) -> Iterator[Finding]:
    name, auto = rule.rule.id, AUTO in rule.rule.served
    if rule.kind == "weights" and not rule.models:
        yield Finding("no_weight", gettext("Every weight is zero, so it never picks a model."), name)
    if not any(policy.items[each].enabled for each in rule.rule.served):
        yield Finding("serves_nothing", gettext("Every virtual model that it serves is disabled."), name)
    for code, fault in _faults(rule.named, "llm" if auto else None, not auto or rule.target.allow_reasoning):
        sentence = gettext("{fault} or the rule allows it.") if code == "reasoning" else gettext("{fault}.")
        yield Finding(code, sentence.format(fault=fault), name)


def _virtual_findings(policy: Policy) -> Iterator[Finding]:
    for name, virtual in policy.virtual.items():
        if not (target := virtual.target) or not virtual.model.enabled:
            continue
        faults = list(_faults(target.named, None, True))
        real = [] if target.open_ended else [each for each in policy.reach(name, rules=False) if each.enabled]
        if not real and not target.open_ended:
            faults.append(("empty_pool", gettext("every model of its target is disabled")))
        if len(categories := sorted({each.category for each in real})) > 1:
            faults.append(
                (
                    "mixed_categories",
                    gettext("it mixes the categories {categories}").format(categories=series(categories)),
                )
            )
        if len(embedders := sorted({each.name for each in real if each.category == "embedding"})) > 1:
            faults.append(
                (
                    "mixed_embeddings",
                    gettext("vectors of {embedders} cannot be compared with each other").format(
                        embedders=series(embedders)
                    ),
                )
            )
        if (shared := policy.by_name.get(name)) and not target.open_ended and not set(shared) & set(real):
            hidden = series(each.item.name for each in shared)
            faults.append(
                (
                    "hides_model_id",
                    gettext("its id is also the model id of {hidden}, which it never chooses").format(hidden=hidden),
                )
            )
        for code, fault in faults:
            yield Finding(code, _at(virtual.model.item.name, fault), item=name)


def _setting_findings(policy: Policy) -> Iterator[Finding]:
    tools = [policy.tools.matched, policy.tools.unmatched] if policy.tools.enabled else []
    places = [
        *(
            (gettext("The {tier} tier").format(tier=tier), [policy.items[name]], "llm", True)
            for tier, name in policy.tiers.items()
        ),
        *(
            (gettext("The {scene} default").format(scene=scene), [policy.items[name]], category_of(scene), True)
            for scene, name in policy.defaults.items()
            if policy.items[name] is not policy.auto
        ),
        (gettext("The tool fallback"), [policy.items[name] for name in tools if name], "llm", False),
        (gettext("The random list"), policy.random, "llm", False),
        (gettext("The priority list"), policy.priority, "llm", False),
    ]
    for place, models, category, reasoning in places:
        for code, fault in _faults(models, category, reasoning):
            yield Finding(code, _at(place, fault))
    for tier, name in policy.tiers.items():
        if (model := policy.items[name]).rank < RANK[tier]:
            item, own = model.item.name, model.tier
            message = gettext(
                "{item} is itself of the {own} tier, so a request that needs {tier} cannot have it"
            ).format(item=item, own=own, tier=tier)
            yield Finding("tier_too_low", _at(gettext("The {tier} tier").format(tier=tier), message), item=name)


def _at(place: str, fault: str) -> str:
    return gettext("{place}: {fault}.").format(place=place, fault=fault)


def _faults(models: Iterable[Model], category: str | None, reasoning: bool) -> Iterator[tuple[str, str]]:
    for model in dict.fromkeys(models):
        name = model.item.name
        if not model.enabled:
            yield "disabled", gettext("{name} is disabled").format(name=name)
            continue
        if model.virtual:
            continue
        if category and (own := model.category) != category:
            yield (
                "wrong_category",
                gettext("{name} is of the category {own}, where {category} is needed").format(
                    name=name, own=own, category=category
                ),
            )
            continue
        if not model.price:
            yield (
                "unpriced",
                gettext("{name} has no price: its cost is unknown, and under a budget it is rejected").format(
                    name=name
                ),
            )
        if model.reasons and not reasoning:
            yield (
                "reasoning",
                gettext("{name} is a reasoning model, which Auto passes over unless the request needs one").format(
                    name=name
                ),
            )
