"""Follows the ledger in the order of its ids, and adds each entry to the sums once. No request waits for this."""

import time
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import blake2b
from itertools import islice
from operator import itemgetter, neg

from django.db import connection, transaction
from django.db.models import Max

from billing.models import Entry
from billing.spend.layout import METADATA, PERIODS, VIEWS, start_of
from billing.spend.measures import NOTHING, Spend, Totals, measure, spending
from billing.spend.models import Progress, Sum
from routingplane.core import database
from routingplane.core.bulk import Insert
from routingplane.core.sums import sum_by_key

BATCH = 2000
# The more entries are summed at once, the fewer rows are written for each. On SQLite, requests wait for a batch.
POSTGRES_BATCH = 10_000
WAIT_FOR_WRITERS_SECONDS = 2
_GROUPED = ("project", "user_id", "key_id", "item", "requested", "value")
# Each view's values for the columns of `_GROUPED`, from a `Spend` with a blank after its last field.
_VALUES = {
    view: itemgetter(*(Spend._fields.index(name) if name in columns else -1 for name in _GROUPED))
    for view, columns in VIEWS.items()
}
_WRITERS = """
    SELECT virtualtransaction FROM pg_locks
    WHERE relation = 'billing_entry'::regclass AND mode = 'RowExclusiveLock' AND pid IS DISTINCT FROM pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_add = Insert(
    Sum,
    ("id", "view", "period", "starts", *_GROUPED, *Totals._fields),
    f"DO UPDATE SET {', '.join(f'{name} = spend_sum.{name} + excluded.{name}' for name in Totals._fields)}",
)


def fold(seconds: float = float("inf")) -> None:
    """Bring the sums up to date, or as near as `seconds` allow."""
    ends, last = time.monotonic() + seconds, _last_entry()
    if last > Progress.reached() and _earlier_writers_ended():
        while _fold_batch(last) and time.monotonic() < ends:
            pass


def backlog() -> int:
    """About how many entries the sums lack. Reports read those from the ledger."""
    return max(0, _last_entry() - Progress.reached())


def _last_entry() -> int:
    return Entry.objects.aggregate(last=Max("id", default=0))["last"]


def _earlier_writers_ended() -> bool:
    """On PostgreSQL, an entry can commit after one with a higher id, and would then be passed over.

    A writer locks the table before it takes an id. So once the present writers have ended, no lower id can appear.
    """
    if not database.is_postgres():
        return True
    ends, writers = time.monotonic() + WAIT_FOR_WRITERS_SECONDS, _writers()
    while writers and time.monotonic() < ends:
        time.sleep(0.02)
        writers &= _writers()
    return not writers


def _writers() -> set[tuple[str]]:
    with connection.cursor() as cursor:
        cursor.execute(_WRITERS)
        return set(cursor.fetchall())


def _locked_progress() -> Progress:
    return Progress.objects.select_for_update().get_or_create(id=1)[0]


@transaction.atomic
def _fold_batch(last: int) -> bool:
    """Says whether more entries wait."""
    progress = _locked_progress()
    if progress.last_entry >= last:
        return False
    entries = spending().filter(id__gt=progress.last_entry, id__lte=last).order_by("id")
    size = POSTGRES_BATCH if database.is_postgres() else BATCH
    batch = list(measure(entries[:size]))
    _store(batch)
    progress.last_entry = batch[-1].id if len(batch) == size else last
    progress.save()
    return progress.last_entry < last


def _groups(spend: Spend) -> Iterator[tuple[str, ...]]:
    """Each view that the entry counts in, with its values for the columns of `_GROUPED`."""
    fields = (*spend, "")
    for view, values in _VALUES.items():
        yield view, *values(fields)
    for name, value in spend.metadata.items():
        if value:
            yield METADATA + name, spend.project, "", "", "", "", value


def _store(spends: Iterable[Spend]) -> list[str]:
    """Returns the ids of the sums that it changed."""
    by_hour = ((start_of("hour", each.period_at), each) for each in spends)
    hours = sum_by_key(((hour, group), each.totals) for hour, each in by_hour for group in _groups(each))
    start_of_hours = cache(start_of)
    sums = sum_by_key(
        ((view, period, start_of_hours(period, hour), *values), totals)
        for (hour, (view, *values)), totals in hours.items()
        for period in PERIODS
    )
    # The key's own text could be longer than an index allows.
    rows: list[tuple] = [
        (blake2b(ascii(key).encode(), digest_size=16).hexdigest(), *key, *each) for key, each in sums.items()
    ]
    for start in range(0, len(rows), BATCH):
        _add(rows[start : start + BATCH])
    return [row[0] for row in rows]


def erase_user(user_id: str, stand_in: str) -> None:
    """Moves a user's sums to the stand-in. Call in the transaction that gave their entries that id, afterwards."""
    summed = spending().filter(user_id=stand_in, id__lte=_locked_progress().last_entry).exclude(user_id="")
    spends = measure(summed)
    while batch := list(islice(spends, BATCH)):
        _store(batch)
        changed = _store(_taken_back(each, user_id) for each in batch)
        for start in range(0, len(changed), BATCH):
            emptied = Sum.objects.filter(id__in=changed[start : start + BATCH], **NOTHING._asdict())
            emptied.exclude(user_id="", value="").delete()


def _taken_back(spend: Spend, user_id: str) -> Spend:
    """The opposite of the entry as it was before the erasure."""
    metadata = {name: user_id if value == spend.user_id else value for name, value in spend.metadata.items()}
    return spend._replace(user_id=user_id, metadata=metadata, totals=Totals(*map(neg, spend.totals)))
