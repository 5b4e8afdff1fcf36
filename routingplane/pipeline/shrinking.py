"""The generous hold of a gateway request with no output limit gives way to a budget that is nearly spent."""

from msgspec.structs import replace

from billing.ledger import Shortfall
from routingplane.audit.record import Record
from rules import snapshot
from rules.engine.fit import Fit

LEAST_OUTPUT = 2048


async def shrunk(record: Record, shortfall: Shortfall) -> Record | None:
    """The record with a smaller output that the budget can afford, or None.

    Running holds are not taken into account: how long an answer may be should not depend on the traffic.
    """
    decision, facts, room = record.decision, record.facts, shortfall.cap - shortfall.spent
    if facts.assumed_output is None or record.request.max_output_tokens is not None or not decision.selected:
        return None
    model = (await snapshot.fetch(record.policy_version)).items[decision.selected.item]
    while (decision.estimate or 0) > room and (output := decision.max_output_tokens or 0) > LEAST_OUTPUT:
        facts = replace(facts, assumed_output=max(output // 2, LEAST_OUTPUT))
        fit = Fit(record.request, facts)
        decision = replace(decision, estimate=fit.estimate(model), max_output_tokens=fit.output_for(model))
    return None if decision is record.decision else replace(record, facts=facts, decision=decision)
