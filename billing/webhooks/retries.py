"""Sends the webhook deliveries that are due, and retries failed ones on the Standard Webhooks schedule."""

import random
from collections import Counter
from concurrent.futures import Future
from datetime import datetime, timedelta

import msgspec
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils.translation import gettext_noop
from standardwebhooks import Webhook

from billing.http_post import TIMEOUT, Receipt, post
from billing.models import Delivery, Project

# Seconds after each failed try.
RETRIES = (5, 300, 1800, 2 * 3600, 5 * 3600, 10 * 3600, 14 * 3600, 20 * 3600, 24 * 3600)
OLD_SECRET_SIGNS_FOR = timedelta(days=1)
KEPT_FOR = timedelta(days=30)
MAX_AT_ONCE = 32
# If the process that took a delivery dies, another tries it after this long.
LEASE = timedelta(seconds=TIMEOUT + 45)

_under_way: dict[Future[Receipt], Delivery] = {}


def send_due(now: datetime) -> list[Future[Receipt]]:
    """Save the results of the tries that have ended, and start those that are due. It never waits for a receiver.

    Each project has at most MAX_AT_ONCE tries running. With nothing to send, this is one indexed query.
    """
    if ended := [each for each in _under_way if each.done()]:
        with transaction.atomic():
            for each in ended:
                _save_result(_under_way.pop(each), each.result(), now)
    due = Delivery.objects.filter(next_attempt_at__lte=now)
    busy = Counter(each.project_id for each in _under_way.values())
    for project in Project.objects.in_bulk(set(due.values_list("project", flat=True).distinct())).values():
        if not project.webhook_url:
            due.filter(project=project).update(
                next_attempt_at=None, last_error=gettext_noop("The project has no webhook URL")
            )
            continue
        taken = list(due.filter(project=project).order_by("next_attempt_at")[: MAX_AT_ONCE - busy[project.id]])
        leased = Delivery.objects.filter(id__in=[each.id for each in taken])
        leased.update(attempts=F("attempts") + 1, next_attempt_at=now + LEASE)
        for delivery in taken:
            delivery.attempts += 1
            _under_way[post(project.webhook_url, *_signed(delivery, project, now))] = delivery
    return list(_under_way)


def _signed(delivery: Delivery, project: Project, now: datetime) -> tuple[bytes, dict[str, str]]:
    body = msgspec.json.encode({"type": delivery.event, "timestamp": delivery.created_at, "data": delivery.data})
    secrets = [project.webhook_secret]
    if project.rotated_at and now < project.rotated_at + OLD_SECRET_SIGNS_FOR:
        secrets.append(project.previous_secret)
    return body, {
        "webhook-id": delivery.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(Webhook(each).sign(delivery.id, now, body.decode()) for each in secrets),
    }


def _save_result(delivery: Delivery, receipt: Receipt, now: datetime) -> None:
    row = Delivery.objects.filter(id=delivery.id)
    if not receipt.error:
        row.update(delivered_at=now, next_attempt_at=None, last_error="")
        return
    again = None
    if delivery.attempts <= len(RETRIES) and not receipt.gone:
        # The random part spreads the retries, so that a receiver that comes back does not get them all at once.
        wait = RETRIES[delivery.attempts - 1] * random.uniform(1, 1.1)
        again = now + timedelta(seconds=max(wait, min(receipt.retry_after, RETRIES[-1])))
    row.filter(attempts=delivery.attempts).update(next_attempt_at=again, last_error=receipt.error)


def send_again(deliveries: QuerySet[Delivery], now: datetime) -> int:
    """Asks for another try now. The count of tries and the outcome of the last one stay until it has been made."""
    return deliveries.update(next_attempt_at=now)


def prune(now: datetime) -> None:
    Delivery.objects.filter(created_at__lt=now - KEPT_FOR, next_attempt_at=None).delete()
