from django.utils import timezone

from routingplane.core.jobs import job
from routingplane.workbench.replay import runs


@job(every=3600, slow=True)
def prune_replays() -> None:
    runs.prune(timezone.now())
