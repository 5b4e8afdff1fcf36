from django.utils import timezone

from routingplane.core.jobs import job
from routingplane.pipeline import gateway_calls, holds, resuming


@job(every=0.5)
def expire_and_resume() -> None:
    holds.expire_due(timezone.now())
    resuming.resume(timezone.now())


@job(every=1, slow=True, when=gateway_calls.any_waiting)
def book_waiting_calls() -> None:
    gateway_calls.book_waiting()
