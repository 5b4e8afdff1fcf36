"""Picking one model among those that fit: by tier, by price, and by where the session is warm."""

import msgspec

from rules.engine import warmth
from rules.engine.fit import Fit, Model
from rules.engine.item_index import WANTED, PriceIndex
from rules.engine.policy import Policy
from rules.engine.reasons import Reason
from rules.engine.request import Facts, Request, SessionFacts
from rules.engine.rule_index import CompiledRule
from rules.engine.targets import CompiledTarget
from rules.engine.vocabulary import RANK


class Pick(msgspec.Struct):
    """`peers` are where fallbacks come from, best first. They may include `model`, and either may be virtual."""

    model: Model
    strategy: str
    reason: Reason | None
    peers: list[Model]
    downgraded: bool = False
    rule: CompiledRule | None = None
    target: CompiledTarget | None = None


class Picker:
    policy: Policy
    request: Request
    facts: Facts
    fit: Fit

    def by_tier(self, tier: str, session: SessionFacts | None, reasoning: bool = True) -> Pick | None:
        policy, fit, preferences = self.policy, self.fit, self.facts.preferences
        own = preferences.tiers.get(tier) if preferences else None
        for name, code in ((own, "user_tier"), (policy.tiers.get(tier), "policy_tier")):
            model = policy.items.get(name) if name else None
            if model and not model.virtual and fit.among([model], reasoning):
                peers = policy.prices_at[model.rank].cheapest(fit, reasoning)
                return Pick(model, "tier_label", Reason(code, {"item": model.id, "tier": tier}), peers)
        if fits := self.cheapest(policy.prices_from[RANK[tier]], session, reasoning):
            model = fits[0]
            reason = Reason("cheapest_of_tier" if model.price else "first_of_tier", {"item": model.id, "tier": tier})
            if session and warmth.is_warm(session, model):
                reason = Reason("then", {"first": reason, "second": Reason("warm", {"item": model.id})})
            mixed = any(each.rank != model.rank for each in fits)
            peers = policy.prices_at[model.rank].cheapest(fit, reasoning) if mixed else fits
            return Pick(model, "cheapest_fit", reason, peers)
        for rank in reversed(range(RANK[tier])):
            if fits := self.cheapest(policy.prices_at[rank], session, reasoning):
                reason = Reason("downgraded", {"tier": tier, "item": fits[0].id, "lower": fits[0].tier})
                return Pick(fits[0], "cheapest_fit", reason, fits, downgraded=True)
        return None

    def cheapest(self, index: PriceIndex, session: SessionFacts | None, reasoning: bool) -> list[Model]:
        """The few cheapest fits. Only an item with a cache can overtake those that are cheapest without one."""
        fits = index.cheapest(self.fit, reasoning)
        if not (session and warmth.looks_ahead(session)):
            return fits
        rivals = index.caching if session.further_turns else [m for m in index.caching if m.id in session.cached]
        fits = list(dict.fromkeys(fits + self.fit.among(rivals, reasoning)))
        return warmth.by_expected_cost(session, self.fit, fits)[:WANTED]

    def stronger_than(self, item: str, tier: str) -> Pick | None:
        """A fit of the nearest higher tier: the one named for that tier, else the cheapest."""
        for rank in range(RANK[tier] + 1, len(self.policy.by_rank)):
            if fits := self.fit.by_price(self.fit.among(self.policy.by_rank[rank])):
                named = self.by_tier(fits[0].tier, None)
                model = named.model if named and named.model in fits else fits[0]
                reason = Reason("escalated", {"before": item, "item": model.id, "tier": model.tier})
                return Pick(model, "escalation", reason, fits)
        return None

    def kept_warm(self, pick: Pick, code: str, **args: str) -> Pick:
        """`pick`, moved to the one of its peers where the session is warm. `code` introduces the reason for that."""
        session = self.facts.session
        if session and len(pick.peers) > 1 and (warm := warmth.warmest(session, pick.peers)):
            pick.model, pick.reason = warm, Reason(code, {**args, "choice": Reason("warm", {"item": warm.id})})
        return pick
