"""Values that a process keeps in memory, and loads again when their topic is touched.

A web process answers from memory while a thread polls for changes (see `polling`). Any other process asks the
database for the topic's token each time.
"""

import logging
import pickle
import threading
import time
from collections.abc import Callable, Collection
from datetime import timedelta
from functools import partial
from typing import Any, Generic, TypeVar

from django.conf import settings
from django.db import connection, transaction
from django.db.models import F
from django.db.models.functions import Greatest

from routingplane.core import database, threads
from routingplane.core.models import Change, Stamp
from routingplane.core.queues import BatchQueue

log = logging.getLogger(__name__)
T = TypeVar("T")
# Past this many changes, loading everything is as quick.
MOST_CHANGES = 500
CHANGES_KEPT = timedelta(minutes=10)
# However many requests name unknown keys or projects, a process looks for new rows no more often than this.
LOOK_SECONDS = 0.02

_all: list["Cached[Any]"] = []
_polled = False
_looks = threads.Pool("look", 1)


class Cached(Generic[T]):
    """With `update(value, keys)`, a change that names its rows costs only those rows."""

    def __init__(self, topic: str, load: Callable[[], T], update: Callable[[T, set[str]], T] | None = None) -> None:
        self.topic, self._load, self._update = topic, load, update
        self.token: int | None = None
        self.value: T | None = None
        self._lock = threading.RLock()
        _all.append(self)

    def get(self) -> T:
        value = self.value
        if _polled and value is not None:
            return value
        if _polled and not threads.may_block():
            raise database.unavailable()
        return self.fresh()

    def fresh(self) -> T:
        """As the database has it now; failing that, the last good value."""
        try:
            with database.required(), self._lock:
                token = read_tokens().get(self.topic, 0)
                if token != self.token or self.value is None or settings.DEBUG:
                    self.value, self.token = self._as_of(token), token
        except Exception:
            if self.value is None:
                raise
            if not database.is_down():
                log.exception("Could not load the %s again, so the last good copy stays", self.topic)
        assert self.value is not None
        return self.value

    def _as_of(self, token: int) -> T:
        if self._update and self.value is not None and (keys := _changed_keys(self.topic, self.token or 0, token)):
            return self._update(self.value, keys)
        return self._load()


class CachedRows(Cached[dict[str, T]]):
    """A table by key. `load_rows(keys)` gives those of the rows that exist, and all rows for None."""

    def __init__(self, topic: str, load_rows: Callable[[Collection[str] | None], dict[str, T]]) -> None:
        super().__init__(topic, partial(load_rows, None), self._with_changes)
        self._load_rows = load_rows
        self._misses = BatchQueue(self._look_again, _looks)
        self._looked = 0.0

    async def find(self, key: str) -> T | None:
        """A row that another process has only just made is found too."""
        row = self.get().get(key)
        if row is None and _polled and not database.is_down():
            return await self._misses.submit(key)
        return row

    def _look_again(self, keys: list[str]) -> list[T | None]:
        time.sleep(max(0, self._looked + LOOK_SECONDS - time.monotonic()))
        self._looked = time.monotonic()
        rows = self.fresh()
        return [rows.get(key) for key in keys]

    def _with_changes(self, rows: dict[str, T], keys: set[str]) -> dict[str, T]:
        # A copy, since other threads may be going through the old one.
        found, rows = self._load_rows(keys), rows.copy()
        for key in keys - found.keys():
            rows.pop(key, None)
        rows.update(found)
        return rows


def read_tokens() -> dict[str, int]:
    """Each topic's token. It is asked for all the time, and the ORM would take ten times as long to write the query."""
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT topic, token FROM {Stamp._meta.db_table}")
        return dict(cursor.fetchall())


def _changed_keys(topic: str, since: int, until: int) -> set[str] | None:
    """The rows that changed between two tokens, or None if some change in between did not name its rows."""
    changes = Change.objects.filter(topic=topic, token__gt=since, token__lte=until).order_by("token")
    keys: set[str] = set()
    for previous, token, named in changes.values_list("previous", "token", "keys")[:MOST_CHANGES]:
        if previous != since:
            return None
        since = token
        keys.update(named)
    return keys if since == until and len(keys) <= MOST_CHANGES else None


@transaction.atomic(savepoint=False)
def touch(topic: str, *keys: str, **value: Any) -> None:
    """Call in the transaction that changes the topic, with the keys of the rows that change if they are known.

    The change shows in this process on commit, and elsewhere within a second.
    """
    stamps = Stamp.objects.filter(topic=topic)
    # The clock keeps a token from being used again after a rollback or a restore.
    now = time.time_ns() // 1000
    if keys:
        previous = Stamp.objects.select_for_update().get_or_create(topic=topic)[0].token
        token = max(previous + 1, now)
        stamps.update(token=token, **value)
        Change.objects.create(topic=topic, previous=previous, token=token, keys=keys)
    elif not stamps.update(token=Greatest(F("token") + 1, now), **value):
        Stamp.objects.update_or_create(topic=topic, defaults={"token": now, **value})
    if _polled:
        transaction.on_commit(lambda: [each.fresh() for each in _all if each.topic == topic])


def touch_all() -> None:
    for topic in sorted({each.topic for each in _all}):
        touch(topic)
    Change.objects.filter(token__lt=time.time_ns() // 1000 - CHANGES_KEPT // timedelta(microseconds=1)).delete()


def refresh(tokens: dict[str, int]) -> None:
    """Load again whatever differs from these tokens. With DEBUG on, that is everything."""
    for each in _all:
        if each.token != tokens.get(each.topic, 0) or settings.DEBUG:
            each.fresh()


def trust_memory() -> None:
    """Call once something keeps this process's values fresh."""
    global _polled
    _polled = True


def export_all() -> bytes:
    """Every value, for a process that starts while the database is away. It holds secrets, so encrypt it."""
    return pickle.dumps({each.topic: each.value for each in _all})


def import_all(exported: bytes) -> None:
    """Fill the values that could not be loaded. `exported` is unpickled, so it must be known to be our own."""
    values = pickle.loads(exported)
    for each in _all:
        if each.value is None:
            each.value = values.get(each.topic)
