"""Training in the background, one router at a time."""

import logging
from collections.abc import Sequence

import msgspec
from django.conf import settings
from django.db import transaction
from django.db.models import F

from routingplane.core.database import OUTAGE
from routingplane.core.errors import Invalid, Refusal
from routingplane.core.jobs import defer, job
from routingplane.core.language import Phrase
from rules.engine.vocabulary import MAX_ID
from rules.learning import registry, training
from rules.learning.examples import Example, Reduced
from rules.learning.models import Training

log = logging.getLogger(__name__)
MAX_STARTS = 2


def start_training(name: str, examples: Sequence[Example], author: str) -> Training:
    """The prompts are reduced to features first, so that their text reaches no table, queue or backup."""
    return start_reduced(name, training.reduce(examples), author)


def start_reduced(name: str, examples: Sequence[Reduced], author: str) -> Training:
    registry.check_name(name)
    if not settings.REDIS_URL:
        training.require_extra()
    # A worker of the previous release reads rows of four fields.
    reduced = msgspec.msgpack.encode([each if each.costs else each[:4] for each in examples])
    started = Training.objects.create(name=name, author=author[:MAX_ID], examples=reduced)
    defer(train_waiting)
    return started


# On a schedule as well, to take up a training whose message was lost or whose worker died.
@job(every=20, slow=True)
def train_waiting() -> None:
    while waiting := Training.objects.filter(examples__isnull=False).order_by("id").first():
        try:
            _train(waiting)
        except OUTAGE:
            raise
        except Refusal as refusal:
            _fail(waiting, refusal.message)
        except Exception:
            log.exception("%s failed", waiting)
            _fail(waiting, Phrase("Training failed unexpectedly. The worker's log has the cause."))


def _fail(waiting: Training, error: str) -> None:
    phrase = [error.template, error.args] if isinstance(error, Phrase) else None
    Training.objects.filter(id=waiting.id).update(examples=None, error=str(error), error_phrase=phrase)


def _train(waiting: Training) -> None:
    row = Training.objects.filter(id=waiting.id)
    if waiting.starts >= MAX_STARTS:
        raise Invalid(
            Phrase("Training was cut short twice, perhaps for lack of memory. Try again with fewer examples.")
        )
    row.update(starts=F("starts") + 1)

    def progress(done: float) -> None:
        if not row.update(percent=round(100 * done)):
            raise Invalid("The training was discarded.")

    examples = msgspec.msgpack.decode(waiting.examples or b"", type=list[Reduced])
    artifact, report = training.train_reduced(examples, progress)
    with transaction.atomic():
        progress(1)
        row.update(examples=None, router=registry.add(waiting.name, artifact, report, waiting.author))
