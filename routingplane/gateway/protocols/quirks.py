"""What is peculiar to a model, whoever hosts it. A model that is not recognised is taken to accept everything."""

import re
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from rules.engine.vocabulary import EFFORTS, Effort


class Quirks(Struct, frozen=True):
    # These depend on the vendor too, and the gateway fills them in.
    limit_field: str = "max_tokens"
    cloud: str | None = None
    short_call_ids: bool = False
    needs_reasoning_content: bool = False
    chat_cache_marks: bool = False

    family: str = ""
    # The efforts that it takes, least first; empty if they are not known.
    efforts: tuple[Effort, ...] = ()
    # The one way in which it can be told to think, if it has only one.
    thinking: Literal["budget", "adaptive", "level"] | None = None
    always_thinks: bool = False
    # On chat, beside tools, an effort must be left out or must be "none".
    effort_beside_tools: Literal["any", "absent", "none"] = "any"
    sampling: Literal["any", "one", "without_thinking", "never"] = "any"
    refuses_prefill: bool = False
    refuses_forced_tool: bool = False
    refuses_stop: bool = False
    refuses_strict_tools: bool = False
    refuses_format_beside_tools: bool = False
    # It takes tool results that hold media or an error flag, where the protocol has a place for those.
    rich_results: bool = True
    # On Converse, what may stand in one turn with a tool's result.
    beside_results: Literal["anything", "no_documents", "nothing"] = "anything"
    needs_call_signature: bool = False
    has_phases: bool = False


_CLAUDE = re.compile(r"claude-(?:([a-z]+)-)?(\d)(?!\d)(?:[-.](\d)(?!\d))?")
_GPT = re.compile(r"gpt-(\d)(?!\d)(?:\.(\d+))?")
_GEMINI = re.compile(r"gemini-(\d)(?!\d)(?:\.(\d))?")
_O_SERIES = re.compile(r"(^|/)o\d($|-)")
_MISTRAL = re.compile(r"(mi|magi|mini|dev|code)stral|mixtral|pixtral")
_OTHERS = re.compile(r"nova|deepseek|kimi|gpt-oss|llama|qwen|gemma|glm|minimax|command|grok")
_USUAL: tuple[Effort, ...] = ("low", "medium", "high")


def _claude(line: str | None, version: tuple[int, int]) -> Quirks:
    return Quirks(
        family="claude",
        efforts=(*_USUAL, "xhigh", "max") if version >= (4, 7) else (*_USUAL, "max"),
        thinking="adaptive" if version >= (4, 7) else "budget" if version < (4, 6) else None,
        sampling="never" if version >= (4, 7) else "one" if version >= (4, 1) else "any",
        refuses_prefill=version >= (4, 6),
        refuses_forced_tool=version >= (5, 1) if line == "fable" else version >= (5, 5) and line != "haiku",
        refuses_strict_tools=version < (4, 5),
        beside_results="no_documents",
    )


def _gpt(name: str, version: tuple[int, int]) -> Quirks:
    if version < (5, 0):
        return Quirks(family="gpt")
    least: Effort = "none" if version >= (5, 1) else "minimal"
    return Quirks(
        family="gpt",
        efforts=EFFORTS if version >= (5, 6) else (least, *_USUAL, "xhigh") if version >= (5, 2) else (least, *_USUAL),
        effort_beside_tools="none" if version >= (5, 6) else "absent" if version >= (5, 4) else "any",
        sampling="any" if "chat" in name else "without_thinking",
        refuses_stop="astra" in name or "luna" in name,
        has_phases=version >= (5, 3),
    )


def _gemini(name: str, version: tuple[int, int]) -> Quirks:
    if version < (3, 0):
        return Quirks(
            family="gemini",
            thinking="budget",
            always_thinks="pro" in name,
            refuses_format_beside_tools=True,
            rich_results=False,
        )
    efforts = ("minimal", *_USUAL) if "pro" not in name else _USUAL if version > (3, 0) else ("low", "high")
    return Quirks(family="gemini", thinking="level", efforts=efforts, needs_call_signature=True)


@lru_cache(maxsize=16_384)
def model_quirks(model: str) -> Quirks:
    name = model.lower()
    if found := _CLAUDE.search(name):
        return _claude(found[1], (int(found[2]), int(found[3] or 0)))
    if found := _GPT.search(name):
        return _gpt(name, (int(found[1]), int(found[2] or 0)))
    if found := _GEMINI.search(name):
        return _gemini(name, (int(found[1]), int(found[2] or 0)))
    if _O_SERIES.search(name):
        return Quirks(family="gpt", efforts=_USUAL, sampling="never")
    if _MISTRAL.search(name):
        return Quirks(family="mistral", short_call_ids=True, rich_results=False, beside_results="nothing")
    if found := _OTHERS.search(name):
        family = found[0]
        return Quirks(
            family=family,
            efforts=_USUAL if family == "gpt-oss" else (),
            rich_results=family == "nova",
            beside_results="nothing" if family == "llama" else "anything",
        )
    return Quirks()
