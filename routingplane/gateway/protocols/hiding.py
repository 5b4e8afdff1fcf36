"""Keep a hidden model's name and vendor out of an answer that passes through."""

from routingplane.gateway.protocols.fields import Fields

_TELLING = ("provider", "x_groq", "system_fingerprint", "openrouter_metadata")


def hide(fields: Fields, shown_as: str) -> Fields:
    if "model" in fields:
        fields["model"] = shown_as
    for name in _TELLING:
        fields.pop(name, None)
    return fields
