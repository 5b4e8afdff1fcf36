"""The provider form. Choosing a vendor settles the address and the protocol."""

from typing import Any

from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.errors import Invalid
from rules import snapshot, workflow
from rules.admin.fields import Headers, Values, tick
from rules.admin.forms import RetiringForm, Section, convert
from rules.admin.protocols import listed, protocol_fields, protocols_from_fields, protocols_to_fields
from rules.catalog import secrets
from rules.catalog.models import Provider
from rules.catalog.presets import BLANKS, PRESETS, Preset, preset_at
from rules.engine import document as parts


def vendor_options() -> dict[str, dict[str, Any]]:
    """What the page's script needs to know of each preset."""
    return {key: preset._asdict() | {"blanks": preset.blanks} for key, preset in PRESETS.items()}


def _blank(name: str, label: Any, example: Any, invalid: Any) -> forms.Field:
    return forms.RegexField(
        rf"\A(?:{BLANKS[name]})\Z",
        label=label,
        required=False,
        strip=True,
        max_length=200,
        help_text=example,
        error_messages={"invalid": invalid},
    )


class ProviderForm(RetiringForm):
    layout = (
        Section(_("Provider"), ("vendor", "name", "id", *BLANKS, "base_url", "protocol", "other_protocols")),
        Section(
            _("Credentials"),
            ("auth", "api_key_env", "api_key", "remove_key"),
            _("Needed only if calls to this provider go through the gateway."),
        ),
        Section(_("Caching, retries and headers"), ("cache", "retries", "dialect", "drop", "headers"), folded=True),
    )
    vendor = forms.ChoiceField(
        label=_("Vendor"),
        choices=[("", _("Another: type its address")), *((key, each.name) for key, each in PRESETS.items())],
        required=False,
        help_text=_("It settles the address and the protocol."),
    )
    region = _blank(
        "region",
        _("Region"),
        _("Such as us-east-1 on AWS, or europe-west4 on Google Cloud."),
        _("This is not a valid region."),
    )
    project = _blank(
        "project", _("Google Cloud project"), _("Its id, such as acme-prod."), _("This is not a valid project.")
    )
    resource = _blank(
        "resource",
        _("Azure resource"),
        _("The first part of its address, such as acme-eu."),
        _("This is not a valid resource."),
    )
    server = _blank(
        "server",
        _("Server"),
        _("With its port and no path, such as http://gpu-1:8000"),
        _("This is not a valid server."),
    )
    auth = forms.ChoiceField(
        label=_("Signs in with"),
        choices=[
            ("", _("what is usual for the vendor")),
            ("key", _("an API key")),
            ("aws", _("the server's AWS credentials")),
            ("google", _("the server's Google credentials")),
            ("azure", _("the server's Entra credentials")),
        ],
        required=False,
    )
    api_key = secrets.KeyField()
    remove_key = tick(_("Remove the stored key"))
    cache = forms.ChoiceField(
        label=_("Cache marks"),
        choices=[
            ("auto", _("where they pay")),
            ("5m", _("for 5 minutes")),
            ("1h", _("for an hour")),
            ("off", _("never")),
        ],
        initial="auto",
        help_text=_("The gateway adds them, for models that cache only what is marked."),
    )
    retries = forms.IntegerField(
        label=_("Retries"),
        min_value=0,
        max_value=parts.MAX_RETRIES,
        initial=1,
        help_text=_("After a dropped connection or an overload, when no other model is left."),
    )
    dialect = forms.ChoiceField(
        label=_("Output limit in chat"),
        choices=[("", _("by the address")), ("openai", "max_completion_tokens"), ("classic", "max_tokens")],
        required=False,
        help_text=_("The name under which it is sent."),
    )
    drop = Values(_("Leave out"), _("Top-level fields and hosted tools that it refuses, such as: user, web_search"))
    headers = Headers(
        _("Headers"), _("Sent with every call. Never a secret: they are kept in the policy and its history.")
    )

    class Meta:
        model = Provider
        fields = ("id", "name", "base_url", "api_key_env", "dialect", "cache", "retries")
        help_texts = {
            "id": _("It cannot be changed later."),
            "base_url": _("Such as https://llm.example.com/v1. Needed only for the gateway."),
            "api_key_env": _("A variable on the server with API_KEY in its name."),
        }

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields |= protocol_fields()
        self.fields["id"].required = False
        if not self.instance.secret:
            del self.fields["remove_key"]
        if not self.initial.get("vendor") and (preset := preset_at(self.instance.base_url)):
            self.remarks.append(
                gettext("Choose the vendor {preset} to use the protocols that suit this address best.").format(
                    preset=preset.name
                )
            )

    def stored(self) -> dict[str, Any]:
        row = self.instance
        protocols = listed(row.protocol) or ["chat"]
        values = {name: getattr(row, name) for name in ("auth", "region", "drop", "headers")}
        values |= protocols_to_fields(protocols)
        # With other protocols it counts as typed by hand, so that it goes on speaking what it has spoken.
        if (preset := preset_at(row.base_url)) and protocols == list(preset.protocols):
            blanks = preset.values_in(row.base_url) or {}
            if row.region in ("", blanks.get("region", row.region)):
                values |= blanks | {"vendor": preset.id}
        return values

    def clean_id(self) -> str:
        vendor = self.data.get("vendor", "")
        if not self.cleaned_data["id"] and vendor not in PRESETS:
            raise forms.ValidationError(gettext("Give the provider an id, such as acme."))
        self.cleaned_data["id"] = self.cleaned_data["id"] or vendor
        return super().clean_id()

    def clean(self) -> dict[str, Any]:
        super().clean()
        values = self.cleaned_data
        preset = PRESETS.get(values.get("vendor", ""))
        values["auth"] = values.get("auth") or (preset.auth if preset else "key")
        needed = [*(preset.blanks if preset else ()), *(["region"] if values["auth"] == "aws" else ())]
        for name in BLANKS:
            if name not in needed:
                self.errors.pop(name, None)
            elif values.get(name) == "":
                values[name] = preset.usual.get(name, "") if preset else ""
                if not values[name]:
                    self.add_error(name, gettext("This is required."))
        if preset and not self.errors:
            self._apply(preset)
        return values

    def _apply(self, preset: Preset) -> None:
        values = self.cleaned_data
        values |= {"base_url": preset.base_url(values), **protocols_to_fields(preset.protocols)}
        if self.adding:
            values["name"] = values["name"] or preset.name
        if (
            values["auth"] == "key"
            and "vendor" in self.changed_data
            and not (values["api_key"] or self.instance.secret)
        ):
            values["api_key_env"] = values["api_key_env"] or preset.key_variable

    def complete(self) -> None:
        row, values = self.instance, self.cleaned_data
        given = {name: values[name] for name in (*self.Meta.fields, "auth", "drop", "headers")}
        # A preset for Vertex keeps its region in the address.
        region = values.get("region", "") if values["auth"] == "aws" or row.region else ""
        part = convert(
            given | {"region": region, "protocol": protocols_from_fields(values, row.protocol)}, parts.Provider
        )
        for name in ("protocol", "auth", "region", "drop", "headers"):
            setattr(row, name, getattr(part, name))
        if values["api_key"]:
            self._check_key()

    def _check_key(self) -> None:
        row = self.instance
        if not row.base_url:
            raise Invalid(gettext("A key is tied to the provider's address, so give that too."), "base_url")
        if row.auth != "key":
            raise Invalid(gettext("It does not sign in with a key. Choose that above, or leave this empty."), "api_key")
        if workflow.state().enabled:
            live = next((each for each in snapshot.live.fresh().document.providers if each.id == row.id), None)
            if live and live.base_url and secrets.origin(live.base_url) != secrets.origin(row.base_url):
                raise Invalid(
                    gettext(
                        "A key applies at once, so the live address would be left without one. Save and publish "
                        "the new address first, then type its key."
                    ),
                    "api_key",
                )

    def write(self) -> None:
        super().write()
        if self.cleaned_data["api_key"] or self.cleaned_data.get("remove_key"):
            secrets.store(self.instance, self.cleaned_data["api_key"])
