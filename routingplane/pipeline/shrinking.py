"""A gateway request with no output limit, or only a ceiling, gets a smaller hold when money is nearly spent."""

from msgspec.structs import replace

from billing.ledger import Shortfall
from routingplane.audit.record import Record
from routingplane.pipeline.spending import needs
from rules import snapshot
from rules.engine.decide import halved

LEAST_OUTPUT = 2048


async def shrunk(record: Record, shortfall: Shortfall) -> Record | None:
    """The record with its output halved until the budget or wallet can afford it. None if it cannot get smaller.

    Running holds are not taken into account: how long an answer may be should not depend on the traffic.
    """
    if not record.by_gateway:
        return None
    policy, smaller = await snapshot.fetch(record.policy_version), record
    while needs(smaller, shortfall.limit) > shortfall.cap - shortfall.spent:
        if not (half := halved(policy, record.request, smaller.facts, smaller.decision, LEAST_OUTPUT)):
            break
        smaller = replace(smaller, facts=half[0], decision=half[1])
    return None if smaller is record else smaller
