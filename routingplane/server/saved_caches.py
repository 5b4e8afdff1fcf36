"""An encrypted copy of what web processes keep in memory: the policy, keys, projects and so on.

A process that replaces a crashed one while PostgreSQL is away starts from this copy. `serve` makes a new, empty folder
for it at each start, so a copy never outlives the server that wrote it.
"""

import logging
import os
import threading
import time
from pathlib import Path

from cryptography.fernet import InvalidToken

from routingplane.core import caches, database
from routingplane.core.polling import Poller
from rules.catalog.secrets import cipher

log = logging.getLogger(__name__)
VARIABLE = "ROUTINGPLANE_SAVED_CACHES"
SHORTEST_PAUSE_SECONDS = 1
# A large installation saves less often, so that saving never takes more than this share of a core.
CPU_SHARE = 0.005
_PURPOSE = "saved caches"


def start(poller: Poller) -> None:
    if not database.is_postgres() or VARIABLE not in os.environ:
        return
    path = Path(os.environ[VARIABLE])
    if database.is_down():
        _restore(path)
    threading.Thread(target=_keep_saving, args=(path, poller), name="saved-caches", daemon=True).start()


def _restore(path: Path) -> None:
    try:
        caches.import_all(cipher(_PURPOSE).decrypt(path.read_bytes()))
    except (OSError, InvalidToken):
        log.error("The database is away and there is no saved policy, so this process cannot route until it is back")
    else:
        log.warning("The database is away, so this process starts from the saved policy and keys")


def _keep_saving(path: Path, poller: Poller) -> None:
    saved = None
    while True:
        began = time.thread_time()
        if poller.tokens != saved:
            saved = poller.tokens
            try:
                _save(path)
            except Exception:
                log.exception("Could not save the policy and keys for a restart during an outage")
        time.sleep(max(SHORTEST_PAUSE_SECONDS, (time.thread_time() - began) / CPU_SHARE))


def _save(path: Path) -> None:
    unfinished = path.with_suffix(f".{os.getpid()}")
    unfinished.write_bytes(cipher(_PURPOSE).encrypt(caches.export_all()))
    unfinished.replace(path)
