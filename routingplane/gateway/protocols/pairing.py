"""Tool calls and their results, with ids that a provider takes. The same history is always repaired the same way."""

import re
from collections import deque
from hashlib import sha256
from typing import Generic, TypeVar

from msgspec import Struct

from routingplane.gateway.protocols.quirks import Quirks
from routingplane.gateway.protocols.signatures import bare_id

T = TypeVar("T")
# Said only where the provider takes no request without it.
NO_RESULT = "No result was given."
NO_TEXT = "."
GO_ON = "Continue."

_SHORT = re.compile(r"[A-Za-z0-9]{9}")


def id_pattern(usual: re.Pattern[str], quirks: Quirks) -> re.Pattern[str]:
    return _SHORT if quirks.short_call_ids else usual


class Slot(Struct, Generic[T]):
    """The place of one call's result."""

    id: str
    result: T | None = None


class Pairing(Generic[T]):
    """Is told of each call and result in the history's order. `unique` renames an id that was used before."""

    def __init__(self, pattern: re.Pattern[str], *, unique: bool) -> None:
        self._pattern, self._unique = pattern, unique
        self._seen: dict[str, int] = {}
        self._waiting: dict[str, Slot[T]] = {}
        # Further calls of one turn that have the same id.
        self._twins: dict[str, deque[Slot[T]]] = {}
        self._turn: list[Slot[T]] = []
        self._in_turn: set[str] = set()

    def call(self, given: str) -> str:
        """The id to send."""
        given = sent = bare_id(given)
        repeats = self._seen.get(given, 0)
        self._seen[given] = repeats + 1
        twin = given in self._in_turn
        if not self._pattern.fullmatch(given) or twin or (repeats and self._unique):
            made = sha256(f"{repeats} {given}".encode()).hexdigest()
            sent = made[:9] if self._pattern is _SHORT else f"call_{made[:24]}"
        slot: Slot[T] = Slot(sent)
        if twin:
            self._twins.setdefault(given, deque()).append(slot)
        else:
            # A result answers the latest turn that used its id.
            self._waiting[given] = slot
            if repeats:
                self._twins.pop(given, None)
        self._in_turn.add(given)
        self._turn.append(slot)
        return sent

    def end_turn(self) -> list[Slot[T]]:
        """The slots of the calls since the last end. Results may fill them at any later point."""
        slots, self._turn = self._turn, []
        self._in_turn.clear()
        return slots

    def slot_for(self, given: str) -> Slot[T] | None:
        """None for a result that no call is waiting for."""
        if slot := self._waiting.pop(given := bare_id(given), None):
            return slot
        return twins.popleft() if (twins := self._twins.get(given)) else None
