"""Where each conversation's prompt cache would be under a candidate policy, as a replay goes forward in time."""

from datetime import datetime, timedelta
from typing import NamedTuple

from cachetools import LRUCache
from msgspec.structs import replace

from routingplane.audit.record import Record
from rules.engine.fit import Model
from rules.engine.pricing import rounded
from rules.engine.request import SessionFacts

MOST_FOLLOWED = 50_000
_SHORT, _LONG = timedelta(minutes=5), timedelta(hours=1)


class _Moved(NamedTuple):
    """A session that the candidate has taken elsewhere. `rewrite` is what moving it after its last call would cost."""

    item: str
    cached: dict[str, int]
    warm_until: datetime
    rewrite: int


class MovedSessions:
    """Until the candidate moves a session, its records say where it is warm. From then on, this does."""

    def __init__(self) -> None:
        self._moved: LRUCache[tuple[str, str | None], _Moved] = LRUCache(MOST_FOLLOWED)

    def facts_of(self, record: Record) -> SessionFacts | None:
        session = record.facts.session
        if not session or not (moved := self._moved.get((record.project, record.request.session_id))):
            return session
        # A pause that let the real cache lapse would have let these lapse too.
        cached = moved.cached if session.cached else {}
        item = moved.item if moved.item in cached else None
        return replace(session, item=item, last_item=moved.item, cached=cached)

    def note(self, record: Record, session: SessionFacts | None, was: Model, now: Model) -> int:
        """Follow a call from `was` to `now`. Answers how many tokens that it read from the cache it would not have."""
        tokens = record.settlement.call.tokens if record.settlement else None
        key = (record.project, record.request.session_id)
        if not (tokens and key[1]) or (was.id == now.id and key not in self._moved):
            return 0
        there = session.cached if session else {}
        lasts = _LONG if tokens.cache_write_1h else _SHORT
        rewrite = 0
        if was.id != now.id and now.price and (tokens.cache_read or tokens.cache_write):
            rewrite = rounded(now.price.cache_worth(tokens.input, tokens.input))
        cached = there | {now.id: tokens.input} if now.caches else there
        self._moved[key] = _Moved(now.id, cached, record.created_at + lasts, rewrite)
        # What a first call reads is an opening that many sessions share, which the other item would have too.
        own = min(tokens.cache_read, record.facts.session.cached.get(was.id, 0)) if record.facts.session else 0
        return max(0, own - there.get(now.id, 0))

    def warm_at(self, moment: datetime) -> list[int]:
        """For each session that is warm at this moment and would be moved, what writing its cache again costs."""
        return [each.rewrite for each in self._moved.values() if each.rewrite and each.warm_until >= moment]
