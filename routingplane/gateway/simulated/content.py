"""What the simulated provider answers, whatever the protocol."""

import math
import re
from typing import NamedTuple
from zlib import crc32

import msgspec

from routingplane.gateway.judging.question import is_for_judge
from routingplane.gateway.protocols.fields import join, read_json
from routingplane.gateway.selector import INSTRUCTIONS, Selection

DIMENSIONS = 64
_NOTICE = (
    "[Simulated answer] No language model read your request. It was routed, held and settled like a real one. "
    "Give a provider a real address and key in the admin to get real answers."
)
_VERDICT = '{"reason": "Simulated: no model read the answer.", "score": 8}'


class Said(NamedTuple):
    """Each word counts as one token. `cut` means that the output limit ended it."""

    words: list[str]
    cut: bool
    input_tokens: int


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))


def _selected(question: str) -> str:
    """The candidates that share most words with the query."""
    selection = read_json(question.encode(), msgspec.json.Decoder(Selection))
    asked = _words(selection.query)
    shared = {candidate.id: len(asked & _words(candidate.text)) for candidate in selection.candidates}
    ids = sorted((name for name in shared if shared[name]), key=lambda name: -shared[name])
    return join({"simulated": True, "ids": ids}).decode()


def say(prompt: str, input_tokens: int, limit: int | None) -> Said:
    """`prompt` has the question first and the system text last."""
    if prompt.endswith(INSTRUCTIONS):
        text = _selected(prompt.removesuffix(INSTRUCTIONS))
    else:
        text = _VERDICT if is_for_judge(prompt) else _NOTICE
    words = re.findall(r"\S+\s*", text)
    return Said(words[:limit], len(words) > (limit or math.inf), input_tokens)


def vector(text: str, dimensions: int | None) -> list[float]:
    """Of length one. Texts that share words get vectors that lie close."""
    counts = [0] * (dimensions or DIMENSIONS)
    for word in _words(text) or {text}:
        counts[crc32(word.encode()) % len(counts)] += 1
    length = math.hypot(*counts)
    return [count / length for count in counts]
