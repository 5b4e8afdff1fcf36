"""How a job changes many decisions of one project: in one transaction, together with their events."""

import logging
from datetime import datetime

from billing.ledger import Outcome
from billing.payers import Payer
from billing.webhooks.events import announce_all, is_heard
from routingplane.core import database
from routingplane.core.errors import Unavailable
from routingplane.pipeline import answers
from routingplane.pipeline.spending import Change
from routingplane.pipeline.transitions import commit_all

log = logging.getLogger(__name__)
# Requests of the project wait for the batch's commit, so it is kept small.
BATCH_SIZE = 50
# A project whose balance is locked for longer is left for the next turn, so that it delays no other.
LOCK_WAIT_MS = 250


def commit_and_announce(payer: Payer, changes: list[Change], event: str, now: datetime) -> list[Outcome | Exception]:
    """None for each change that was booked. A fault in one decision does not stop the others. Raises `Busy`."""
    if not changes:
        return []
    try:
        heard = is_heard(payer, event)
        events = {each.record.id: answers.event_data(each.record) for each in changes if heard}
        with database.required(), database.brief():
            outcomes = commit_all(changes, now, LOCK_WAIT_MS)
            if heard:
                booked = [each.record.id for each, outcome in zip(changes, outcomes, strict=True) if outcome is None]
                announce_all(payer, event, {decision_id: events[decision_id] for decision_id in booked}, now)
        return [*outcomes]
    except Unavailable:
        raise
    except Exception as error:
        if len(changes) == 1:
            log.exception("Could not expire or resume a decision", extra={"decision": changes[0].record.id})
            return [error]
    return [outcome for each in changes for outcome in commit_and_announce(payer, [each], event, now)]
