from django.utils import timezone

from routingplane.pipeline import holds, resuming
from rules.runtime.jobs import job


@job(every=0.5)
def expire_and_resume() -> None:
    holds.expire_due(timezone.now())
    resuming.resume(timezone.now())
