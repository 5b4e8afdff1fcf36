"""route(): from a request to a recorded decision."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from time import perf_counter
from typing import NamedTuple

import msgspec

from billing import projects
from billing.projects import Payer
from billing.scopes import JUDGE_KEY, Spender
from routingplane.access.caller import Caller
from routingplane.audit import metrics, results, store, tracing
from routingplane.audit.record import Record, new_id
from routingplane.core import database, threads
from routingplane.core.errors import Conflict, Forbidden, Invalid, Unavailable
from routingplane.core.language import Phrase
from routingplane.pipeline import capacity
from routingplane.pipeline.admission import admit
from routingplane.pipeline.facts import note_caller, note_for_rules, note_moment, with_required_tags
from routingplane.pipeline.sessions import warmth
from routingplane.pipeline.spending import prepare_hold, spender
from routingplane.pipeline.strangers import is_stranger
from rules import snapshot
from rules.engine.decide import virtual_asked
from rules.engine.request import Facts, GatewayFacts, KeyName, Request, StrictRequest, estimate_tokens
from rules.engine.vocabulary import AUTO, DEFAULT_PROJECT
from rules.snapshot import Snapshot
from trials import counter


class RouteRequest(StrictRequest):
    """Every field is optional. The prompt is never stored or logged."""

    prompt: str | None = None
    dry_run: bool = False
    explain: bool = False


class GatewayRequest(NamedTuple):
    """What the gateway knows of a request, beyond the fields that any caller may send."""

    # The output to hold money for where the request sets no limit.
    assumed_output: int
    facts: GatewayFacts | None = None
    output_is_ceiling: bool = False
    choices: int = 1
    # The session that the client names in its own way, and a digest of how the conversation opens.
    client_session: str | None = None
    opening: bytes | None = None
    in_tool_loop: bool = False
    # The answers that the conversation has had so far.
    turns: int = 0
    # Joining a long conversation's texts takes time, so it is left until a rule may read them.
    prompt: Callable[[], str] | None = None


class Routed(NamedTuple):
    """`repeat` means that the record is that of an earlier request with the same action id."""

    record: Record
    policy: Snapshot
    payer: Payer
    repeat: bool = False


async def route(
    asked: RouteRequest,
    caller: Caller | None = None,
    *,
    gateway: GatewayRequest | None = None,
    traceparent: str | None = None,
    now: datetime | None = None,
    draft: Snapshot | None = None,
    judging: str | None = None,
) -> Routed:
    """`caller` is None for the admin's own requests. A dry run may be decided by a `draft` of the policy.

    `judging` marks a call of the judge, with the id of the decision that it is about. Such a call has no user, and
    its key is "judge". It is booked to the project, costs no credits, and takes no part in trials or rollouts.
    """
    assert asked.dry_run or not draft
    assert not (judging and (caller or asked.user_id))
    started, now = perf_counter(), now or datetime.now(UTC)
    request = asked.stored()
    if caller:
        caller.apply_to(request)
    request.project = request.project or DEFAULT_PROJECT
    if request.input_tokens is None and asked.prompt:
        request.input_tokens = estimate_tokens(asked.prompt)
    payer = await (_project_of(request) if judging else payer_of(request, caller.id if caller else None))
    policy = draft or snapshot.live.get()
    facts = note_caller(Facts(new_id(now), now, judging=judging), caller)
    if judging:
        facts.key = KeyName(JUDGE_KEY, "Judge")
    if gateway:
        facts.assumed_output, facts.gateway = gateway.assumed_output, gateway.facts
        facts.output_is_ceiling, facts.choices = gateway.output_is_ceiling, gateway.choices
        request.session_id = request.session_id or warmth.session_id(payer.id, gateway.client_session, gateway.opening)
    routing = _Routing(asked, caller, gateway, request, facts, policy, payer, tracing.parent(traceparent))
    try:
        if asked.dry_run or not request.action_result_id:
            routed = await routing.decide()
        else:
            routed = await threads.run_for(payer.id, routing.decide_once)
    except Exception:
        await routing.undo()
        raise
    if not (asked.dry_run or routed.repeat):
        metrics.decided(routed.record, perf_counter() - started)
        tracing.decided(routed.record)
    return routed


async def _project_of(request: Request) -> Payer:
    if not (payer := await projects.payers.find(request.project or DEFAULT_PROJECT)):
        raise Invalid(
            Phrase('No project has the id "{project}".', project=request.project), "project", code="unknown_project"
        )
    return payer


async def payer_of(request: Request, key_id: str | None = None) -> Payer:
    payer = await _project_of(request)
    payer.require_user(Spender(request.user_id, key_id, request.metadata))
    return payer


@dataclass(slots=True)
class _Routing:
    """One request on its way to a decision. It remembers what it counted outside the database, to undo that."""

    asked: RouteRequest
    caller: Caller | None
    gateway: GatewayRequest | None
    request: Request
    facts: Facts
    policy: Snapshot
    payer: Payer
    traceparent: str | None
    trial_number: int | None = None
    item_counted: str | None = None
    key_counted: bool = False

    async def decide(self, fingerprint: str | None = None) -> Routed:
        policy, payer, facts, caller, dry_run = self.policy, self.payer, self.facts, self.caller, self.asked.dry_run
        request = with_required_tags(self.request, payer)
        if caller and caller.tpm is not None and not dry_run:
            await capacity.take_for_key(caller, request, facts)
            self.key_counted = True
        await note_moment(facts, request, payer)
        if dry_run:
            await self._hide_a_strangers_preferences()
        lookups = []
        if policy.reads_session(request):
            turns, in_tool_loop = (self.gateway.turns, self.gateway.in_tool_loop) if self.gateway else (0, False)
            lookups.append(warmth.note_session(facts, request, turns=turns, in_tool_loop=in_tool_loop))
        if virtual := virtual_asked(policy, request, facts):
            lookups.append(note_for_rules(facts, policy, virtual, request, payer, self._prompt()))
            if request.user_id and virtual == AUTO:
                lookups.append(self._count_trial(request.user_id))
        await threads.together(lookups)
        if virtual and policy.reads(virtual, request.scene).reads_load:
            await capacity.note_running(facts, policy, virtual, request.scene)
        decision = await capacity.decide_with_room(policy, request, facts, dry_run=dry_run)
        if decision.code == "model_not_allowed":
            raise Forbidden(f"{decision.why[:1].upper()}{decision.why[1:]}.", "model", code=decision.code)
        self.item_counted = decision.selected.item if decision.selected and not dry_run else None
        record = Record(facts.seed, request, facts, decision, "run", policy.version, facts.now)
        record.fingerprint, record.trial_number, record.traceparent = fingerprint, self.trial_number, self.traceparent
        record.key_has_tpm = self.key_counted
        record = await admit(record, payer, dry_run=dry_run)
        if record.status == "rejected":
            await self.undo()
        elif record.status != "run":
            await self._give_back_room()
        return Routed(record, policy, payer)

    @database.required()
    def decide_once(self) -> Routed:
        """For a request with an action id: one transaction finds the earlier decision, or makes the only one."""
        request, payer = self.request, self.payer
        assert request.action_result_id
        request.action_result_version = version = request.action_result_version or 0
        # The action id salts the digest, so that equal prompts cannot be matched up across records.
        fingerprint = sha256(msgspec.json.encode([request, self._prompt()], order="sorted")).hexdigest()[:32]
        prepare_hold(payer, spender(request, self.facts), self.facts.now)
        try:
            with database.brief():
                database.lock("action", payer.id, request.action_result_id, version)
                if earlier := store.find_action(payer.id, request.action_result_id, version):
                    if earlier.fingerprint != fingerprint:
                        message = "A different request was already made with this action id and version."
                        raise Conflict(message, "action_result_id", code="idempotency_conflict")
                    return Routed(earlier, snapshot.at(earlier.policy_version), payer, repeat=True)
                routed = threads.run_inline(self.decide(fingerprint))
                results.write([routed.record])
        except Exception:
            if counter.is_in_database():
                # The rollback took the count back.
                self.trial_number = None
            raise
        return routed

    async def _hide_a_strangers_preferences(self) -> None:
        """A dry run leaves no record, so a bound key could otherwise read any user's preferences unseen."""
        caller, user_id = self.caller, self.request.user_id
        if not (caller and caller.project and user_id and self.facts.preferences):
            return
        with suppress(Unavailable):
            if not await threads.run(is_stranger, caller, user_id):
                return
        self.facts.preferences = None

    def _prompt(self) -> str | None:
        return self.gateway.prompt() if self.gateway and self.gateway.prompt else self.asked.prompt

    async def undo(self) -> None:
        if self.trial_number and self.request.user_id:
            self.trial_number = None
            await counter.take_back(self.request.user_id)
        await self._give_back_room()

    async def _give_back_room(self) -> None:
        if self.item_counted:
            await capacity.give_back(self.facts.seed, self.policy, self.item_counted)
        if self.key_counted and self.caller:
            await capacity.give_back_for_key(self.caller, self.facts.seed)

    async def _count_trial(self, user_id: str) -> None:
        if self.asked.dry_run:
            used = await threads.run(counter.used, user_id)
            number = None if used is None else used + 1
        else:
            number = self.trial_number = await counter.count(user_id)
        self.facts.in_trial = number is not None and number <= self.policy.trial_count
