"""Keeps a rollout's evidence. Each observation is read once, with the one row of its witness, and then deleted."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta
from hashlib import blake2b

import msgspec
from django.db import transaction

from routingplane.core.bulk import Insert
from rules.engine.rollouts import user_unit
from trials.models import ObservationBatch, Rollout, Witness
from trials.rollouts.statistics import MEASURES, Evidence, Observation, Point, Totals, estimates

# Calls that were under way when a rollout ended still count in its figures for this long.
LATE = timedelta(hours=1)
MOST_POINTS = 200
_BATCHES = 100
_ROWS_AT_ONCE = 2000
_save = Insert(Witness, ("id", "rollout", "totals"), "DO UPDATE SET totals = excluded.totals")


def witness_id(rollout: str, unit: str) -> str:
    return blake2b(f"{rollout}\0{unit}".encode(), digest_size=16).hexdigest()


def note(observations: Iterable[tuple[str, Observation]]) -> None:
    """Each comes with its rollout's id. Call in the transaction that writes what was observed, so it counts once."""
    by_rollout = defaultdict(list)
    for rollout, observation in observations:
        by_rollout[rollout].append(observation)
    ObservationBatch.objects.bulk_create(
        ObservationBatch(rollout=rollout, observations=msgspec.json.encode(some).decode())
        for rollout, some in by_rollout.items()
    )


def of(rollout: Rollout) -> Evidence:
    return msgspec.convert(rollout.evidence, Evidence)


def points_of(rollout: Rollout) -> list[Point]:
    return msgspec.convert(rollout.points, list[Point])


def fold(now: datetime) -> bool:
    """Add some of the waiting observations to their rollouts. Says whether more may wait."""
    waiting = defaultdict(list)
    for number, rollout in ObservationBatch.objects.order_by("id").values_list("id", "rollout")[:_BATCHES]:
        waiting[rollout].append(number)
    for rollout, numbers in waiting.items():
        _fold(rollout, numbers, now)
    return sum(map(len, waiting.values())) == _BATCHES


@transaction.atomic
def _fold(rollout_id: str, numbers: list[int], now: datetime) -> None:
    rollout = Rollout.objects.select_for_update().filter(id=rollout_id).first()
    # They are read under the lock, since another worker may have taken them.
    batches = ObservationBatch.objects.filter(id__in=numbers)
    if rollout and not (rollout.ended_at and rollout.ended_at < now - LATE):
        by_witness = defaultdict(list)
        for text in batches.order_by("id").values_list("observations", flat=True):
            for each in msgspec.json.decode(text, type=list[Observation]):
                by_witness[each.witness].append(each)
        evidence, ids = of(rollout), list(by_witness)
        for start in range(0, len(ids), _ROWS_AT_ONCE):
            _add(rollout_id, evidence, {each: by_witness[each] for each in ids[start : start + _ROWS_AT_ONCE]})
        rollout.evidence = msgspec.to_builtins(evidence)
        if not rollout.ended_at:
            _add_point(rollout, evidence, now)
        rollout.save(update_fields=["evidence", "points"])
    batches.delete()


def _add(rollout: str, evidence: Evidence, by_witness: dict[str, list[Observation]]) -> None:
    stored, rows = dict(Witness.objects.filter(id__in=by_witness).values_list("id", "totals")), []
    for witness, observations in by_witness.items():
        totals = msgspec.json.decode(stored.get(witness, "{}"), type=Totals)
        evidence.add(totals, observations)
        rows.append((witness, rollout, msgspec.json.encode(totals).decode()))
    _save(rows)


def _add_point(rollout: Rollout, evidence: Evidence, now: datetime) -> None:
    """The last point is always the present. The others are kept about evenly spaced, and few."""
    points, at = rollout.points, now.timestamp()
    if len(points) > 1 and points[-1]["at"] - points[-2]["at"] < (at - points[0]["at"]) / MOST_POINTS:
        points.pop()
    if len(points) >= MOST_POINTS:
        del points[1::2]
    points.append(msgspec.to_builtins(Point(at, {name: estimates(evidence, name) for name in MEASURES})))


def prune(now: datetime) -> None:
    """Deletes a batch of the witnesses of each rollout that has ended. Its sums stay."""
    for rollout in Rollout.objects.filter(ended_at__lt=now - LATE).values_list("id", flat=True):
        if ids := list(Witness.objects.filter(rollout=rollout).values_list("id", flat=True)[: 10 * _ROWS_AT_ONCE]):
            Witness.objects.filter(id__in=ids).delete()


def forget(user_id: str) -> int:
    """Deletes a user's own rows. What they added to the sums stays."""
    ids = [witness_id(each, user_unit(user_id)) for each in Rollout.objects.values_list("id", flat=True)]
    return Witness.objects.filter(id__in=ids).delete()[0]
