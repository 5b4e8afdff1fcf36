"""Read a provider's usage object as it came. Providers disagree on what their totals include."""

from collections.abc import Callable
from typing import Any

from routingplane.core.errors import Invalid
from rules.engine.pricing import Tokens
from rules.engine.vocabulary import MAX_COUNT

# What DeepSeek, proxies of Claude, Moonshot and Mistral call cache hits, directly under `usage`.
_CACHE_HITS = ("prompt_cache_hit_tokens", "cache_read_input_tokens", "cached_tokens", "num_cached_tokens")


class _Counts:
    """One level of a usage object. What is absent or null counts as zero."""

    __slots__ = ("fields", "path", "param")

    def __init__(self, fields: dict[str, Any], path: str, param: str) -> None:
        self.fields, self.path, self.param = fields, path, param

    def __getitem__(self, name: str) -> int:
        value = self.fields.get(name)
        if value is None:
            return 0
        if type(value) not in (int, float) or not 0 <= value <= MAX_COUNT or value % 1:
            raise Invalid(f"`{self.path}.{name}` must be a whole number from 0 to {MAX_COUNT:,}.", self.param)
        return int(value)

    def part(self, name: str) -> "_Counts":
        return self._nested(self.fields.get(name), name)

    def parts(self, name: str, key: str, *values: str) -> "list[_Counts]":
        """The entries of a list whose `key` is one of `values`."""
        entries = self.fields.get(name) or []
        if not isinstance(entries, list):
            raise Invalid(f"`{self.path}.{name}` must be a list.", self.param)
        return [part for entry in entries if (part := self._nested(entry, name)).fields.get(key) in values]

    def _nested(self, fields: Any, name: str) -> "_Counts":
        if fields is not None and not isinstance(fields, dict):
            raise Invalid(f"`{self.path}.{name}` must be an object.", self.param)
        return _Counts(fields or {}, f"{self.path}.{name}", self.param)


def _chat(usage: _Counts) -> Tokens:
    """OpenAI's chat shape, and the many names that compatible servers give to cache hits."""
    details, prompt = usage.part("prompt_tokens_details"), usage["prompt_tokens"]
    read = details["cached_tokens"] or next(filter(None, map(usage.__getitem__, _CACHE_HITS)), 0)
    written = details["cache_write_tokens"] or usage["cache_creation_input_tokens"]
    return Tokens(
        input=prompt,
        # Gemini and xAI leave thinking out of `completion_tokens`: it shows only in the total.
        output=max(usage["completion_tokens"], usage["total_tokens"] - prompt),
        cache_read=read,
        cache_write=_not_also_read(written, read, prompt),
    )


def _not_also_read(written: int, read: int, total: int) -> int:
    """For Gemini, OpenRouter counts the same tokens as written to the cache and as read from it."""
    return min(written, total - read) if max(written, read) <= total else written


def _responses(usage: _Counts) -> Tokens:
    """OpenAI's Responses shape, or the one that a settlement answers with. In both, the input includes the cache."""
    details, total = usage.part("input_tokens_details"), usage["input_tokens"]
    read = details["cached_tokens"] or usage["cache_read_tokens"]
    return Tokens(
        input=total,
        output=max(usage["output_tokens"], usage["total_tokens"] - total),
        cache_read=read,
        cache_write=_not_also_read(details["cache_write_tokens"], read, total) or usage["cache_write_tokens"],
        cache_write_1h=details.part("cache_write_tokens_details")["ttl_12h_tokens"],
    )


def _anthropic(usage: _Counts) -> Tokens:
    # Compaction and an advisor's answers are billed, but left out of the counts at the top.
    steps = [usage, *usage.parts("iterations", "type", "compaction", "advisor_message")]
    read = sum(step["cache_read_input_tokens"] for step in steps)
    written = long_lived = 0
    for step in steps:
        split = step.part("cache_creation")
        for_an_hour = split["ephemeral_1h_input_tokens"]
        long_lived += for_an_hour
        written += step["cache_creation_input_tokens"] or split["ephemeral_5m_input_tokens"] + for_an_hour
    fresh = sum(step["input_tokens"] for step in steps)
    return Tokens(fresh + read + written, sum(step["output_tokens"] for step in steps), read, written, long_lived)


def _input_tokens(usage: _Counts) -> Tokens:
    anthropic = {"cache_read_input_tokens", "cache_creation_input_tokens", "cache_creation", "iterations"}
    return _responses(usage) if anthropic.isdisjoint(usage.fields) else _anthropic(usage)


def _gemini(usage: _Counts) -> Tokens:
    return Tokens(
        input=usage["promptTokenCount"] + usage["toolUsePromptTokenCount"],
        output=usage["candidatesTokenCount"] + usage["thoughtsTokenCount"],
        cache_read=usage["cachedContentTokenCount"],
    )


def _gemini_sdk(usage: _Counts) -> Tokens:
    """Google's Python SDK spells the same fields with underscores."""
    return Tokens(
        input=usage["prompt_token_count"] + usage["tool_use_prompt_token_count"],
        output=usage["candidates_token_count"] + usage["thoughts_token_count"],
        cache_read=usage["cached_content_token_count"],
    )


def _bedrock(usage: _Counts) -> Tokens:
    read = usage["cacheReadInputTokens"] or usage["cacheReadInputTokenCount"]
    written = usage["cacheWriteInputTokens"] or usage["cacheWriteInputTokenCount"]
    long_lived = sum(part["inputTokens"] for part in usage.parts("cacheDetails", "ttl", "1h"))
    return Tokens(usage["inputTokens"] + read + written, usage["outputTokens"], read, written, long_lived)


_SHAPES: dict[str, Callable[[_Counts], Tokens]] = {
    "prompt_tokens": _chat,
    "input_tokens": _input_tokens,
    "promptTokenCount": _gemini,
    "prompt_token_count": _gemini_sdk,
    "inputTokens": _bedrock,
}


def read_usage(usage: dict[str, Any], param: str = "usage") -> Tokens:
    """The tokens that a usage object bills. Its shape is told by the name that it gives to the input."""
    reader = next((reader for name, reader in _SHAPES.items() if usage.get(name) is not None), None)
    if reader is None:
        raise Invalid(f"`{param}` is no known usage object: it has none of {', '.join(_SHAPES)}.", param)
    tokens = reader(_Counts(usage, param, param))
    if max(tokens.input, tokens.output) > MAX_COUNT:
        raise Invalid(f"`{param}` adds up to more than the limit of {MAX_COUNT:,} tokens.", param)
    if tokens.cache_read + tokens.cache_write > tokens.input:
        raise Invalid(f"`{param}` has more cached tokens than input tokens.", param)
    if tokens.cache_write_1h > tokens.cache_write:
        raise Invalid(f"`{param}` has more long-lived cache writes than cache writes.", param)
    return tokens
