"""From a pick to a decision: its fallbacks, parameters, estimates, and what the session's cache is worth."""

from msgspec.structs import replace

from rules.engine import warmth
from rules.engine.choosing import Chooser
from rules.engine.decision import Choice, Decision, Requested
from rules.engine.document import Agent, Target
from rules.engine.fit import Model
from rules.engine.item_index import WANTED
from rules.engine.picks import Pick
from rules.engine.pricing import rounded, rounded_up_to_whole
from rules.engine.reasons import joined
from rules.engine.request import SessionFacts
from rules.engine.vocabulary import AUTO

MAX_FALLBACKS = WANTED - 1
# Of one pool's other fits. Every decision stores them, and no call gets through more.
MAX_FROM_POOL = 32
_NO_AGENT = Agent()

# Items in the order in which to try them, each with the target that gives its effort and summary.
Offered = dict[Model, Target | None]


class Answerer(Chooser):
    def answer(self, pick: Pick, requested: Requested | None = None, routed: bool = False) -> Decision:
        facts, fit, rule, compiled = self.facts, self.fit, pick.rule, pick.target
        target, reason, strategy = compiled.target if compiled else None, pick.reason, pick.strategy
        assert reason
        requested = requested or pick.model.requested
        arm = self.arms.get(requested.item)
        if compiled and (compiled.nested or requested.item != AUTO):
            reasoning = requested.item != AUTO or compiled.target.allow_reasoning
            offered = self._offered(pick, {}, set(), None, reasoning)
            model, *others = offered
            selected = self.choice(model, offered[model])
            fallbacks = [self.choice(each, offered[each]) for each in self._usable(others, model, requested)]
            while pick.model.virtual and (inner := self.inner[pick.model]) and inner.reason:
                arm = arm or self.arms.get(pick.model.id)
                reason, pick = joined("then", [reason, inner.reason]), inner
        else:
            model = pick.model
            selected = self.choice(model, target) if model.reasons else model.choice
            others = self._fallbacks(pick, requested)
            fallbacks = [self.choice(each, target) if each.reasons else each.choice for each in others]
        output, price = fit.output_for(model), model.price
        decision = Decision(
            why=f"{reason}",
            strategy=strategy,
            rule=rule.label if rule else None,
            requested=requested,
            routed=routed,
            selected=selected,
            fallbacks=fallbacks,
            downgraded=pick.downgraded,
            estimate=rounded(price.estimate(fit.input, output * fit.choices)) if price else None,
            max_output_tokens=output,
            escalate=bool(target and target.escalate),
            reason=reason,
            rollout=arm,
        )
        if facts.prepaid:
            decision.estimate_credits = self._credits(requested.item, model)
        if facts.session:
            self._value_cache(decision, model, facts.session)
        return decision

    def repriced(self, decision: Decision) -> Decision:
        assert decision.selected
        assert decision.requested
        model = self.policy.items[decision.selected.item]
        return replace(
            decision,
            estimate=self.fit.estimate(model),
            max_output_tokens=self.fit.output_for(model),
            estimate_credits=self._credits(decision.requested.item, model) if self.facts.prepaid else None,
        )

    def chargeable(self, model: Model, requested: str) -> bool:
        """A fallback with no price would be a way around a cap, and one with no credit rate around a wallet."""
        if self.facts.budgeted and not model.price:
            return False
        return not self.facts.prepaid or self.policy.credit_rate(requested, model.id) is not None

    def choice(self, model: Model, target: Target | None, earlier: Choice | None = None) -> Choice:
        if not model.reasons:
            return model.choice
        if earlier and earlier.params:
            return replace(model.choice, params=earlier.params)
        request, agent = self.request, self.policy.document.agents.get(self.request.agent or "", _NO_AGENT)
        given = target or _NO_AGENT
        reasoning = {
            "effort": request.effort or given.effort or agent.effort or model.item.effort or "medium",
            "summary": request.summary or given.summary or agent.summary or "auto",
        }
        return replace(model.choice, params={"reasoning": reasoning})

    def _fallbacks(self, pick: Pick, requested: Requested) -> list[Model]:
        """The target's own, else a few of the pick's peers and of the items that share its model id."""
        model, target = pick.model, pick.target
        reasoning = not target or target.target.allow_reasoning
        if target and target.fallbacks:
            # A session that stays on a fallback can go back to the target's members.
            members = pick.peers[:MAX_FALLBACKS] if model in target.fallbacks and self.facts.session else []
            others = list(dict.fromkeys(members + self.fit.among(target.fallbacks, reasoning)))
            return self._usable(others, model, requested)
        others = pick.peers
        if len(twins := self.policy.by_name[model.name]) > 1:
            others = list(dict.fromkeys(others + self.fit.among(twins, reasoning)))
        return [] if others == [model] else self._usable(others, model, requested)[:MAX_FALLBACKS]

    def _offered(
        self, pick: Pick, offered: Offered, seen: set[Model], outer: Target | None, reasoning: bool
    ) -> Offered:
        """The pick, the target's other fits, then its fallbacks. A virtual one stands for all that it offers."""
        compiled = pick.target
        assert compiled
        target = outer if outer and (outer.effort or outer.summary) else compiled.target
        peers = pick.peers[: MAX_FROM_POOL + 1]
        for member in (pick.model, *peers, *self.spares(compiled, reasoning)):
            if not member.virtual:
                offered.setdefault(member, target)
            elif member not in seen and (inner := self.inner[member]):
                seen.add(member)
                self._offered(inner, offered, seen, target, True)
        return offered

    def _usable(self, others: list[Model], model: Model, requested: Requested) -> list[Model]:
        if self.fit.embeds:
            others = [each for each in others if each.name == model.name]
        if self.facts.prepaid:
            return [each for each in others if each is not model and self.chargeable(each, requested.item)]
        return [each for each in others if each is not model and (each.price or not self.facts.budgeted)]

    def _credits(self, requested: str, model: Model) -> int | None:
        rate = self.policy.credit_rate(requested, model.id)
        round_off = rounded_up_to_whole if self.policy.document.billing.round_credits_up else rounded
        return round_off(rate.estimate(self.fit.input, self.fit.output_for(model) * self.fit.choices)) if rate else None

    def _value_cache(self, decision: Decision, model: Model, session: SessionFacts) -> None:
        fit, left = self.fit, self.policy.items.get(session.item or "")
        kept = warmth.cached_on(session, fit, model)
        if left and left is not model and (decision.routed or left.name == model.name):
            decision.switch_lost = warmth.worth(fit, left, max(0, warmth.cached_on(session, fit, left) - kept))
        elif warmth.is_warm(session, model):
            decision.stay_saved = warmth.worth(fit, model, kept)
