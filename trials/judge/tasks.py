from routingplane.core.jobs import job
from trials.judge import examples


@job(every=600, slow=True)
def trim_examples() -> None:
    examples.trim()
