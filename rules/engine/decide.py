"""The engine's entry points. The same policy, request and facts always give the same decision."""

from itertools import islice

from msgspec.structs import replace

from rules.engine import draws
from rules.engine.conditions import Subject, all_hold, describe
from rules.engine.decision import (
    Choice,
    Decision,
    Dropped,
    Priced,
    Shadowed,
    Trace,
    TriedCondition,
    TriedLevel,
    TriedRule,
)
from rules.engine.document import Agent
from rules.engine.fit import REASONS, Fit, Model
from rules.engine.item_index import WANTED
from rules.engine.money import spell_known
from rules.engine.picks import Pick, Picker
from rules.engine.policy import Policy
from rules.engine.request import Facts, Preferences, Request
from rules.engine.rule_index import CompiledRule
from rules.engine.vocabulary import AUTO, ROUTED_SCENES, TIER_NAMES

MAX_FALLBACKS = WANTED - 1
_NO_AGENT = Agent()
_NO_PREFERENCES = Preferences()


def decide(policy: Policy, request: Request, facts: Facts) -> Decision:
    return _Run(policy, request, facts, None).decide()


def explain(policy: Policy, request: Request, facts: Facts) -> tuple[Decision, Trace]:
    trace = Trace()
    run = _Run(policy, request, facts, trace)
    decision = run.decide()
    fits = []
    for model in policy.models:
        reason = run.fit.misfit(model)
        if not reason and model in run.passed_over and not (decision.selected and decision.selected.item == model.id):
            reason = "reasoning_passed_over"
        if reason:
            trace.dropped.append(Dropped(model.id, reason, f"{model.id} {REASONS[reason]}"))
        else:
            fits.append(model)
    trace.fits = [Priced(m.id, m.tier, spell_known(run.fit.estimate(m))) for m in run.fit.by_price(fits)]
    return decision, trace


def asks_for_auto(policy: Policy, request: Request, facts: Facts) -> bool:
    if request.scene not in ROUTED_SCENES or facts.escalation:
        return False
    if request.model or request.agent:
        return request.model == AUTO
    return scene_default(policy, request, facts)[0] is policy.auto


def scene_default(policy: Policy, request: Request, facts: Facts) -> tuple[Model | None, str]:
    """The first of the scene's defaults that fits, and whose choice it is."""
    scene, fit = request.scene or "chat", Fit(request, facts)
    preferences = facts.preferences or _NO_PREFERENCES
    routed = scene in ROUTED_SCENES
    for name, whose in (
        (preferences.override, "the operator's override"),
        (preferences.default, "the user's preference"),
        (policy.defaults.get(scene), "the policy's default"),
        (policy.defaults.get("chat") if scene == "copilot" else None, "the policy's chat default, used"),
        (AUTO, ""),
    ):
        model = policy.items.get(name or "")
        if model and (routed if model is policy.auto else not fit.misfit(model)):
            return model, whose
    return next((model for model in policy.models if not fit.misfit(model)), None), "the first model that fits"


def reconfirm(policy: Policy, request: Request, facts: Facts, earlier: Decision) -> Decision | None:
    """An earlier decision at this policy's models and prices, or None if its item no longer fits."""
    run = _Run(policy, request, facts, None)
    kept = [
        (model, run.choice(model, None, choice))
        for choice in (earlier.selected, *earlier.fallbacks)
        if choice and (model := policy.items.get(choice.item)) and not run.fit.misfit(model)
    ]
    if not kept or not earlier.selected or kept[0][0].id != earlier.selected.item:
        return None
    model, selected = kept[0]
    return replace(
        earlier,
        selected=selected,
        fallbacks=[choice for each, choice in kept[1:] if each.price or not facts.budgeted],
        estimate=run.fit.estimate(model),
        max_output_tokens=run.fit.output_for(model),
    )


class _Run(Picker):
    def __init__(self, policy: Policy, request: Request, facts: Facts, trace: Trace | None) -> None:
        super().__init__(policy, request, facts)
        self.trace = trace
        self.passed_over: set[Model] = set()
        self.shadows: list[Shadowed] = []
        self.outside: list[str] = []

    def decide(self) -> Decision:
        policy, request = self.policy, self.request
        if before := self.facts.escalation:
            pick = self.stronger_than(before.item, before.tier)
            decision = self._answer(pick, f"no model stronger than {before.item} ({before.tier}) fits this request")
            return replace(decision, requested=before.requested, routed=before.routed)
        if request.model == AUTO:
            if request.scene in ROUTED_SCENES:
                return self._auto()
        elif request.model in TIER_NAMES:
            return self._label(TIER_NAMES[request.model])
        elif request.model:
            return self._direct(request.model)
        if request.agent:
            return self._label(policy.agent_tier(request.agent))
        model, whose = scene_default(policy, request, self.facts)
        if model is policy.auto:
            return self._auto()
        scene = f"the {request.scene} scene"
        pick = Pick(model, "scene_default", f"{model.id} is {whose} for {scene}", []) if model else None
        return self._answer(pick, f"no model fits this request in {scene}")

    def _label(self, tier: str) -> Decision:
        return self._answer(self.by_tier(tier), f"no model fits this request for the {tier} tier")

    def _direct(self, name: str) -> Decision:
        if not (named := self.policy.named(name)):
            return Decision(f'no model is called "{name}"', "unknown_model")
        if fits := self.fit.among(named):
            return self._answer(Pick(fits[0], "direct", f"{name} was asked for by name", fits), "")
        why = f"{name} was asked for, but {REASONS[self.fit.misfit(named[0]) or '']}"
        return Decision(why, "model_does_not_fit", requested=named[0].requested)

    def _auto(self) -> Decision:
        tier = self.policy.known_tier(self.request)
        pick = self._by_rule(tier) or self._by_fallback(tier)
        decision = self._answer(pick, "Auto found no model that fits this request")
        decision.requested, decision.routed, decision.shadows = self.policy.auto.requested, bool(pick), self.shadows
        decision.outside = self.outside
        return decision

    def _by_rule(self, tier: str | None) -> Pick | None:
        subject = Subject(self.request, self.facts, tier)
        book, trace = self.policy.rulebooks[self.request.scene or "chat"], self.trace
        for rule in book.rules if trace else book.candidates(subject):
            matched = all_hold(rule.tests, subject) and rule.rule.enabled
            pick = self.by_target(rule) if matched else None
            elsewhere = rule.has_share and not matched and subject.user and all_hold(rule.other_tests, subject)
            if elsewhere and self.by_target(rule):
                self.outside.append(rule.rule.id)
            if trace:
                trace.rules.append(self._tried(rule, subject, matched, pick))
            if pick and rule.rule.shadow:
                self.shadows.append(Shadowed(rule.rule.id, pick.model.id, self.fit.estimate(pick.model)))
            elif pick:
                match = f'rule "{rule.rule.name}" matched {describe(rule.tests, subject)}'
                pick.why, pick.rule = f"{match}; {pick.why}" if pick.why else match, rule
                return self._level("rule_based", pick)
        return self._level("rule_based", None)

    def _tried(self, rule: CompiledRule, subject: Subject, matched: bool, pick: Pick | None) -> TriedRule:
        if matched and not rule.target.allow_reasoning:
            self._pass_over(rule.models)
        if not matched:
            reason = "condition_failed" if rule.rule.enabled else "disabled"
        elif pick:
            reason = "shadow" if rule.rule.shadow else "matched"
        else:
            reason = "no_prompt" if rule.kind == "learned" and not self.facts.had_prompt else "target_has_no_fit"
        conditions = [TriedCondition(test.name, test.holds(subject)) for test in rule.tests]
        return TriedRule(rule.rule.id, rule.rule.name, reason, conditions)

    def _by_fallback(self, tier: str | None) -> Pick | None:
        policy, request = self.policy, self.request
        if tier and (pick := self._level("tier", self.by_tier(tier))):
            return pick
        if policy.tools.enabled and request.scene == "agent":
            tool = next((key for key in request.toolsets or () if key in policy.tools.target_tools), None)
            name = policy.tools.matched if tool else policy.tools.unmatched
            why = f"no rule applied, and {name} serves agents " + (f"using {tool}" if tool else "with no target tool")
            fits = self._plain_fits("tool_based", [policy.items[name]] if name else [])
            if fits:
                return self._level("tool_based", Pick(fits[0], "tool_based", why, fits))
        if fits := self._plain_fits(strategy := "fallback_random_selection", policy.random):
            model = fits[draws.even(len(fits), strategy, self.facts.seed)]
            why = f"no rule applied, so {model.id} was drawn from the random list"
            return self._level(strategy, Pick(model, strategy, why, fits))
        if fits := self._plain_fits(strategy := "fallback_built_in_priority", policy.priority):
            why = f"no rule applied, and {fits[0].id} is the first fit of the priority list"
            return self._level(strategy, Pick(fits[0], strategy, why, fits))
        strategy = "fallback_first_available"
        if not (first := next(self.fit.each(policy.models), None)):
            return self._level(strategy, None)
        why = f"no rule or fallback list applied, and {first.id} is the first model that fits"
        peers = list(islice(self.fit.each(policy.by_rank[first.rank]), WANTED))
        return self._level(strategy, Pick(first, strategy, why, peers))

    def _plain_fits(self, strategy: str, models: list[Model]) -> list[Model]:
        fits = self.fit.among(models, reasoning=False)
        if self.trace:
            self._pass_over(models)
            if not fits:
                self.trace.levels.append(TriedLevel(strategy, "no_fit" if models else "not_configured"))
        return fits

    def _pass_over(self, models: list[Model]) -> None:
        if not self.fit.needs_reasoning:
            self.passed_over.update(model for model in models if model.reasons)

    def _level(self, strategy: str, pick: Pick | None) -> Pick | None:
        if self.trace:
            self.trace.levels.append(TriedLevel(strategy, "chosen" if pick else "no_fit"))
        return pick

    def _answer(self, pick: Pick | None, otherwise: str) -> Decision:
        if pick is None:
            return Decision(otherwise, "no_model_fits")
        model, rule = pick.model, pick.rule
        return Decision(
            why=pick.why,
            strategy=pick.strategy,
            rule=rule.label if rule else None,
            requested=model.requested,
            selected=self.choice(model, rule),
            fallbacks=[self.choice(each, rule) for each in self._fallbacks(pick)],
            downgraded=pick.downgraded,
            estimate=self.fit.estimate(model),
            max_output_tokens=self.fit.output_for(model),
            escalate=bool(rule and rule.target.escalate),
        )

    def _fallbacks(self, pick: Pick) -> list[Model]:
        model, rule = pick.model, pick.rule
        reasoning = not rule or rule.target.allow_reasoning
        if rule and rule.fallbacks:
            others, limit = self.fit.among(rule.fallbacks, reasoning), len(rule.fallbacks)
        else:
            others, limit = pick.peers, MAX_FALLBACKS
            if len(twins := self.policy.by_name[model.name]) > 1:
                others = list(dict.fromkeys(others + self.fit.among(twins, reasoning)))
        # Under a budget, a fallback with no price would be a way around the cap.
        return [each for each in others if each is not model and (each.price or not self.facts.budgeted)][:limit]

    def choice(self, model: Model, rule: CompiledRule | None, earlier: Choice | None = None) -> Choice:
        if not model.reasons:
            return model.choice
        if earlier and earlier.params:
            return replace(model.choice, params=earlier.params)
        request, agent = self.request, self.policy.document.agents.get(self.request.agent or "", _NO_AGENT)
        target = rule.target if rule else _NO_AGENT
        reasoning = {
            "effort": request.effort or target.effort or agent.effort or "medium",
            "summary": request.summary or target.summary or agent.summary or "auto",
        }
        return replace(model.choice, params={"reasoning": reasoning})
