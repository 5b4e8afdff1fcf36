from datetime import datetime

from django.utils import timezone
from django.utils.translation import gettext_noop

from billing.alerts import messages, outbox, senders
from billing.alerts.models import Channel
from routingplane.core.jobs import defer, job


@job(every=5)
def send_alerts() -> None:
    """Each channel is sent to by a task of its own, so that a slow one delays no other."""
    now = timezone.now()
    for channel_id in outbox.claim_due(now):
        defer(send_message, channel_id, now.isoformat())


@job()
def send_message(channel_id: int, tried_at: str) -> None:
    alerts = outbox.claimed(channel_id, datetime.fromisoformat(tried_at))
    if not (channel := Channel.objects.filter(id=channel_id, enabled=True).first()):
        alerts.update(next_attempt_at=None, last_error=gettext_noop("The channel is switched off"))
    elif (message := messages.merge(channel, alerts)).sections:
        if error := senders.send(channel, message):
            alerts.update(last_error=error)
        else:
            alerts.update(sent_at=timezone.now(), next_attempt_at=None, last_error="")


@job(every=3600, slow=True)
def prune_alerts() -> None:
    outbox.prune(timezone.now())
