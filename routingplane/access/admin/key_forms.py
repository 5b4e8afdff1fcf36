from datetime import datetime
from typing import Any

from django import forms
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from billing.models import Project
from routingplane.access import key_management, roles
from routingplane.access.admin import shown_once
from routingplane.access.key_management import COLUMNS, KeyChanges, KeyTerms
from routingplane.access.models import MAX_NAME, ApiKey
from routingplane.core.errors import Forbidden, Invalid
from rules.admin.fields import Instant, ModelPicker, Number, Optional, Rows
from rules.admin.forms import RowForm, Section, convert
from rules.engine.vocabulary import MAX_COUNT, MAX_ID


def check_may_hold(user: Any, role: str) -> None:
    """Nobody gets a key that may do more than they can."""
    needed = "analyst" if role == "analyst" else "operator"
    if not roles.holds(user, needed):
        message = _("This key could do more than you can: that takes the %(role)s role.")
        raise Forbidden(message % {"role": roles.label(needed)}, "role")


class _Models(Rows):
    """Item ids of any category, Auto included."""

    def __init__(self, label: Any, help_text: Any) -> None:
        super().__init__(label, help_text, add=_("Add a model"), model=ModelPicker(_("Model"), category="", auto=True))

    def prepare_value(self, value: Any) -> Any:
        return [{"model": each} if isinstance(each, str) else each for each in value or ()]

    def to_python(self, value: Any) -> Any:
        return [row["model"] for row in super().to_python(value)]


class _Pairs(Rows):
    """A flat map of text."""

    def __init__(self, label: Any, help_text: Any) -> None:
        name, value = Optional(_("Name"), required=True, strip=False), Optional(_("Value"), strip=False)
        super().__init__(label, help_text, add=_("Add a name"), name=name, value=value)

    def prepare_value(self, value: Any) -> Any:
        return [{"name": name, "value": each} for name, each in value.items()] if isinstance(value, dict) else value

    def to_python(self, value: Any) -> Any:
        rows = super().to_python(value)
        if len(pairs := {row["name"]: row["value"] for row in rows}) < len(rows):
            raise forms.ValidationError(_("A name is listed twice."))
        return pairs


class KeyForm(RowForm):
    """Its fields are those of the API, and `key_management` checks and saves them."""

    layout = (
        Section(_("Who it is for"), ("name", "role", "project", "user_id")),
        Section(_("Limits"), ("rpm", "tpm", "expires_at", "models")),
        Section(_("Chargeback"), ("metadata",)),
    )
    name = Optional(_("Name"), _("Who or what uses it."), required=True, max_length=MAX_NAME)
    role = forms.ChoiceField(
        label=_("Role"),
        choices=[
            ("service", _("service: routes and reports usage")),
            ("analyst", _("analyst: only reads")),
            ("operator", _("operator: does everything")),
        ],
    )
    project = forms.ModelChoiceField(
        Project.objects.order_by("id"),
        label=_("Project"),
        empty_label=_("Any project"),
        required=False,
        help_text=_("A bound key sees and spends only this project's."),
    )
    user_id = Optional(_("User"), _("Its requests are this user's. Empty means any user."), max_length=MAX_ID)
    rpm = Number(_("Requests a minute"), _("Empty means no limit."), most=MAX_COUNT, whole=True)
    tpm = Number(_("Tokens a minute"), _("Empty means no limit."), most=MAX_COUNT, whole=True)
    expires_at = Instant(_("Expires (UTC)"), _("Empty means never."))
    models = _Models(
        _("Allowed models"), _("None means all. Auto, or another virtual model, allows whatever it chooses.")
    )
    metadata = _Pairs(
        _("Metadata"), _("Added to each request, for rules, budgets and spend. For example: team, search.")
    )
    # Tells a form that is sent twice from two forms: see `shown_once`.
    token = forms.CharField(widget=forms.HiddenInput, required=False, initial=shown_once.new_token)

    class Meta:
        model = ApiKey
        fields = ("name",)

    def stored(self) -> dict[str, Any]:
        values = {name: getattr(self.instance, column) for name, column in COLUMNS.items()}
        expires_at = values["expires_at"] and values["expires_at"].isoformat()
        return values | {"expires_at": expires_at}

    def complete(self) -> None:
        names = [name for name in COLUMNS if self.adding or name in self.changed_data]
        given: dict[str, Any] = {name: None if (value := self.cleaned_data[name]) == "" else value for name in names}
        if given.get("project"):
            given["project"] = given["project"].pk
        self.terms: Any = convert(given, KeyTerms if self.adding else KeyChanges)
        check_may_hold(self.user, self.cleaned_data["role"])
        if not self.adding:
            check_may_hold(self.user, self.instance.role)
        if given.get("expires_at") and datetime.fromisoformat(given["expires_at"]) <= timezone.now():
            raise Invalid(gettext("This is in the past. To stop a key now, revoke it."), "expires_at")
        if "name" in given and key_management.named(given["name"]).exists():
            raise Invalid(gettext("A key has this name already. If its secret is lost, rotate it."), "name")


class RotationForm(forms.Form):
    grace_seconds = forms.TypedChoiceField(
        label=_("The old secret stops working"),
        coerce=int,
        choices=[(0, _("at once")), (3600, _("in an hour")), (86_400, _("in a day")), (7 * 86_400, _("in a week"))],
        help_text=_("Leave time to give the new secret to the service. If the old one has leaked, stop it at once."),
    )
    token = forms.CharField(widget=forms.HiddenInput, initial=shown_once.new_token)
    # The secret that the form was opened for.
    old_prefix = forms.CharField(widget=forms.HiddenInput)
