"""What follows the end of a decision outside the ledger: its item has room again, and its session may be warm."""

from routingplane.audit.record import Call, Record
from routingplane.pipeline import capacity
from routingplane.pipeline.sessions import warmth
from rules.engine.policy import Policy


async def ended(record: Record, policy: Policy, calls: list[Call] | None = None) -> None:
    """`calls` are its tries in order, where they are known. It works with the database or Redis away."""
    await capacity.end(record, policy, calls or [])
    if calls and calls[-1].item in policy.items:
        await warmth.note_call(record, policy, calls[-1])
