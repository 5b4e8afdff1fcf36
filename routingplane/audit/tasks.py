from django.utils import timezone

from routingplane.audit import observed, writer
from rules.runtime.jobs import job


@job(every=0.25)
def write_results() -> None:
    writer.drain()


@job(every=3, slow=True)
def observe_traffic() -> None:
    observed.measure(timezone.now())
