from django.utils import timezone

from routingplane.workbench.replay import runs
from rules.runtime.jobs import job


@job(every=3600, slow=True)
def prune_replays() -> None:
    runs.prune(timezone.now())
