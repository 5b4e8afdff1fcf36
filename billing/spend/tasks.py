from billing.spend import rollup
from routingplane.core.jobs import job

TURN_SECONDS = 5


# A busy user's sums are written once a turn, so turns are far apart. Reports read later entries from the ledger.
@job(every=9, slow=True)
def fold_spend() -> None:
    rollup.fold(TURN_SECONDS)
