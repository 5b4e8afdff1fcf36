"""Prompt patterns. A decision keeps the digests of those that matched, so that it replays without the prompt."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import re2

_GROUP = 64


def _options() -> Any:
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    return options


def digest(pattern: str) -> str:
    return blake2b(pattern.encode(), digest_size=6).hexdigest()


def check_pattern(pattern: str) -> str | None:
    """What is wrong with the pattern, if anything."""
    try:
        re2.compile(pattern.encode(), _options())
    except re2.error as error:
        reason = error.args[0]
        return reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)
    return None


class _Group:
    """Patterns tested together, in one pass over the prompt."""

    def __init__(self, patterns: list[str]) -> None:
        self.patterns = patterns
        self.digests = [digest(pattern) for pattern in patterns]
        self.together = re2.Set.SearchSet(_options())
        try:
            # RE2 answers "no match" when a set runs out of memory. Every text has an end, so its absence tells.
            # The empty pattern would too, but it matches at each byte, which doubles the time.
            for pattern in (*patterns, r"\z"):
                self.together.Add(pattern.encode())
            self.together.Compile()
        except re2.error:
            self.together = None

    def matches(self, prompt: bytes) -> list[str]:
        found = self.together and self.together.Match(prompt)
        if not found:
            found = [n for n, pattern in enumerate(self.patterns) if re2.search(pattern.encode(), prompt, _options())]
        elif len(found) == 1:
            return []
        return [self.digests[index] for index in sorted(found) if index < len(self.digests)]


class Patterns:
    def __init__(self, patterns: Iterable[str]) -> None:
        self.sources = frozenset(patterns)
        ordered = sorted(self.sources)
        self._groups = [_Group(ordered[start : start + _GROUP]) for start in range(0, len(ordered), _GROUP)]
        self.passes = len(self._groups)

    def matches(self, prompt: str) -> tuple[str, ...]:
        if not self._groups:
            return ()
        text = prompt.encode()
        found: list[str] = []
        for group in self._groups:
            found += group.matches(text)
        return tuple(found)
