from billing.spend import rollup
from routingplane.core.jobs import job

TURN_SECONDS = 2


@job(every=3, slow=True)
def fold_spend() -> None:
    rollup.fold(TURN_SECONDS)
