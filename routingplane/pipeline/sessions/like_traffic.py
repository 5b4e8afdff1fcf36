"""What conversations of one kind usually do: whether they go on, for how long, and how they pause.

A kind is a project, the model asked for, and whether there are tools. Each process learns from the calls that it
settles. Only ratios are used, so a share of the traffic teaches as well as all of it.
"""

import threading
from collections import deque

from cachetools import LRUCache

from routingplane.pipeline.sessions.store import Session
from rules.engine.pricing import Tokens
from rules.engine.request import Request

SHORT_SECONDS, LONG_SECONDS = 300, 3600
# Every count is halved after this many calls, so that old habits fade.
HALF_LIFE = 2000
# A first call that has just been made says nothing yet, unless very many have been.
_MOST_UNANSWERED = 64
_LEAST_PATIENCE, _FIRST_PATIENCE = 2, 30


class Kind:
    def __init__(self) -> None:
        self.calls = 0.0
        self._recent_firsts: deque[float] = deque()
        # Calls that were the first of their session, the second, and the second or any later one.
        self.firsts = self.seconds = self.later = 0.0
        # Sums over the later calls. A pause counts as at most the short lifetime.
        self.added = self.paused = 0.0
        # Sums over all calls. `new` is input that no cache could have had; `kept_by_hour` only a long one could.
        self.output = self.new = self.kept_by_hour = 0.0
        # Over the later calls that used a cache: their number, and the tokens that they read and wrote.
        self.cached_calls = self.read = self.written = 0.0

    def learn(self, before: Session | None, tokens: Tokens, began: float) -> None:
        self.calls, self.output = self.calls + 1, self.output + tokens.output
        if before is None:
            self._recent_firsts.append(began)
            self.new += tokens.input
            self.count_firsts(began)
        else:
            self._learn_later(before, tokens, max(0, began - before.at))
        if self.calls >= 2 * HALF_LIFE:
            vars(self).update({name: value / 2 for name, value in vars(self).items() if isinstance(value, float)})

    def _learn_later(self, before: Session, tokens: Tokens, pause: float) -> None:
        self.later, self.seconds = self.later + 1, self.seconds + (before.calls == 1)
        self.paused += min(pause, SHORT_SECONDS)
        # An input that has shrunk was compacted, and begins anew.
        repeated = before.input if tokens.input >= before.input else 0
        if tokens.cache_read and pause <= SHORT_SECONDS:
            repeated = tokens.cache_read
        self.added += max(0, tokens.input - before.input)
        self.new += tokens.input - (repeated if pause <= LONG_SECONDS else 0)
        self.kept_by_hour += repeated if SHORT_SECONDS < pause <= LONG_SECONDS else 0
        if not (tokens.cache_read or tokens.cache_write):
            # Without marks nothing is learnt about them, so a bad record fades and they are tried again.
            self.cached_calls *= 0.99
        elif before.calls > 1 and pause <= SHORT_SECONDS:
            self.cached_calls += 1
            self.read, self.written = self.read + tokens.cache_read, self.written + tokens.cache_write

    def count_firsts(self, now: float) -> None:
        """Count the first calls that have had time to be followed by a second."""
        patience = max(_LEAST_PATIENCE, 3 * self.paused / self.later) if self.later else _FIRST_PATIENCE
        recent = self._recent_firsts
        while recent and (recent[0] < now - patience or len(recent) > _MOST_UNANSWERED):
            recent.popleft()
            self.firsts += 1

    def chance_of_a_second_call(self, prior: float) -> float:
        return (self.seconds + 2 * prior) / (max(self.firsts, self.seconds) + 2)

    def further_calls(self, made: int) -> float:
        """Conversations have a long tail: one that has had many calls is likely to have as many again."""
        if not made:
            return self.later / max(self.firsts, self.seconds, 1)
        return max(made, self.later / max(self.seconds, 1) - 1)


_kinds: LRUCache[tuple[str | None, str | None, bool], Kind] = LRUCache(20_000)
lock = threading.Lock()


def has_tools(request: Request) -> bool:
    return bool(request.toolsets or (request.needs and request.needs.tools))


def kind_of(request: Request) -> Kind:
    """Hold `lock` while using it."""
    key = (request.project, request.model, has_tools(request))
    if (kind := _kinds.get(key)) is None:
        kind = _kinds[key] = Kind()
    return kind
