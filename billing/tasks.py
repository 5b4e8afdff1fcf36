from django.utils import timezone

from billing import balances, thresholds, webhooks
from rules.runtime.jobs import job


@job(every=0.25)
def send_webhooks() -> None:
    webhooks.send_due(timezone.now())


@job(every=1)
def announce_thresholds() -> None:
    thresholds.announce_crossings(timezone.now())


@job(every=3600, slow=True)
def tidy() -> None:
    webhooks.prune(timezone.now())
    balances.forget_old(timezone.now())
