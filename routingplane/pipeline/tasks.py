from django.utils import timezone

from routingplane.core.jobs import job
from routingplane.pipeline import holds, resuming


@job(every=0.5)
def expire_and_resume() -> None:
    holds.expire_due(timezone.now())
    resuming.resume(timezone.now())
