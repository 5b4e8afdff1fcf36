"""Published policies, compiled and kept in memory. Redis holds a shared copy of the live one."""

import threading
from collections import OrderedDict
from typing import Any

from django.core.cache import caches

from routingplane.core import database, redis, threads
from routingplane.core.caches import Cached
from routingplane.core.jobs import job
from rules.engine.document import Document
from rules.engine.policy import Policy
from rules.engine.stored import read_stored
from rules.learning import registry
from rules.learning.scoring import Scorer
from rules.models import Version

TOPIC = "policy"
SHARED_KEY = "policy"
SHARED_SECONDS = 300
_KEPT = 8

_compiled: OrderedDict[tuple[int, str], "Snapshot"] = OrderedDict()
_lock = threading.Lock()


class Snapshot(Policy):
    """A policy with its trained routers loaded."""

    def __init__(
        self,
        document: Document,
        environment: dict[str, str],
        version: int = 0,
        scorers: dict[str, Scorer] | None = None,
    ) -> None:
        super().__init__(document, environment, version)
        self._environment = environment
        self.scorers = scorers or {name: registry.scorer(name) for name in self.routers}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is compiled again, without the database."""
        return Snapshot, (self.document, self._environment, self.version, self.scorers)


def document_of(version: Version) -> Document:
    return read_stored(version.document)


def _compile(version: Version) -> Snapshot:
    # The time is part of the key since a restored database uses numbers again.
    key = (version.number, version.created_at.isoformat())
    with _lock:
        if key in _compiled:
            _compiled.move_to_end(key)
            return _compiled[key]
    if (shared := _shared()) and (shared["number"], shared["digest"]) == (version.number, version.digest):
        version.document = shared["document"]
    compiled = Snapshot(document_of(version), version.environment, version.number)
    with _lock:
        _compiled[key] = compiled
        while len(_compiled) > _KEPT:
            _compiled.popitem(last=False)
    return compiled


def _shared() -> dict[str, Any] | None:
    return caches["shared"].get(SHARED_KEY) if redis.available() else None


live = Cached(TOPIC, lambda: _compile(Version.objects.defer("document").latest("number")))


def at(number: int) -> Snapshot:
    """The policy as it was in one version."""
    if (current := live.get()).version == number:
        return current
    with database.required():
        return _compile(Version.objects.defer("document").get(number=number))


async def fetch(number: int) -> Snapshot:
    """`at`, for a request."""
    current = live.get()
    return current if current.version == number else await threads.run(at, number)


@job()
def share() -> None:
    if redis.available():
        version = Version.objects.values("number", "digest", "document").latest("number")
        caches["shared"].set(SHARED_KEY, version, SHARED_SECONDS)
