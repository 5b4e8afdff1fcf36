"""The engine's entry points. The same policy, request and facts always give the same decision."""

from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from rules.engine import draws, warmth
from rules.engine.answering import Answerer
from rules.engine.asking import asks_for_auto, auto_serves, may_ask, scene_default, virtual_asked
from rules.engine.decision import Decision, Dropped, Priced, Trace, TriedLevel, TriedSession
from rules.engine.fit import Model
from rules.engine.item_index import WANTED
from rules.engine.money import spell_known
from rules.engine.picks import Pick
from rules.engine.policy import Policy
from rules.engine.reasons import Reason
from rules.engine.request import Escalation, Facts, Request
from rules.engine.virtual import Virtual
from rules.engine.vocabulary import AUTO, TIER_NAMES

__all__ = ["asks_for_auto", "decide", "explain", "halved", "may_ask", "reconfirm", "scene_default", "virtual_asked"]


def decide(policy: Policy, request: Request, facts: Facts) -> Decision:
    return _Run(policy, request, facts, None).decide()


def explain(policy: Policy, request: Request, facts: Facts) -> tuple[Decision, Trace]:
    trace = Trace()
    run = _Run(policy, request, facts, trace)
    decision = run.decide()
    selected = decision.selected and decision.selected.item
    fits = []
    for model in policy.models:
        code = run.fit.misfit(model)
        if not code and model in run.passed_over and model.id != selected:
            code = "reasoning_passed_over"
        if code:
            detail = Reason("item_misfit", {"item": model.id, "misfit": run.fit.reason(model, code)})
            trace.dropped.append(Dropped(model.id, code, str(detail)))
        else:
            fits.append(model)
    trace.fits = [Priced(m.id, m.tier, spell_known(run.fit.estimate(m))) for m in run.fit.by_price(fits)]
    if (session := facts.session) and selected:
        left = session.item if decision.switch_lost is not None else None
        item = left or (selected if warmth.is_warm(session, policy.items[selected]) else session.item)
        if item:
            amounts = spell_known(decision.stay_saved), spell_known(decision.switch_lost)
            trace.session = TriedSession(item, session.cached.get(item, 0), item == selected, *amounts)
    return decision, trace


def reconfirm(policy: Policy, request: Request, facts: Facts, earlier: Decision) -> Decision | None:
    """An earlier decision at this policy's models and prices, or None if its item no longer fits."""
    if not (earlier.selected and earlier.requested):
        return None
    run, requested = _Run(policy, request, facts, None), earlier.requested.item
    if earlier.routed:
        if requested not in policy.virtual or run.fit.closed(policy.items[requested]):
            return None
        run.lift_key_limit(requested)
    kept = [
        (model, run.choice(model, None, choice))
        for choice in (earlier.selected, *earlier.fallbacks)
        if (model := policy.items.get(choice.item)) and not model.virtual and not run.fit.misfit(model)
    ]
    if not kept or kept[0][0].id != earlier.selected.item:
        return None
    fallbacks = [choice for each, choice in kept[1:] if run.chargeable(each, requested)]
    return run.repriced(replace(earlier, selected=kept[0][1], fallbacks=fallbacks))


def halved(
    policy: Policy, request: Request, facts: Facts, decision: Decision, least: int
) -> tuple[Facts, Decision] | None:
    """The decision with half the output held, or `least`. None where that is no less, or the caller needs it all."""
    if not decision.selected or (output := decision.max_output_tokens or 0) <= least:
        return None
    half = max(output // 2, least)
    if request.max_output_tokens is None and facts.assumed_output is not None:
        facts = replace(facts, assumed_output=half)
    elif request.max_output_tokens and facts.output_is_ceiling:
        facts = replace(facts, affordable_output=half)
    else:
        return None
    return facts, Answerer(policy, request, facts, None).repriced(decision)


class _Run(Answerer):
    def decide(self) -> Decision:
        decision = self._as_asked()
        if decision.selected or not self.facts.at_capacity:
            return decision
        roomy = decide(self.policy, self.request, replace(self.facts, at_capacity=None))
        if not roomy.selected:
            return decision
        full = [each.item for each in (roomy.selected, *roomy.fallbacks)]
        reason = Reason("all_at_capacity")
        return replace(decision, why=str(reason), reason=reason, code="at_capacity", full=full)

    def lift_key_limit(self, virtual: str) -> None:
        """A virtual model that the key lists may choose items that the key does not."""
        if self.fit.allowed and virtual in self.fit.allowed:
            self.fit.allowed = None

    def _as_asked(self) -> Decision:
        policy, request, facts = self.policy, self.request, self.facts
        if facts.escalation:
            return self._escalate(facts.escalation)
        name = request.model
        if name and facts.allowed_models and not may_ask(policy, facts.allowed_models, name):
            return _refusal("model_not_allowed", Reason("model_not_allowed", {"name": name}))
        if name == AUTO:
            if auto_serves(request, facts):
                return self._virtual(policy.virtual[AUTO])
            if self.fit.embeds:
                return _refusal("model_does_not_fit", Reason("auto_embeddings"))
        elif name in TIER_NAMES:
            return self._label(TIER_NAMES[name])
        elif name:
            return self._virtual(policy.virtual[name]) if name in policy.virtual else self._direct(name)
        if request.agent:
            return self._label(policy.agent_tier(request.agent))
        model, whose = scene_default(policy, request, facts)
        scene = request.scene or "chat"
        if not model:
            return self._no_fit(Reason("none_for_scene", {"scene": scene}), policy.models)
        if model.virtual:
            return self._virtual(policy.virtual[model.id])
        return self.answer(Pick(model, "scene_default", Reason(whose, {"item": model.id, "scene": scene}), []))

    def _escalate(self, before: Escalation) -> Decision:
        allowed, requested = self.fit.allowed, before.requested.item
        if allowed and requested in allowed and requested in self.policy.virtual:
            self.fit.allowed = allowed | {model.id for model in self.policy.reach(requested, self.request.scene)}
        if pick := self.stronger_than(before.item, before.tier):
            return self.answer(pick, before.requested, before.routed)
        decision = _refusal("no_model_fits", Reason("none_stronger", {"item": before.item, "tier": before.tier}))
        return replace(decision, requested=before.requested, routed=before.routed)

    def _label(self, tier: str) -> Decision:
        if pick := self.by_tier(tier, self.facts.session):
            return self.answer(pick)
        return self._no_fit(Reason("none_for_tier", {"tier": tier}), self.policy.models)

    def _direct(self, name: str) -> Decision:
        if not (named := self.policy.named(name)):
            return _refusal("unknown_model", Reason("unknown_model", {"name": name}))
        if fits := self.fit.among(named):
            pick = Pick(fits[0], "direct", Reason("by_name", {"name": name}), fits)
            return self.answer(self.kept_warm(pick, "by_name_chose", name=name))
        obstacle = self.fit.obstacle(named)
        return self._does_not_fit(name, named[0], obstacle if self.fit.gateway else self.fit.obstacle(named[:1]))

    def _does_not_fit(self, name: str, model: Model, misfit: Reason | None) -> Decision:
        assert misfit
        decision = _refusal("model_does_not_fit", Reason("does_not_fit", {"name": name, "misfit": misfit}))
        return replace(decision, requested=model.requested, obstacle=misfit)

    def _virtual(self, virtual: Virtual) -> Decision:
        model = virtual.model
        self.lift_key_limit(model.id)
        if virtual.target and (closed := self.fit.closed(model)):
            return self._does_not_fit(model.id, model, Reason(closed))
        pick = self.by_virtual(virtual, outermost=True) or (None if virtual.target else self._by_chain())
        if pick:
            decision = self.answer(pick, model.requested, routed=True)
        else:
            reason = Reason("none_for_virtual", {"model": model.item.name if virtual.target else "Auto"})
            decision = self._no_fit(reason, self.policy.reach(model.id, rules=False), bool(virtual.target))
            decision.requested = model.requested
        decision.shadows, decision.outside = self.shadows, self.outside
        return decision

    def _no_fit(self, reason: Reason, candidates: Iterable[Model], name_obstacle: bool = False) -> Decision:
        """A caller of the gateway sees no trace, so the sentence says what was in the way. It names no item."""
        obstacle = self.fit.obstacle(candidates)
        if obstacle and (name_obstacle or self.fit.gateway):
            reason = Reason("closest", {"rejection": reason, "misfit": obstacle})
        return replace(_refusal("no_model_fits", reason), obstacle=obstacle)

    def _by_chain(self) -> Pick | None:
        """What Auto does where no rule applies."""
        policy, request = self.policy, self.request
        tier = policy.known_tier(request)
        if tier and (pick := self.level("tier", self.by_tier(tier, self.facts.session))):
            return pick
        if policy.tools.enabled and request.scene == "agent":
            tool = next((key for key in request.toolsets or () if key in policy.tools.target_tools), None)
            name = policy.tools.matched if tool else policy.tools.unmatched
            if fits := self._plain_fits("tool_based", [policy.items[name]] if name else []):
                item = fits[0].id
                reason = Reason("tool_matched", {"item": item, "tool": tool}) if tool else None
                reason = reason or Reason("tool_unmatched", {"item": item})
                return self.level("tool_based", Pick(fits[0], "tool_based", reason, fits))
        if fits := self._plain_fits(strategy := "fallback_random_selection", policy.random):
            return self._listed(strategy, "random_list", fits[draws.even(len(fits), strategy, self.facts.seed)], fits)
        if fits := self._plain_fits(strategy := "fallback_built_in_priority", policy.priority):
            return self._listed(strategy, "priority_list", fits[0], fits)
        strategy = "fallback_first_available"
        if not (first := next(self.fit.each(policy.models), None)):
            return self.level(strategy, None)
        peers = list(islice(self.fit.each(policy.by_rank[first.rank]), WANTED))
        return self._listed(strategy, "first_available", first, peers)

    def _listed(self, strategy: str, code: str, model: Model, fits: list[Model]) -> Pick | None:
        pick = Pick(model, strategy, Reason(code, {"item": model.id}), fits)
        return self.level(strategy, self.kept_warm(pick, "no_rule") if self.facts.session else pick)

    def _plain_fits(self, strategy: str, models: list[Model]) -> list[Model]:
        fits = self.fit.among(models, reasoning=False) if models else []
        if self.trace:
            self.pass_over(models)
            if not fits:
                self.trace.levels.append(TriedLevel(strategy, "no_fit" if models else "not_configured"))
        return fits


def _refusal(code: str, reason: Reason) -> Decision:
    return Decision(str(reason), code, reason=reason)
