"""A rule's condition as form fields. What a field cannot hold exactly stays in JSON, so nothing is ever lost."""

from typing import Any

from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.errors import Invalid
from routingplane.core.fields import choices
from rules.admin.fields import Instant, Json, Metadata, Number, Optional, Values, tick
from rules.admin.forms import given
from rules.engine.patterns import check_pattern
from rules.engine.vocabulary import MAX_COUNT, TIERS

WHEN, UNLESS, NESTED = "when_", "unless_", "nested"


def _valid_pattern(pattern: str) -> None:
    if fault := check_pattern(pattern):
        raise forms.ValidationError(gettext("This is not a valid RE2 pattern: {fault}.").format(fault=fault))


def _flat() -> dict[str, forms.Field]:
    commas = _("Any one of these, with commas between them.")
    return {
        "inAutoModelTrial": tick(_("User is in trial"), _("One of a user's first Auto requests.")),
        "toolsetInventoryKeys": Values(
            _("Toolsets"), _("Any one of these, with commas between them. Such as: fal_image, fal_video")
        ),
        "users": Values(_("Users"), _("User ids, with commas between them.")),
        "projects": Values(_("Projects"), _("Project ids, with commas between them.")),
        "keys": Values(_("API keys"), _("Key ids, as the list of API keys shows them, with commas between them.")),
        "agents": Values(_("Agents"), commas),
        "tasks": Values(_("Tasks"), commas),
        "tiers": forms.MultipleChoiceField(
            label=_("Tiers"),
            help_text=_("The tier that the request's agent, task or needs give it."),
            choices=choices(TIERS),
            widget=forms.CheckboxSelectMultiple,
            required=False,
        ),
        "minInputTokens": Number(_("Input tokens at least"), most=MAX_COUNT, whole=True),
        "maxInputTokens": Number(_("Input tokens at most"), most=MAX_COUNT, whole=True),
        "promptRegex": Optional(
            _("Prompt pattern"),
            _("An RE2 pattern, found anywhere in the prompt. Start it with (?i) to ignore case."),
            strip=False,
            max_length=4096,
            validators=[_valid_pattern],
        ),
        "metadata": Metadata(_("Metadata"), _("Each key must have one of its values. Put commas between values.")),
        "percent": Number(
            _("Share of users (%)"), _("The same users every time. Raising it only adds users."), most=100
        ),
        "activeFrom": Instant(_("From (UTC)")),
        "activeUntil": Instant(_("Until (UTC)")),
        "budgetUsedAbove": Number(_("Budget used above (%)"), _("Of the fullest budget that applies."), most=100),
    }


_FLAT = _flat()


def fields() -> dict[str, forms.Field]:
    nested = Json(
        label=_("Alternatives and nested conditions"),
        help_text=_('JSON, as in a policy file: {"anyOf": [{"agents": ["Plan"]}, {"minInputTokens": 50000}]}'),
        required=False,
    )
    return {prefix + key: field for prefix in (WHEN, UNLESS) for key, field in _flat().items()} | {NESTED: nested}


def _fits(key: str, value: Any) -> bool:
    """Whether the value would come back from its field as it went in."""
    if key not in _FLAT or not given({key: value}):
        return False
    field = _FLAT[key]
    shown = field.prepare_value(value)
    # A browser drops line breaks from a one-line input.
    if any(mark in text for text in _texts(value) for mark in "\r\n"):
        return False
    try:
        return bool(field.clean(shown) == value)
    except forms.ValidationError:
        return False


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [*value, *(text for each in value.values() for text in each)]
    return value if isinstance(value, list) else [str(value)]


def to_fields(condition: dict[str, Any]) -> dict[str, Any]:
    """`condition` is valid and canonical."""
    values = {WHEN + key: value for key, value in condition.items() if _fits(key, value)}
    rest = {key: value for key, value in condition.items() if WHEN + key not in values}
    if rest.get("not") and all(_fits(key, value) for key, value in rest["not"].items()):
        values |= {UNLESS + key: value for key, value in rest.pop("not").items()}
    return values | {NESTED: rest or None}


def left_empty(values: dict[str, Any], shown: list[str]) -> list[str]:
    """The conditions that the page showed with no value. Saved so, the rule would match more than it seems to."""
    return [name for name in shown if name in values and not given({name: values[name]})]


def from_fields(values: dict[str, Any]) -> dict[str, Any]:
    condition, exception = (given({key: values[prefix + key] for key in _FLAT}) for prefix in (WHEN, UNLESS))
    if exception:
        condition["not"] = exception
    nested = {} if values[NESTED] is None else values[NESTED]
    if not isinstance(nested, dict):
        raise Invalid(gettext('This must be a JSON object, such as {"anyOf": [...]}.'), NESTED)
    if condition_name := min(nested.keys() & condition.keys(), default=""):
        raise Invalid(
            gettext('"{condition_name}" is given both here and in a field above. Keep one of the two.').format(
                condition_name=condition_name
            ),
            NESTED,
        )
    return condition | nested
