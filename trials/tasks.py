import time

from django.utils import timezone

from routingplane.core.jobs import job
from trials.rollouts import evidence, lifecycle

TURN_SECONDS = 3


@job(every=1)
def check_rollouts() -> None:
    ends = time.monotonic() + TURN_SECONDS
    while evidence.fold(timezone.now()) and time.monotonic() < ends:
        pass
    lifecycle.check_all(timezone.now())


@job(every=60, slow=True)
def prune_witnesses() -> None:
    evidence.prune(timezone.now())
