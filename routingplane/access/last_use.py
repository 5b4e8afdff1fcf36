"""When each key was last used. A request only notes the use in memory, and a thread writes the notes in batches."""

import threading
import time

from cachetools import TTLCache
from django.db import Error, connection
from django.utils import timezone

from routingplane.access.models import ApiKey, KeyUse, number_of

INTERVAL_SECONDS = 1
# A process writes one key's use at most this often, so the stored time may be this much too early.
PRECISION_SECONDS = 60
_BATCH = 500

_used: set[str] = set()
_written: TTLCache[str, bool] = TTLCache(1_000_000, PRECISION_SECONDS)


def note(key_id: str) -> None:
    _used.add(key_id)


def write() -> None:
    """Write the uses noted so far. If the database refuses, they stay noted."""
    due = [key_id for key_id in _used.copy() if key_id not in _written]
    for start in range(0, len(due), _BATCH):
        batch, now = due[start : start + _BATCH], timezone.now()
        # One order in every process, so that two batches cannot deadlock.
        numbers = (
            ApiKey.objects.filter(pk__in=[number_of(key_id) for key_id in batch])
            .order_by("pk")
            .values_list("pk", flat=True)
        )
        uses = [KeyUse(key_id=number, at=now) for number in numbers]
        KeyUse.objects.bulk_create(uses, update_conflicts=True, update_fields=["at"], unique_fields=["key"])
        _written.update(dict.fromkeys(batch, True))
    _used.difference_update([key_id for key_id in _used.copy() if key_id in _written])


def start_writing() -> None:
    """Call once in each web process."""
    threading.Thread(target=_keep_writing, name="key-uses", daemon=True).start()


def _keep_writing() -> None:
    while True:
        time.sleep(INTERVAL_SECONDS)
        try:
            write()
        except Error:
            # The database is away. The next turn connects again.
            connection.close()
