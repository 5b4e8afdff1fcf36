"""The users whose preferences a key may not see."""

from billing.models import Ticket
from routingplane.access.caller import Caller
from routingplane.audit.models import Result
from routingplane.core import database


def is_stranger(caller: Caller, user_id: str) -> bool:
    """Whether the key is bound to a project in which this user has no decision."""
    if not caller.project:
        return False
    with database.required():
        # The exclusion lets the planner use the partial index on users. A ticket is a decision not yet in the audit.
        return not (
            Result.objects.filter(project=caller.project, user_id=user_id).exclude(user_id="").exists()
            or Ticket.objects.filter(audited=False, project=caller.project, user_id=user_id).exists()
        )
