"""The forms for a real model and for a virtual one."""

from typing import Any

from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.errors import Invalid
from routingplane.core.fields import choices
from rules.admin import rates
from rules.admin.fields import Values, choice
from rules.admin.forms import RetiringForm, Section, convert, given, in_words
from rules.admin.protocols import protocol_fields, protocols_from_fields, protocols_to_fields
from rules.admin.target_form import TargetForm
from rules.admin.usage import effects_of_disabling
from rules.catalog.models import Item, Provider, VirtualModel
from rules.engine import document as parts
from rules.engine.document import LIMITS, to_plain
from rules.engine.vocabulary import AUTO, CAPABILITIES, EFFORTS, SYSTEM_PROVIDER, TIERS

_NEW = "new:"
_ONLY_FOR = Section(
    _("Only for"), ("users", "projects"), _("If either is filled in, nobody else gets it."), folded=True
)


class _AnyItemForm(RetiringForm):
    rate_columns: tuple[str, ...]
    users = Values(_("Users"), _("With commas between them."))
    projects = Values(_("Projects"), _("With commas between them."))

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for column in self.rate_columns:
            self.fields |= rates.fields(column)

    def stored(self) -> dict[str, Any]:
        values = super().stored() | (self.instance.only_for or {})
        for column in self.rate_columns:
            values |= rates.to_fields(column, getattr(self.instance, column))
        return values

    def clean_id(self) -> str:
        try:
            return convert({"id": super().clean_id(), "provider": "any"}, parts.Item).id
        except Invalid as error:
            raise forms.ValidationError(in_words(error, "id")) from None

    def complete(self) -> None:
        item, values = self.instance, self.cleaned_data
        for column in self.rate_columns:
            typed = rates.from_fields(column, values)
            self.doubts += rates.doubts(column, typed, getattr(item, column), item.category)
            setattr(item, column, typed)
        if item.id != AUTO:
            only_for = convert(given({key: values[key] for key in ("users", "projects")}), parts.OnlyFor)
            item.only_for = to_plain(only_for) or None
        item.name, item.model = item.name or ("Auto" if item.id == AUTO else item.id), item.model or item.id
        if not self.adding and "enabled" in self.changed_data and not item.enabled:
            self.doubts += effects_of_disabling([item])


class ItemForm(_AnyItemForm):
    rate_columns = ("price", "credits")
    layout = (
        Section(_("Model"), ("name", "id", "provider", "model", "category", "tier", "order", "enabled")),
        Section(
            _("What it can do"),
            ("capabilities", "checked", "context_window", "max_output", "tags", "latency_ms", "effort"),
            _("A request goes only to a model that has all it needs. An empty limit passes any request."),
        ),
        Section(
            _("Load limits"),
            LIMITS,
            _("What the provider allows this deployment. At a limit, the others in its pool take its calls."),
            folded=True,
        ),
        Section(
            _("Price: what the provider charges"),
            rates.names("price"),
            _("Budgets count this. A model with no price is never the cheapest, and is rejected under a budget."),
        ),
        Section(
            _("Credits: what the end user pays"),
            rates.names("credits"),
            _("For requests that ask for this model. Whatever Auto chooses is billed at Auto's rate."),
            folded=True,
        ),
        _ONLY_FOR,
        Section(
            _("Protocol"), ("protocol", "other_protocols"), _("Only if it differs from the provider's."), folded=True
        ),
    )
    provider = forms.ChoiceField(label=_("Provider"))
    tier = choice(_("Tier"), TIERS, _("none: counts as default"))
    capabilities = forms.MultipleChoiceField(
        label=_("Capabilities"), choices=choices(CAPABILITIES), widget=forms.CheckboxSelectMultiple, required=False
    )
    tags = Values(_("Tags"), _("That a request or project can require, such as eu."))
    effort = choice(_("Reasoning effort"), EFFORTS, "medium", _("For a reasoning model, where nothing else sets one."))

    class Meta:
        model = Item
        fields = ("id", "name", "model", "category", "tier", "context_window", "max_output", "order", "enabled")
        fields += ("latency_ms", "capabilities", "tags", "effort", *LIMITS)  # type: ignore[assignment]
        labels = {"context_window": _("Context window (tokens)"), "max_output": _("Output limit (tokens)")}
        help_texts = {
            "name": _("What users see."),
            "id": _("Rules point at this. It cannot be changed later."),
            "model": _("As the provider's API spells it. Changing it breaks no rule."),
            "order": _("Lowest first in lists, and in ties."),
            "latency_ms": _("For “the fastest”, until real calls have been timed."),
        }

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields |= protocol_fields(_("the provider's"))
        providers = Provider.objects.filter(retired=False).exclude(id=SYSTEM_PROVIDER)
        self._offer([("", gettext("Choose a provider")), *((each.id, str(each)) for each in providers)])
        self._new_provider: dict[str, Any] = {}

    def _offer(self, providers: list[tuple[str, str]]) -> None:
        self.providers = self.fields["provider"].choices = providers  # type: ignore[attr-defined]

    def ask_for_capabilities(self, why: str) -> None:
        """A model with a capability missing refuses requests, so a person must say that they have looked."""
        self.fields["checked"] = forms.BooleanField(
            label=gettext("I have checked these capabilities"),
            help_text=why,
            error_messages={"required": gettext("Tick what the model can do, then tick this.")},
        )

    def offer_new_provider(self, columns: dict[str, Any]) -> None:
        self._new_provider, key = columns, _NEW + columns["id"]
        self.initial["provider"] = key
        self._offer([*self.providers, (key, gettext("{provider} (will be added)").format(provider=columns["name"]))])

    def stored(self) -> dict[str, Any]:
        return super().stored() | protocols_to_fields(self.instance.protocol) | {"provider": self.instance.provider_id}

    def clean(self) -> dict[str, Any]:
        super().clean()
        for name in LIMITS:
            if self.cleaned_data.get(name) == 0:
                self.add_error(name, gettext("This must be at least 1. Leave it empty for no limit."))
        return self.cleaned_data

    def complete(self) -> None:
        super().complete()
        self.instance.provider_id = self.cleaned_data["provider"]
        self.instance.protocol = protocols_from_fields(self.cleaned_data, self.instance.protocol)

    def write(self) -> None:
        if (columns := self._new_provider) and self.instance.provider_id == _NEW + columns["id"]:
            Provider.objects.update_or_create(id=columns["id"], defaults=columns | {"retired": False})
            self.instance.provider_id = columns["id"]
        super().write()


class VirtualModelForm(_AnyItemForm, TargetForm):
    rate_columns = ("credits",)
    layout = (
        Section(
            _("Credits: what the end user pays"),
            rates.names("credits"),
            _("Whichever model serves. Left empty, a call is billed at the credits of the model that served it."),
            folded=True,
        ),
        _ONLY_FOR,
    )

    class Meta:
        model = VirtualModel
        fields = ("id", "name", "order", "enabled")
        help_texts = {
            "id": _("What callers send as the model, such as support. It cannot be changed later."),
            "name": _("What users see."),
            "order": _("Lowest first in lists."),
        }

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # A virtual model may always choose a reasoning model.
        self.fields["allowReasoning"].widget = forms.HiddenInput()
        self.fields["fallbacks"].help_text = gettext("Tried in order, after the other models above that fit.")
        if self.instance.id == AUTO:
            kept = ("name", "seen", "note", "confirm", *rates.names("credits"))
            self.fields = {name: self.fields[name] for name in kept if name in self.fields}

    def heading(self) -> list[forms.BoundField]:
        return [self[name] for name in self.Meta.fields if name in self.fields]

    def complete(self) -> None:
        super().complete()
        self.instance.provider_id = SYSTEM_PROVIDER
        if self.instance.id != AUTO:
            self.instance.target = to_plain(convert(self.target(), parts.Target))
