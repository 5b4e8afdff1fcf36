from django.utils import timezone

from billing import balances, thresholds, wallets
from billing.webhooks import retries
from routingplane.core.jobs import job


@job(every=0.25)
def send_webhooks() -> None:
    retries.send_due(timezone.now())


@job(every=1)
def announce_thresholds() -> None:
    thresholds.announce_crossings(timezone.now())


@job(every=1)
def lapse_grants() -> None:
    wallets.lapse_due(timezone.now())


@job(every=3600, slow=True)
def tidy() -> None:
    retries.prune(timezone.now())
    balances.forget_old(timezone.now())
