"""A provider's or a model's protocols as form fields: the main one, and the others that it also speaks."""

from typing import Any

from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.errors import Invalid
from rules.review.describe import series

NAMES = {
    "chat": "OpenAI Chat Completions",
    "responses": "OpenAI Responses",
    "messages": "Anthropic Messages",
    "gemini": "Gemini",
    "converse": "Bedrock Converse",
}


def protocol_fields(blank: Any = "") -> dict[str, forms.Field]:
    """`blank` says what no protocol means, where that may be chosen."""
    return {
        "protocol": forms.ChoiceField(
            label=_("Protocol"),
            choices=[*([("", blank)] if blank else []), *NAMES.items()],
            required=False,
            help_text=_("A request in a protocol that it does not speak is translated to this one."),
        ),
        "other_protocols": forms.MultipleChoiceField(
            label=_("Also speaks"), choices=list(NAMES.items()), widget=forms.CheckboxSelectMultiple, required=False
        ),
    }


def listed(stored: Any) -> list[str]:
    return list(stored) if isinstance(stored, list | tuple) else [stored] if stored else []


def protocols_in_words(stored: Any) -> str:
    return series((NAMES.get(each, each) for each in listed(stored) or ["chat"]), "or")


def protocols_to_fields(stored: Any) -> dict[str, Any]:
    first, *others = listed(stored) or [""]
    return {"protocol": first, "other_protocols": others}


def protocols_from_fields(values: dict[str, Any], stored: Any) -> list[str] | str | None:
    first, others = values["protocol"], values["other_protocols"]
    if others and not first:
        raise Invalid(gettext("Choose the main protocol too."), "protocol")
    # Those that were there keep their order, so that saving a form untouched changes nothing.
    protocols = list(dict.fromkeys([first, *(each for each in listed(stored) if each in others), *others]))
    return protocols if len(protocols) > 1 else first or None
