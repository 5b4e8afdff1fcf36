"""When an answer was not good enough: scoring a decision, and asking for a stronger model."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from routingplane.access import keys
from routingplane.access.caller import Caller
from routingplane.audit import metrics, results, store, tracing
from routingplane.audit.models import Result
from routingplane.audit.record import Record, new_id
from routingplane.core import database
from routingplane.core.errors import Forbidden, Invalid
from routingplane.core.threads import run_inline
from routingplane.pipeline import capacity
from routingplane.pipeline.admission import admit
from routingplane.pipeline.facts import note_moment, with_required_tags
from routingplane.pipeline.routing import Routed, payer_of
from routingplane.pipeline.spending import prepare_hold, spender_of
from routingplane.pipeline.transitions import cannot
from rules import snapshot
from rules.engine.request import Escalation, Facts


def score(record: Record, value: float) -> None:
    """A person's feedback. A later score replaces an earlier one."""
    if not record.has_run:
        raise cannot(record, "scored")
    with database.required(), database.brief():
        results.annotate(record, score=value)


def scores_by_model(scores: Sequence[tuple[Record, float, str]]) -> None:
    """Each is a decision, its score from 0 to 1, and the item that judged it. They never replace a person's score."""
    for record, value, _ in scores:
        if not record.has_run:
            raise cannot(record, "scored")
        if not 0 <= value <= 1:
            raise Invalid(f"A score is from 0 to 1, and {value} is not.", "score")
    with database.required(), database.brief():
        results.annotate_all([(record, {"judge_score": value, "judged_by": item}) for record, value, item in scores])


def escalate(
    parent: Record, now: datetime | None = None, *, caller: Caller | None = None, by_gateway: bool = False
) -> Routed:
    """A decision has at most one escalation: asking again gives the same one, unless that was rejected.

    It counts for the key of its parent, and keeps to the models that both that key and the caller may use.
    """
    choice, requested = parent.choice, parent.decision.requested
    if not (parent.has_run and choice and requested):
        raise cannot(parent, "escalated")
    now = now or datetime.now(UTC)
    payer, policy = run_inline(payer_of(parent.request, spender_of(parent).key_id)), snapshot.live.get()
    request = replace(with_required_tags(parent.request, payer), action_result_id=None, action_result_version=None)
    with database.required():
        prepare_hold(payer, spender_of(parent), now)
        with database.brief():
            database.lock("escalation", parent.id)
            if earlier := Result.objects.filter(id=parent.id).values_list("escalated_to", flat=True).first():
                record = store.find(earlier)
                return Routed(record, snapshot.at(record.policy_version), payer, repeat=True)
            facts = Facts(
                new_id(now),
                now,
                in_trial=parent.facts.in_trial,
                escalation=Escalation(parent.id, choice.item, choice.tier, requested, parent.decision.routed),
                key=parent.facts.key,
                allowed_models=_allowed_to_both(parent, caller),
            )
            if by_gateway:
                facts.assumed_output, facts.gateway = parent.facts.assumed_output, parent.facts.gateway
                facts.output_is_ceiling, facts.choices = parent.facts.output_is_ceiling, parent.facts.choices
            run_inline(note_moment(facts, request, payer))
            key = keys.valid_callers([facts.key.id]).get(facts.key.id) if facts.key else None
            if key and key.tpm is not None:
                run_inline(capacity.take_for_key(key, request, facts))
            decision = run_inline(capacity.decide_with_room(policy, request, facts))
            record = Record(facts.seed, request, facts, decision, "run", policy.version, now)
            record.traceparent, record.key_has_tpm = parent.traceparent, bool(key and key.tpm is not None)
            record = run_inline(admit(record, payer))
            if record.status != "run":
                run_inline(capacity.give_back_all(record, policy))
            results.write([record])
            if record.status != "rejected":
                results.annotate(parent, escalated_to=record.id)
    metrics.decided(record)
    tracing.decided(record)
    return Routed(record, policy, payer)


def _allowed_to_both(parent: Record, caller: Caller | None) -> frozenset[str] | None:
    first, second = parent.facts.allowed_models, caller.models if caller else None
    if not (first and second):
        return first or second or None
    if not (both := first & second):
        raise Forbidden("This key may use none of the models that the decision's key may.", code="model_not_allowed")
    return both
