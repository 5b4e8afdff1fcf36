"""What the judge has found in this process, on its way to the metrics and the database."""

import asyncio
import logging
from datetime import UTC, datetime

from prometheus_client import Counter, Histogram

from routingplane.audit.metrics import registry
from routingplane.audit.record import Record
from routingplane.core import threads
from routingplane.core.errors import Unavailable
from routingplane.pipeline.judging import writing
from trials.judge.counts import Counted
from trials.judge.models import Example

log = logging.getLogger(__name__)
WRITE_SECONDS = 1

_samples = Counter(
    "routingplane_judge_samples",
    "Sampled answers on their way to a score or an example: done, or why they were skipped.",
    ["project", "step", "outcome"],
    registry=registry,
)
_scores = Histogram(
    "routingplane_judge_score",
    "Scores that a judge gave, by the model that answered.",
    ["project", "model"],
    buckets=(0.2, 0.4, 0.6, 0.8, 1),
    registry=registry,
)
_pool = threads.Pool("judge", 1)
_batch = writing.Batch()
_writing: asyncio.Task[None] | None = None


def note_score(record: Record, item: str, value: float, judged_by: str) -> None:
    _scores.labels(record.project, item).observe(value)
    _batch.scores.append((record, value, judged_by))


def note_example(example: Example) -> None:
    _batch.examples.append(example)


def note_outcome(project: str, step: str, outcome: str) -> None:
    """Every step ends with this, which also sees to it that what was noted is written."""
    global _writing
    _samples.labels(project, step, outcome).inc()
    _batch.counts[Counted(project, datetime.now(UTC).date(), step, outcome)] += 1
    if _writing is None or _writing.done():
        _writing = asyncio.create_task(_keep_writing())


async def close(seconds: float) -> None:
    if _writing:
        await asyncio.wait([_writing], timeout=seconds)


async def _keep_writing() -> None:
    global _batch
    while _batch:
        await asyncio.sleep(WRITE_SECONDS)
        batch, _batch = _batch, writing.Batch()
        try:
            await _pool.run(writing.write, batch)
        except Unavailable:
            # It cannot grow far meanwhile: with no database, the judge can hold no money and so makes no call.
            _batch.add(batch)
        except Exception:
            log.exception("Could not write %d of the judge's scores", len(batch.scores))
