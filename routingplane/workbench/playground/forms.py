"""A route request, as a form."""

from typing import Any

import msgspec
from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from billing import projects
from routingplane.core.errors import invalid_from
from routingplane.core.fields import choices
from routingplane.pipeline.routing import RouteRequest
from rules.engine.request import Needs, Request
from rules.engine.vocabulary import AUTO, CAPABILITIES, DEFAULT_PROJECT, EFFORTS, MAX_COUNT, MAX_ID, SCENES, TIERS

MAX_PROMPT = 8 * 2**20
_AS_THEY_ARE = ("model", "scene", "user_id", "project", "session_id", "agent", "task", "effort")
_COUNTS = ("input_tokens", "max_output_tokens")


def _name(label: Any, help_text: Any = "", suggestions: str = "") -> forms.CharField:
    widget = forms.TextInput({"list": suggestions} if suggestions else {})
    return forms.CharField(label=label, help_text=help_text, required=False, max_length=MAX_ID, widget=widget)


def _count(label: Any, help_text: Any = "") -> forms.IntegerField:
    return forms.IntegerField(label=label, help_text=help_text, required=False, min_value=0, max_value=MAX_COUNT)


def _list(label: Any) -> forms.CharField:
    return forms.CharField(label=label, required=False, help_text=_("Separated by commas."))


def _split(text: str) -> list[str]:
    return [word for each in text.split(",") if (word := each.strip())]


class RequestForm(forms.Form):
    model = _name(_("Model"), _("auto, a virtual model, a tier or a model. Empty is the scene's default."), "models")
    scene = forms.ChoiceField(label=_("Scene"), choices=choices(SCENES))
    project = forms.ChoiceField(label=_("Project"), choices=lambda: choices(tuple(sorted(projects.payers.fresh()))))
    user_id = _name(_("User"))
    toolsets = _list(_("Toolsets"))
    input_tokens = _count(_("Input tokens"), _("Estimated from the prompt if empty."))
    max_output_tokens = _count(_("Most output tokens"))
    trial = forms.ChoiceField(
        label=_("Trial"),
        required=False,
        choices=[("", _("As this user stands")), ("in", _("In trial")), ("out", _("Not in trial"))],
    )
    prompt = forms.CharField(
        label=_("Prompt"),
        required=False,
        strip=False,
        max_length=MAX_PROMPT,
        widget=forms.Textarea({"rows": 2}),
        help_text=_("Tested against the rules, and kept nowhere."),
    )
    agent = _name(_("Agent"), suggestions="agents")
    task = _name(_("Task"), suggestions="tasks")
    session_id = _name(_("Session"))
    effort = forms.ChoiceField(
        label=_("Reasoning effort"), required=False, choices=[("", _("Not given")), *choices(EFFORTS)]
    )
    tier = forms.ChoiceField(label=_("Lowest tier"), required=False, choices=[("", _("Any")), *choices(TIERS)])
    capabilities = forms.MultipleChoiceField(
        label=_("Needs"), required=False, choices=choices(CAPABILITIES), widget=forms.CheckboxSelectMultiple
    )
    tags = _list(_("Tags needed"))
    available = _list(_("Only these models"))
    metadata = forms.CharField(
        label=_("Metadata"),
        required=False,
        widget=forms.Textarea({"rows": 2}),
        help_text=_("One key=value on each line."),
    )

    MAIN = ("model", "scene", "project", "user_id", "toolsets", "input_tokens", "max_output_tokens", "trial")
    asked: RouteRequest

    def main(self) -> list[forms.BoundField]:
        return [self[name] for name in self.MAIN]

    def further(self) -> list[forms.BoundField]:
        return [each for each in self if each.name not in (*self.MAIN, "prompt")]

    def has_further(self) -> bool:
        return any(each.value() or each.errors for each in self.further())

    def forget_stale_count(self) -> None:
        """The count of a past request is not that of a prompt which is typed now."""
        if self.data.get("prompt") and "input_tokens" not in self.changed_data:
            self.data = self.data.copy()  # type: ignore[attr-defined]
            self.data["input_tokens"] = ""

    def clean_metadata(self) -> dict[str, str]:
        lines = [line.partition("=") for line in self.cleaned_data["metadata"].splitlines() if line.strip()]
        if line := next((key[:60] for key, sign, _ in lines if not sign), None):
            raise forms.ValidationError(gettext('"{line}" needs the form key=value.').format(line=line))
        return {key.strip(): value.strip() for key, _, value in lines}

    def clean(self) -> None:
        if self.errors:
            return
        given = self.cleaned_data
        needs = {"tier": given["tier"] or None, "tags": _split(given["tags"])}
        plain = {
            **{name: given[name] or None for name in (*_AS_THEY_ARE, "metadata")},
            **{name: given[name] for name in _COUNTS},
            **{name: _split(given[name]) or None for name in ("toolsets", "available")},
            "needs": needs | dict.fromkeys(given["capabilities"], True),
            # A browser sends each line break as CRLF, which a pattern would not expect.
            "prompt": given["prompt"].replace("\r\n", "\n") or None,
            "dry_run": True,
        }
        try:
            self.asked = msgspec.convert(plain, RouteRequest)
        except msgspec.ValidationError as error:
            raise forms.ValidationError(invalid_from(error).translated(gettext)) from None


def values_of(request: Request | None) -> dict[str, Any]:
    """The form's starting values: those of a past request, or of a plain Auto one."""
    request = request or Request(model=AUTO, project=DEFAULT_PROJECT)
    needs = request.needs or Needs()
    return {
        **{name: getattr(request, name) for name in (*_AS_THEY_ARE, *_COUNTS)},
        "toolsets": ", ".join(request.toolsets or ()),
        "available": ", ".join(request.available or ()),
        "tier": needs.tier,
        "capabilities": [name for name in CAPABILITIES if getattr(needs, name)],
        "tags": ", ".join(needs.tags),
        "metadata": "\r\n".join(f"{key}={value}" for key, value in (request.metadata or {}).items()),
    }
