"""Events for a project's webhook. Call in the transaction of the change, so that neither is without the other."""

from datetime import datetime
from hashlib import sha256
from typing import Any

from billing.models import Delivery
from billing.projects import Payer


def announce(payer: Payer, event: str, subject: str, data: dict[str, Any], now: datetime) -> None:
    """An event about one `subject` is sent once, however often it is announced."""
    if payer.has_webhook:
        message_id = "msg_" + sha256(repr((payer.id, event, subject)).encode()).hexdigest()[:32]
        delivery = Delivery(
            id=message_id, project_id=payer.id, event=event, data=data, created_at=now, next_attempt_at=now
        )
        Delivery.objects.bulk_create([delivery], ignore_conflicts=True)
