"""How a virtual model chooses: by its rules, then by its own target. A target may name further virtual models."""

from rules.engine import draws, warmth
from rules.engine.conditions import EVERY_REQUEST, Subject, all_hold, describe
from rules.engine.decision import Arm, Shadowed, Trace, TriedCondition, TriedLevel, TriedRule
from rules.engine.difficulty import judge
from rules.engine.fit import Fit, Model
from rules.engine.picks import Pick, Picker
from rules.engine.policy import Policy
from rules.engine.reasons import Reason, joined
from rules.engine.request import Facts, Request, SessionFacts
from rules.engine.rule_index import CompiledRule
from rules.engine.targets import CompiledTarget
from rules.engine.virtual import Virtual


def _applies(rule: CompiledRule, pick: Pick) -> bool:
    """A shadow rule serves only the candidate arm of its rollout."""
    return not rule.rule.shadow or pick.target is not rule


def _adding(pick: Pick, reason: Reason) -> Pick:
    pick.reason = joined("then", [pick.reason, reason]) if pick.reason else reason
    return pick


class Chooser(Picker):
    """Throughout, `auto` says that Auto is choosing. It passes over reasoning models, and targets with no fit."""

    def __init__(self, policy: Policy, request: Request, facts: Facts, trace: Trace | None) -> None:
        self.policy, self.request, self.facts, self.fit = policy, request, facts, Fit(request, facts)
        self.trace = trace
        self.passed_over: set[Model] = set()
        self.shadows: list[Shadowed] = []
        self.outside: list[str] = []
        # The picks of the virtual models that targets have named. Each chooses once, however often it is named.
        self.inner: dict[Model, Pick | None] = {}
        # The first rollout that each virtual model met.
        self.arms: dict[str, Arm] = {}

    def by_virtual(self, virtual: Virtual, *, outermost: bool) -> Pick | None:
        """Only the outermost one is traced, and notes its shadow rules."""
        pick = self.by_rule(virtual, outermost=outermost)
        if pick or not virtual.target:
            return pick
        if pick := self._by_arm(virtual, virtual.target):
            name, choice = virtual.model.item.name, pick.reason
            pick.strategy = "virtual_target"
            pick.reason = (
                Reason("own_target_chose", {"model": name, "choice": choice})
                if choice
                else Reason("own_target", {"model": name, "item": pick.model.id})
            )
        return self.level("virtual_target", pick) if outermost else pick

    def by_rule(self, virtual: Virtual, *, outermost: bool) -> Pick | None:
        subject = Subject(self.request, self.facts, self.policy.known_tier(self.request))
        book, auto = virtual.rulebook(self.request.scene), virtual.target is None
        trace = self.trace if outermost else None
        for rule in book.rules if trace else book.candidates(subject):
            matched = (not rule.tests or all_hold(rule.tests, subject)) and rule.rule.enabled
            if not (matched or trace or rule.has_share):
                continue
            pick = self._by_arm(virtual, rule) if matched else None
            elsewhere = rule.has_share and not matched and subject.user and all_hold(rule.other_tests, subject)
            if elsewhere and outermost and self._by_target(rule, auto):
                self.outside.append(rule.rule.id)
            if trace:
                trace.rules.append(self._tried(rule, subject, matched, pick, auto))
            if pick and _applies(rule, pick):
                match = describe(rule.tests, subject) if rule.tests else EVERY_REQUEST
                pick.strategy, pick.rule = "rule_based", rule
                pick.reason = (
                    Reason("rule_chose", {"rule": rule.rule.name, "match": match, "choice": pick.reason})
                    if pick.reason
                    else Reason("rule_matched", {"rule": rule.rule.name, "match": match})
                )
                return self.level("rule_based", pick) if trace else pick
            if pick and outermost:
                model = self.real(pick.model)
                self.shadows.append(Shadowed(rule.rule.id, model.id, self.fit.estimate(model)))
        return self.level("rule_based", None) if trace else None

    def real(self, member: Model) -> Model:
        """The item that serves for a member that fits."""
        while member.virtual and (pick := self.inner[member]):
            member = pick.model
        return member

    def members(self, models: list[Model], reasoning: bool) -> list[Model]:
        """Those that fit. A virtual one does if it finds a fit."""
        fit = self.fit
        return [each for each in models if (self._inner_pick(each) if each.virtual else fit.among([each], reasoning))]

    def level(self, strategy: str, pick: Pick | None) -> Pick | None:
        if self.trace:
            self.trace.levels.append(TriedLevel(strategy, "chosen" if pick else "no_fit"))
        return pick

    def pass_over(self, models: list[Model]) -> None:
        if not self.fit.needs_reasoning:
            self.passed_over.update(model for model in models if model.reasons)

    def _inner_pick(self, model: Model) -> Pick | None:
        if model not in self.inner:
            virtual = self.policy.virtual[model.id]
            self.inner[model] = None if self.fit.closed(model) else self.by_virtual(virtual, outermost=False)
        return self.inner[model]

    def _tried(self, rule: CompiledRule, subject: Subject, matched: bool, pick: Pick | None, auto: bool) -> TriedRule:
        if matched and auto and not rule.target.allow_reasoning:
            self.pass_over(rule.models)
        if not matched:
            reason = "condition_failed" if rule.rule.enabled else "disabled"
        elif pick:
            reason = "matched" if _applies(rule, pick) else "shadow"
        else:
            reason = "no_prompt" if rule.kind == "learned" and not self.facts.had_prompt else "target_has_no_fit"
        conditions = [TriedCondition(test.name, test.holds(subject)) for test in rule.tests]
        return TriedRule(rule.rule.id, rule.rule.name, reason, conditions)

    def _by_arm(self, virtual: Virtual, control: CompiledTarget) -> Pick | None:
        """The pick of a rule's or a virtual model's target, or of the one that a rollout is trying in its place."""
        auto = virtual.target is None
        pick = self._by_target(control, auto)
        if not (rollout := self.policy.rollouts.get(control)) or self.facts.judging:
            return pick
        # Its fallbacks do not stand in for it, or a candidate that never served could be promoted.
        new = self._by_target(rollout.target, auto, or_spares=False)
        drawn = rollout.draws_candidate(self.request, self.facts)
        held = drawn and new and self._holds_session(control, pick, rollout.id)
        if new and drawn and not held:
            self.arms.setdefault(virtual.model.id, rollout.arm(candidate=True))
            return _adding(new, Reason("rollout_candidate", {"percent": rollout.percent}))
        if pick:
            # While the candidate cools down after failures, the control has to go on showing that it has none.
            cooling = any(each.id in (self.facts.out_of_service or ()) for each in rollout.target.models)
            self.arms.setdefault(virtual.model.id, rollout.arm(candidate=False, compared=bool(new) or cooling))
        return _adding(pick, Reason("rollout_held" if held else "rollout_no_fit")) if pick and drawn else pick

    def _holds_session(self, control: CompiledTarget, pick: Pick | None, rollout: str) -> bool:
        """Whether the session began in the control arm, and would lose its cache or leave its tool loop by moving."""
        session = self.facts.session
        if not session or session.candidate_of == rollout or control.target.sticky == "none":
            return False
        on = session.last_item if session.in_tool_loop else session.item
        if isinstance(control, CompiledRule) and control.rule.shadow:
            # Its control arm is whatever comes after it.
            return bool(on)
        return bool(pick and self.real(pick.model).id == on)

    def _by_target(self, target: CompiledTarget, auto: bool, or_spares: bool = True) -> Pick | None:
        """The pick's reason is what the target has to add to the rule's match, if anything."""
        reasoning = not auto or target.target.allow_reasoning
        session = None if target.target.sticky == "none" else self.facts.session
        if target.kind == "tier":
            pick = self._tier_target(target, session, reasoning)
        elif target.kind == "cheapest" and target.open_ended:
            fits = self.cheapest(self.policy.prices_from[0], session, reasoning)
            pick = self._by_price(fits, session, auto)
        else:
            fits = (self.members if target.nested else self.fit.among)(target.models, reasoning)
            if self.facts.budgeted and not auto:
                # A member with no price would be rejected, and a pool must not fail by the luck of a draw.
                fits = [each for each in fits if self.real(each).price] or fits
            pick = self._among(target, fits, session, auto) if fits else None
        if not pick and not auto and or_spares and (spares := self.spares(target, reasoning)):
            pick = Pick(spares[0], "", Reason("target_fallback", {"item": spares[0].id}), [])
        if session and (pick or session.in_tool_loop):
            pick = self._stay(target, pick, session, reasoning)
        if pick:
            pick.target = target
        return pick

    def spares(self, target: CompiledTarget, reasoning: bool) -> list[Model]:
        """The target's fallbacks that fit. For embeddings, only those with a model id that its members have."""
        fits = self.members(target.fallbacks, reasoning)
        if not (fits and self.fit.embeds):
            return fits
        members = (self.policy.reach(each.id, rules=False)[:1] if each.virtual else [each] for each in target.models)
        names = {model.name for some in members for model in some}
        return [each for each in fits if self.real(each).name in names]

    def _among(
        self, target: CompiledTarget, fits: list[Model], session: SessionFacts | None, auto: bool
    ) -> Pick | None:
        match target.kind:
            case "models" | "weights" if len(fits) > 1:
                whole = len(fits) == len(target.weights)
                weights = target.weights if whole else {each.id: target.weights[each.id] for each in fits}
                drawn = draws.weighted(weights, target.salt, self._seed(target))
                return Pick(self.policy.items[drawn], "", target.drew[drawn], fits)
            case "cheapest":
                return self._by_price(self._ranked(fits, session), session, auto)
            case "fastest":
                return self._by_latency(target, fits, auto)
            case "least_busy":
                return self._by_load(target, fits)
            case "learned":
                return self._by_router(target, fits, auto)
        return Pick(fits[0], "", None, fits)

    def _seed(self, target: CompiledTarget) -> str:
        sticky, request = target.target.sticky, self.request
        holder = request.user_id if sticky == "user" else request.session_id if sticky == "session" else None
        return holder or self.facts.seed

    def _ranked(self, fits: list[Model], session: SessionFacts | None) -> list[Model]:
        member_of = {self.real(each): each for each in fits}
        if session and warmth.looks_ahead(session):
            return [member_of[each] for each in warmth.by_expected_cost(session, self.fit, list(member_of))]
        return [member_of[each] for each in self.fit.by_price(list(member_of))]

    def _by_price(self, ranked: list[Model], session: SessionFacts | None, auto: bool) -> Pick | None:
        """An item with no price is never the cheapest, though it may be a virtual model's fallback."""
        if not (ranked and (best := self.real(ranked[0])).price):
            return None
        ahead = session and warmth.looks_ahead(session) and best.caches
        reason = Reason("cheapest_conversation" if ahead else "cheapest", {"item": ranked[0].id})
        if session and not ranked[0].virtual and warmth.is_warm(session, best):
            reason = joined("then", [reason, Reason("warm", {"item": best.id})])
        return Pick(ranked[0], "", reason, [each for each in ranked if not auto or self.real(each).price])

    def _by_latency(self, target: CompiledTarget, fits: list[Model], auto: bool) -> Pick | None:
        observed, known = self.facts.latency_ms or {}, {}
        for member in fits:
            model = self.real(member) if member.virtual else member
            if (latency := observed.get(model.id, model.item.latency_ms)) is not None:
                known[member] = latency
        ranked = sorted(known, key=known.__getitem__)
        if not auto:
            # A virtual model has no chain to go on to, and an item is only measured once it serves.
            ranked += [each for each in fits if each not in known]
        code = "fastest" if known else "first_unmeasured"
        return Pick(ranked[0], "", Reason(code, {"item": ranked[0].id}), ranked) if ranked else None

    def _by_load(self, target: CompiledTarget, fits: list[Model]) -> Pick:
        """A draw settles ties, or all the requests of one moment would go to the same item."""
        running = self.facts.running or {}
        calls = {each: running.get(self.real(each).id, 0) for each in fits}
        ranked = sorted(fits, key=calls.__getitem__)
        idlest = {each.id: 1.0 for each in ranked if calls[each] == calls[ranked[0]]}
        model = self.policy.items[draws.weighted(idlest, target.salt, self._seed(target))]
        return Pick(model, "", Reason("least_busy", {"item": model.id, "calls": calls[model]}), ranked)

    def _by_router(self, target: CompiledTarget, fits: list[Model], auto: bool) -> Pick | None:
        learned = target.target.learned
        assert learned
        rank = (self.facts.ranks or {}).get(learned.router)
        if rank is None:
            if auto or isinstance(target, CompiledRule):
                return None
            return Pick(
                fits[-1], "", Reason("no_prompt_to_rank", {"item": fits[-1].id, "router": learned.router}), fits
            )
        hard = rank >= 1 - learned.strong_share and learned.strong_share > 0
        wanted = learned.strong if hard else learned.weak
        fits = sorted(fits, key=lambda model: model.id != wanted)
        item, verdict = fits[0].id, Reason("router_rank", {"router": learned.router, "rank": rank})
        if item != wanted:
            return Pick(fits[0], "", Reason("stand_in", {"item": item, "wanted": wanted, "verdict": verdict}), fits)
        return Pick(
            fits[0], "", Reason("strong_model" if hard else "weak_model", {"item": item, "verdict": verdict}), fits
        )

    def _tier_target(self, target: CompiledTarget, session: SessionFacts | None, reasoning: bool) -> Pick | None:
        request, facts = self.request, self.facts
        if target.target.tier != "auto":
            return self.by_tier(str(target.target.tier), session, reasoning)
        judgement = judge(
            facts.signals or {},
            task_tier=self.policy.document.tasks.get(request.task or ""),
            input_tokens=request.input_tokens or 0,
            tools=bool(request.toolsets or (request.needs and request.needs.tools)),
            escalation_rate=facts.escalation_rate,
        )
        if (pick := self.by_tier(judgement.tier, session, reasoning)) and pick.reason:
            signs = joined("comma", judgement.reasons or [Reason("no_signs")])
            pick.reason = Reason("judged", {"tier": judgement.tier, "signs": signs, "choice": pick.reason})
        return pick

    def _stay(self, target: CompiledTarget, pick: Pick | None, session: SessionFacts, reasoning: bool) -> Pick | None:
        """The pick, moved to where the session is, if the target allows that item."""
        judged = target.kind == "learned" or (target.kind == "tier" and target.target.tier == "auto")
        if judged and session.in_tool_loop and (last := session.last_item or session.item):
            named = [self.policy.items[last]] if target.open_ended and last in self.policy.items else target.models
            allowed = [*self.members(named, reasoning), *self.spares(target, reasoning)]
            if member := next((each for each in allowed if self.real(each).id == last), None):
                return self._moved(pick, member, "tool_loop", target)
        if not pick or not (session.item or session.cached):
            return pick
        allowed = [pick.model, *self._rivals(target, pick, session, reasoning), *self.spares(target, reasoning)]
        member_of = {self.real(each): each for each in reversed(allowed)}
        warm = warmth.warmest(session, list(member_of))
        if not warm or (member_of[warm] is pick.model and (target.kind == "cheapest" or len(member_of) == 1)):
            return pick
        return self._moved(pick, member_of[warm], "warm", target)

    def _rivals(self, target: CompiledTarget, pick: Pick, session: SessionFacts, reasoning: bool) -> list[Model]:
        """The members that warmth may prefer to the pick.

        Prices have counted the cache already. A judgement of difficulty may move a session up, but never down.
        """
        if target.kind == "learned":
            return [each for each in pick.peers if each is target.models[1]]
        if target.kind == "tier" and target.target.tier == "auto":
            warm = (self.policy.items.get(name or "") for name in (session.item, *session.cached))
            strong_enough = [each for each in warm if each and not each.virtual and each.rank >= pick.model.rank]
            return self.fit.among(strong_enough, reasoning)
        return [] if target.kind in ("tier", "cheapest") else pick.peers

    def _moved(self, pick: Pick | None, member: Model, code: str, target: CompiledTarget) -> Pick:
        peers = pick.peers if pick else []
        if pick and pick.model not in peers and pick.model not in target.fallbacks:
            peers = [pick.model, *peers]
        # A virtual member gives its own reason for staying.
        reason = None if member.virtual and code == "warm" else Reason(code, {"item": self.real(member).id})
        return Pick(member, "", reason, peers, downgraded=bool(pick and pick.downgraded and pick.model is member))
