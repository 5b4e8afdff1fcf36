"""Values that a process keeps in memory, and loads again when their topic is touched."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from django.conf import settings
from django.db import connection, transaction
from django.db.models import F
from django.db.models.functions import Greatest

from routingplane.core import database
from routingplane.core.models import Stamp

log = logging.getLogger(__name__)
T = TypeVar("T")
INTERVAL = 0.25
FROZEN_AFTER_TICKS = 12

_all: list["Watched[Any]"] = []
_polling = False


class Watched(Generic[T]):
    """A web process answers from memory while a thread polls. Any other asks the database each time."""

    def __init__(self, topic: str, load: Callable[[], T]) -> None:
        self.topic, self._load = topic, load
        self.token: int | None = None
        self._value: T | None = None
        self._lock = threading.RLock()
        _all.append(self)

    def get(self) -> T:
        value = self._value
        return value if _polling and value is not None else self.fresh()

    def fresh(self) -> T:
        """As the database has it now; failing that, the last good value."""
        try:
            with database.required(), self._lock:
                token = Stamp.objects.filter(topic=self.topic).values_list("token", flat=True).first() or 0
                if token != self.token or self._value is None or settings.DEBUG:
                    self._value, self.token = self._load(), token
        except Exception:
            if self._value is None:
                raise
            if not database.is_down():
                log.exception("Could not load the %s again, so the last good copy stays", self.topic)
        assert self._value is not None
        return self._value


def touch(topic: str, **value: Any) -> None:
    """Call in the transaction that changes the topic. It shows here on commit, and elsewhere within a second."""
    # The clock keeps a token from being used again after a rollback or a restore.
    now = time.time_ns() // 1000
    if not Stamp.objects.filter(topic=topic).update(token=Greatest(F("token") + 1, now), **value):
        Stamp.objects.update_or_create(topic=topic, defaults={"token": now, **value})
    if _polling:
        transaction.on_commit(lambda: [each.fresh() for each in _all if each.topic == topic])


def touch_all() -> None:
    for topic in sorted({each.topic for each in _all}):
        touch(topic)


def start_polling() -> None:
    """Warm every value, then keep them fresh. With DEBUG on, nothing is kept."""
    global _polling
    if settings.DEBUG or _polling:
        return
    poller = _Poller()
    poller.poll()
    connection.close()
    _polling = True
    threading.Thread(target=poller.run, name="poller", daemon=True).start()
    if database.is_postgres():
        threading.Thread(target=poller.guard, name="watchdog", daemon=True).start()


class _Poller:
    def __init__(self) -> None:
        self.ticks_waiting: int | None = None
        self.ticks_down = 0

    def poll(self) -> None:
        self.ticks_waiting = 0
        try:
            tokens = dict(Stamp.objects.values_list("topic", "token"))
            database.check_writable()
        except database.OUTAGE:
            database.mark(down=True)
            connection.close()
            return
        finally:
            self.ticks_waiting = None
        database.mark(down=False)
        for each in _all:
            if each.token != tokens.get(each.topic, 0):
                each.fresh()

    def run(self) -> None:
        while True:
            time.sleep(INTERVAL)
            try:
                self.poll()
            except Exception:
                log.exception("Polling for changes failed")

    def guard(self) -> None:
        while True:
            time.sleep(INTERVAL)
            self.tick()

    def tick(self) -> None:
        # Ticks are counted, not seconds, so that a pause of this process is not taken for one of the database.
        self.ticks_down = self.ticks_down + 1 if database.is_down() else 0
        if self.ticks_down == FROZEN_AFTER_TICKS:
            # A pooler may refuse the poll at once, and still keep an earlier request waiting for its server.
            database.hang_up()
        if (ticks := self.ticks_waiting) is not None:
            self.ticks_waiting = ticks + 1 if self.ticks_waiting is not None else None
            if ticks >= FROZEN_AFTER_TICKS:
                database.mark(down=True)
                database.hang_up()
