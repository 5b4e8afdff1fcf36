from django.utils import timezone

from routingplane.audit import observed, retention, rollups, stream, writer
from routingplane.core.jobs import job

TURN_SECONDS = 2


@job(every=0.5, when=stream.has_waiting)
def write_results() -> None:
    writer.drain()


@job(every=3, slow=True)
def observe_traffic() -> None:
    observed.measure(timezone.now())


@job(every=5, slow=True)
def fold_rollups() -> None:
    rollups.fold(TURN_SECONDS, wait=False)


@job(every=10, slow=True)
def prune_results() -> None:
    retention.prune(timezone.now(), seconds=TURN_SECONDS)
