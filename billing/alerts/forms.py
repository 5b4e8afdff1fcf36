from typing import Any

from django import forms
from django.conf import settings
from django.core.validators import validate_email
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from billing.alerts import addresses, outbox
from billing.alerts.addresses import Address
from billing.alerts.models import Channel
from billing.alerts.senders.mail import NO_SERVER
from billing.alerts.wording import EVENTS
from billing.models import Project
from routingplane.core.caches import touch
from routingplane.core.errors import Invalid
from rules.admin.fields import Optional, Values
from rules.admin.forms import RowForm, Section
from rules.engine.document import check_address
from rules.engine.vocabulary import MAX_ID


class _WriteOnly(forms.PasswordInput):
    """Readable while it is typed, and never sent back to the browser."""

    input_type = "text"


def _check_url(url: str, field: str) -> None:
    try:
        check_address(url, field)
    except ValueError:
        raise Invalid(_("This must be an http or https address, with no user name or password in it."), field) from None


class ChannelForm(RowForm):
    address = Optional(
        gettext_lazy("Address"),
        gettext_lazy("The webhook URL from Slack or Feishu, or e-mail addresses with commas between them."),
        max_length=4096,
        widget=_WriteOnly({"autocomplete": "off"}),
    )
    signing_secret = Optional(
        gettext_lazy("Signing secret"),
        gettext_lazy("Only for a Feishu bot that verifies signatures."),
        max_length=MAX_ID,
        widget=_WriteOnly({"autocomplete": "off"}),
    )
    events = forms.MultipleChoiceField(
        label=gettext_lazy("Alerts"),
        choices=[(name, gettext_lazy(event.title)) for name, event in EVENTS.items()],
        widget=forms.CheckboxSelectMultiple,
    )
    projects = Values(
        gettext_lazy("Only these projects"),
        gettext_lazy("Project ids, with commas between them. Blank means all projects."),
    )
    site_url = Optional(
        gettext_lazy("Links lead to"),
        gettext_lazy("The address at which the readers reach routingplane."),
        required=True,
        max_length=MAX_ID,
    )
    enabled = forms.BooleanField(label=gettext_lazy("Switched on"), required=False, initial=True)
    layout = (
        Section(gettext_lazy("Channel"), ["name", "kind", "enabled"]),
        Section(
            gettext_lazy("Where to send"),
            ["address", "signing_secret"],
            gettext_lazy(
                "Both are stored encrypted and never shown again. When you edit, a blank address keeps the stored ones."
            ),
        ),
        Section(gettext_lazy("What to send"), ["events", "projects", "site_url"]),
    )

    class Meta:
        model = Channel
        fields = ("name", "kind", "enabled", "events", "projects", "site_url")

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["address"].required = self.adding
        self.fields["kind"].disabled = not self.adding

    def clean_projects(self) -> list[str]:
        ids = self.cleaned_data["projects"] or []
        if unknown := set(ids) - set(Project.objects.filter(id__in=ids).values_list("id", flat=True)):
            raise forms.ValidationError(_('No project has the id "%(project)s".') % {"project": min(unknown)})
        return ids

    def clean_site_url(self) -> str:
        return self.cleaned_data["site_url"].rstrip("/").removesuffix("/admin")

    def complete(self) -> None:
        _check_url(self.instance.site_url, "site_url")
        to, signing_secret = self.cleaned_data["address"], self.cleaned_data["signing_secret"] or ""
        if signing_secret and self.instance.kind != Channel.Kind.FEISHU:
            raise Invalid(_("Only Feishu uses a signing secret."), "signing_secret")
        if signing_secret and not to:
            raise Invalid(_("Type the address again, together with the new signing secret."), "address")
        if not to:
            return
        if self.instance.kind == Channel.Kind.EMAIL:
            to = ",".join(self._recipients(to))
        else:
            _check_url(to, "address")
        self.instance.secret = addresses.encrypt(Address(to, signing_secret))

    @staticmethod
    def _recipients(text: str) -> list[str]:
        if not settings.EMAIL_URL:
            raise Invalid(_(NO_SERVER), "kind")
        recipients = text.replace(",", " ").replace(";", " ").split()
        for number, each in enumerate(recipients or [""], 1):
            try:
                validate_email(each)
            except forms.ValidationError:
                raise Invalid(
                    _("Address %(number)s is not an e-mail address.") % {"number": number}, "address"
                ) from None
        return recipients

    def write(self) -> None:
        self.instance.save()
        touch(outbox.TOPIC)
