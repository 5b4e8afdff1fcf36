"""route(): from a request to a recorded decision."""

from datetime import UTC, datetime
from hashlib import sha256
from time import perf_counter
from typing import NamedTuple

import msgspec

from billing import projects
from billing.balances import open_balances
from billing.projects import Payer
from routingplane.audit import metrics, results, store
from routingplane.audit.record import Record, new_id
from routingplane.core import database
from routingplane.core.errors import Conflict, Invalid, Refusal
from routingplane.pipeline.admission import admit
from routingplane.pipeline.facts import note_for_rules, note_moment, with_required_tags
from rules import snapshot
from rules.engine.decide import asks_for_auto, decide
from rules.engine.request import Facts, Request, estimate_tokens
from rules.engine.vocabulary import DEFAULT_PROJECT
from rules.snapshot import Snapshot
from trials import counter

_KEPT_FIELDS = len(Request.__struct_fields__)


class RouteRequest(Request):
    """Every field is optional. The prompt is never stored or logged."""

    prompt: str | None = None
    dry_run: bool = False
    explain: bool = False


class Routed(NamedTuple):
    """`repeat` means that the record is that of an earlier request with the same action id."""

    record: Record
    policy: Snapshot
    payer: Payer
    repeat: bool = False


def route(
    asked: RouteRequest,
    *,
    now: datetime | None = None,
    assumed_output: int | None = None,
    draft: Snapshot | None = None,
) -> Routed:
    """A dry run may be decided by a `draft` in place of the live policy."""
    assert asked.dry_run or not draft
    now = now or datetime.now(UTC)
    request = Request(*msgspec.structs.astuple(asked)[:_KEPT_FIELDS])
    request.project = request.project or DEFAULT_PROJECT
    if request.input_tokens is None and asked.prompt:
        request.input_tokens = estimate_tokens(asked.prompt)
    payer, policy = payer_of(request), draft or snapshot.live.get()
    facts = Facts(new_id(now), now, assumed_output=assumed_output)
    if asked.dry_run or not request.action_result_id:
        return Routed(_decide(policy, payer, request, facts, asked), policy, payer)

    request.action_result_version = version = request.action_result_version or 0
    # The action id salts the digest, so that equal prompts cannot be matched up across records.
    fingerprint = sha256(msgspec.json.encode([request, asked.prompt], order="sorted")).hexdigest()[:32]
    with database.required():
        open_balances(payer.limits, request.user_id, now)
        with database.brief():
            database.lock("action", payer.id, request.action_result_id, version)
            if earlier := store.find_action(payer.id, request.action_result_id, version):
                if earlier.fingerprint != fingerprint:
                    message = "A different request was already made with this action id and version."
                    raise Conflict(message, "action_result_id", code="idempotency_conflict")
                return Routed(earlier, snapshot.at(earlier.policy_version), payer, repeat=True)
            record = _decide(policy, payer, request, facts, asked, fingerprint)
            results.write([record])
    return Routed(record, policy, payer)


def payer_of(request: Request) -> Payer:
    if not (payer := projects.payer(request.project or DEFAULT_PROJECT)):
        raise Invalid(f'No project has the id "{request.project}".', "project", code="unknown_project")
    if payer.per_user and not request.user_id:
        raise Invalid(f'Budget "{payer.per_user.name}" is per user, so `user_id` is required.', "user_id")
    return payer


def _decide(
    policy: Snapshot, payer: Payer, request: Request, facts: Facts, asked: RouteRequest, fingerprint: str | None = None
) -> Record:
    started = perf_counter()
    request, number = with_required_tags(request, payer), None
    note_moment(facts, request, payer)
    if asks_for_auto(policy, request, facts):
        note_for_rules(facts, policy, request, payer, asked.prompt)
        if request.user_id and asked.dry_run:
            used = counter.used(request.user_id)
            facts.in_trial = used is not None and used < policy.trial_count
        elif request.user_id:
            number = counter.count(request.user_id)
            facts.in_trial = number is not None and number <= policy.trial_count
    decision = decide(policy, request, facts)
    record = Record(facts.seed, request, facts, decision, "run", policy.version, facts.now)
    record.fingerprint, record.trial_number = fingerprint, number
    try:
        record = admit(record, payer, dry_run=asked.dry_run)
    except Refusal:
        if number and request.user_id:
            counter.take_back(request.user_id)
        raise
    if not asked.dry_run:
        metrics.decided(record, perf_counter() - started)
    return record
