"""A web process's watch on the database: what has changed, and whether the database answers at all."""

import logging
import threading
import time

from django.db import connection

from routingplane.core import caches, database

log = logging.getLogger(__name__)
INTERVAL = 0.25
FROZEN_AFTER_TICKS = 12


def start() -> "Poller":
    """Load every cached value, then keep them fresh."""
    poller = Poller()
    poller.poll()
    connection.close()
    caches.trust_memory()
    threading.Thread(target=poller.run, name="poller", daemon=True).start()
    if database.is_postgres():
        threading.Thread(target=poller.guard, name="watchdog", daemon=True).start()
    return poller


class Poller:
    def __init__(self) -> None:
        self.ticks_waiting: int | None = None
        self.ticks_down = 0
        # Of the values that are now in memory.
        self.tokens: dict[str, int] | None = None

    def poll(self) -> None:
        self.ticks_waiting = 0
        try:
            tokens = caches.read_tokens()
            database.check_writable()
        except database.OUTAGE:
            database.mark(down=True)
            connection.close()
            return
        finally:
            self.ticks_waiting = None
        database.mark(down=False)
        caches.refresh(tokens)
        self.tokens = tokens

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
