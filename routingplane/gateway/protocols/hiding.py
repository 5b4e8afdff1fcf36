"""Keep a hidden model's name and vendor out of an answer that passes through."""

import re

from msgspec import Raw

from routingplane.gateway.protocols.fields import Fields, is_object, join, split_answer

_TELLING = ("provider", "x_groq", "system_fingerprint", "openrouter_metadata")
_MODEL = re.compile(rb'"model"\s*:\s*"(?:[^"\\]|\\.)*"')


def hide(fields: Fields, shown_as: str) -> Fields:
    if "model" in fields:
        fields["model"] = shown_as
    for name in _TELLING:
        fields.pop(name, None)
    if isinstance(usage := fields.get("usage"), Raw) and b'"model"' in bytes(usage):
        # Anthropic names the model of each iteration.
        fields["usage"] = Raw(_MODEL.sub(lambda _: b'"model":' + join(shown_as), bytes(usage)))
    return fields


def hide_within(data: bytes, name: str, shown_as: str) -> bytes:
    """For an event that holds the answer under `name`."""
    fields = hide(split_answer(data), shown_as)
    if name in fields and is_object(fields[name]):
        fields[name] = hide(split_answer(bytes(fields[name])), shown_as)
    return join(fields)
