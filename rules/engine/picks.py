"""The ways of picking one model among those that fit: by tier, and by a rule's target."""

import msgspec

from rules.engine import draws
from rules.engine.difficulty import judge
from rules.engine.fit import Fit, Model
from rules.engine.policy import Policy
from rules.engine.request import Facts, Request
from rules.engine.rule_index import CompiledRule
from rules.engine.vocabulary import RANK


class Pick(msgspec.Struct):
    """`peers` are where fallbacks come from, best first. They may include `model`."""

    model: Model
    strategy: str
    why: str
    peers: list[Model]
    downgraded: bool = False
    rule: CompiledRule | None = None


class Picker:
    def __init__(self, policy: Policy, request: Request, facts: Facts) -> None:
        self.policy, self.request, self.facts = policy, request, facts
        self.fit = Fit(request, facts)

    def by_tier(self, tier: str, reasoning: bool = True) -> Pick | None:
        policy, fit, preferences = self.policy, self.fit, self.facts.preferences
        own = preferences.tiers.get(tier) if preferences else None
        for name, whose in ((own, "the user's"), (policy.tiers.get(tier), "the policy's")):
            model = policy.items.get(name or "")
            if model and model is not policy.auto and fit.among([model], reasoning):
                peers = policy.shelves[model.rank].cheapest(fit, reasoning)
                return Pick(model, "tier_label", f"{model.id} is {whose} model for the {tier} tier", peers)
        if fits := policy.shelves_from[RANK[tier]].cheapest(fit, reasoning):
            model = fits[0]
            how = "the cheapest fit" if model.price else "the first fit, none having a price,"
            mixed = any(each.rank != model.rank for each in fits)
            peers = policy.shelves[model.rank].cheapest(fit, reasoning) if mixed else fits
            return Pick(model, "cheapest_fit", f"{model.id} is {how} at or above the {tier} tier", peers)
        for rank in reversed(range(RANK[tier])):
            if fits := policy.shelves[rank].cheapest(fit, reasoning):
                why = f"nothing fits at the {tier} tier, so it was downgraded to {fits[0].id} ({fits[0].tier})"
                return Pick(fits[0], "cheapest_fit", why, fits, downgraded=True)
        return None

    def stronger_than(self, item: str, tier: str) -> Pick | None:
        """A fit of the nearest higher tier: the one named for that tier, else the cheapest."""
        for rank in range(RANK[tier] + 1, len(self.policy.by_rank)):
            if fits := self.fit.by_price(self.fit.among(self.policy.by_rank[rank])):
                named = self.by_tier(fits[0].tier)
                model = named.model if named and named.model in fits else fits[0]
                return Pick(model, "escalation", f"escalated from {item} to {model.id} ({model.tier})", fits)
        return None

    def by_target(self, rule: CompiledRule) -> Pick | None:
        """`why` is what the target adds to the rule's match, if anything."""
        target = rule.target
        if rule.kind == "tier":
            return self._tier_target(rule)
        if rule.kind == "cheapest" and target.cheapest is True:
            fits = self.policy.shelves_from[0].cheapest(self.fit, target.allow_reasoning)
        else:
            fits = self.fit.among(rule.models, target.allow_reasoning)
        why = ""
        match rule.kind:
            case "models" | "weights" if len(fits) > 1:
                drawn = draws.weighted({m.id: rule.weights[m.id] for m in fits}, rule.rule.id, self._seed(rule))
                return Pick(self.policy.items[drawn], "rule_based", f"its split drew {drawn}", fits)
            case "cheapest":
                fits = self.fit.by_price([model for model in fits if model.price])
                why = "is the cheapest fit"
            case "fastest":
                fits = self._by_latency(fits)
                why = "is the fastest fit"
            case "learned":
                fits, why = self._by_router(rule, fits)
        return Pick(fits[0], "rule_based", why and f"{fits[0].id} {why}", fits) if fits else None

    def _seed(self, rule: CompiledRule) -> str:
        sticky = rule.target.sticky
        holder = self.request.user_id if sticky == "user" else self.request.session_id if sticky else None
        return holder or self.facts.seed

    def _tier_target(self, rule: CompiledRule) -> Pick | None:
        request, facts = self.request, self.facts
        tier, preamble = str(rule.target.tier), ""
        if tier == "auto":
            judgement = judge(
                facts.signals or {},
                task_tier=self.policy.document.tasks.get(request.task or ""),
                input_tokens=request.input_tokens or 0,
                tools=bool(request.toolsets or (request.needs and request.needs.tools)),
                escalation_rate=facts.escalation_rate,
            )
            tier = judgement.tier
            preamble = f"the request was judged {tier} ({', '.join(judgement.reasons) or 'no signals'}), and "
        if pick := self.by_tier(tier, rule.target.allow_reasoning):
            pick.strategy, pick.why = "rule_based", preamble + pick.why
        return pick

    def _by_latency(self, fits: list[Model]) -> list[Model]:
        observed = self.facts.latency_ms or {}
        known = {m: latency for m in fits if (latency := observed.get(m.id, m.item.latency_ms)) is not None}
        return sorted(known, key=known.__getitem__)

    def _by_router(self, rule: CompiledRule, fits: list[Model]) -> tuple[list[Model], str]:
        learned = rule.target.learned
        assert learned
        rank = (self.facts.ranks or {}).get(learned.router)
        if rank is None:
            return [], ""
        hard = rank >= 1 - learned.strong_share and learned.strong_share > 0
        wanted = learned.strong if hard else learned.weak
        fits = sorted(fits, key=lambda model: model.id != wanted)
        verdict = f"a prompt that router {learned.router} ranks harder than {rank:.0%} of its examples"
        if fits and fits[0].id != wanted:
            return fits, f"stands in for {wanted}, which does not fit, on {verdict}"
        return fits, f"is the {'strong' if hard else 'weak'} model, for {verdict}"
