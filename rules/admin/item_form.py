"""The forms for a model and for a provider."""

from hashlib import sha256
from typing import Any

from django import forms
from django.db.models import Model

from routingplane.core.errors import Invalid
from routingplane.core.fields import choices
from rules import snapshot
from rules.admin import rates
from rules.admin.fields import Values, choice, tick
from rules.admin.forms import PolicyForm, Section, convert, given
from rules.catalog import secrets
from rules.catalog.models import Item, Provider
from rules.catalog.prices import Seller
from rules.engine import document as parts
from rules.engine.document import to_plain
from rules.engine.vocabulary import AUTO, CAPABILITIES, SYSTEM_PROVIDER, TIERS
from rules.review import workflow

_RATE_COLUMNS = ("price", "credits")
_NEW = "new:"


class _RetiringForm(PolicyForm):
    def clean_id(self) -> str:
        key: str = self.cleaned_data["id"]
        model: type[Model] = type(self.instance)
        if self.adding and model._default_manager.filter(pk=key, retired=True).exists():
            noun = model._meta.verbose_name
            raise forms.ValidationError(f"A deleted {noun} has this id. Restore it from the list's Deleted filter.")
        return key


class ItemForm(_RetiringForm):
    layout = (
        Section("Model", ("name", "id", "provider", "model", "category", "tier", "order", "enabled")),
        Section(
            "What it can do",
            ("capabilities", "checked", "context_window", "max_output", "tags", "latency_ms"),
            "A request goes only to a model that has all it needs. An empty limit passes any request.",
        ),
        Section(
            "Price: what the provider charges",
            rates.names("price"),
            "Budgets count this. Left empty, the model is unpriced: never the cheapest, and rejected under a budget.",
        ),
        Section(
            "Credits: what the end user pays",
            rates.names("credits"),
            "For requests that ask for this model. Whatever Auto chooses is billed at Auto's rate.",
            folded=True,
        ),
        Section("Only for", ("users", "projects"), "If either is filled in, nobody else gets this model.", folded=True),
    )
    provider = forms.ChoiceField()
    tier = choice("Tier", TIERS, "none: counts as default")
    capabilities = forms.MultipleChoiceField(
        choices=choices(CAPABILITIES), widget=forms.CheckboxSelectMultiple, required=False
    )
    tags = Values("Tags", "That a request or project can require, such as eu.")
    users = Values("Users", "With commas between them.")
    projects = Values("Projects", "With commas between them.")
    confirm = forms.CharField(required=False)

    class Meta:
        model = Item
        fields = ("id", "name", "model", "category", "tier", "context_window", "max_output", "order", "enabled")
        fields += ("latency_ms", "capabilities", "tags")  # type: ignore[assignment]
        labels = {"context_window": "Context window (tokens)", "max_output": "Output limit (tokens)"}
        help_texts = {
            "name": "What users see.",
            "id": "Rules point at this. It cannot be changed later.",
            "model": "As the provider's API spells it. Changing it breaks no rule.",
            "order": "Lowest first in lists, and in ties.",
            "latency_ms": "For “the fastest”, until real calls have been timed.",
        }

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.doubts: list[str] = []
        self.remarks: list[str] = []
        self.fields |= rates.fields("price") | rates.fields("credits")
        providers = Provider.objects.filter(retired=False).exclude(id=SYSTEM_PROVIDER)
        self._offer([("", "Choose a provider"), *((each.id, str(each)) for each in providers)])
        self._new_provider: Seller | None = None
        if self.instance.id == AUTO:
            kept = ("name", "seen", "note", "confirm", *rates.names("credits"))
            self.fields = {name: self.fields[name] for name in kept if name in self.fields}

    def _offer(self, providers: list[tuple[str, str]]) -> None:
        self.providers = self.fields["provider"].choices = providers  # type: ignore[attr-defined]

    def from_catalogue(self, seller: Seller, provider: Provider | None) -> None:
        """The catalogue knows no capabilities, so a person must say that they have looked."""
        self.fields["checked"] = forms.BooleanField(
            label="I have checked these capabilities",
            help_text="The catalogue lists neither capabilities nor an output limit.",
            error_messages={"required": "Tick what the model can do, then tick this."},
        )
        self.initial["provider"] = provider.id if provider else _NEW + seller.id
        if not provider:
            self._new_provider = seller
            self._offer([*self.providers, (_NEW + seller.id, f"{seller.name} (will be added)")])

    def stored(self) -> dict[str, Any]:
        item = self.instance
        prices = rates.to_fields("price", item.price) | rates.to_fields("credits", item.credits)
        return {"provider": item.provider_id} | prices | (item.only_for or {})

    def clean_id(self) -> str:
        try:
            return convert({"id": super().clean_id(), "provider": "any"}, parts.Item).id
        except Invalid as error:
            raise forms.ValidationError(error.message.replace("`id`", "The id").replace(" (at id)", "")) from None

    def complete(self) -> None:
        item, values = self.instance, self.cleaned_data
        for column in _RATE_COLUMNS:
            if f"{column}_input" in values:
                typed = rates.from_fields(column, values)
                self.doubts += rates.doubts(column, typed, getattr(item, column))
                setattr(item, column, typed)
        if item.id != AUTO:
            item.provider_id = values["provider"]
            item.only_for = to_plain(convert(given({key: values[key] for key in ("users", "projects")}), parts.OnlyFor))
            item.only_for = item.only_for or None
        item.name, item.model = item.name or ("Auto" if item.id == AUTO else item.id), item.model or item.id
        if self.doubts and values["confirm"] != self.confirmation():
            self.add_error("confirm", "Check the prices.")

    def confirmation(self) -> str:
        """Confirming one doubtful price does not confirm another that is typed afterwards."""
        return sha256("\n".join(self.doubts).encode()).hexdigest()[:16]

    def write(self) -> None:
        if (seller := self._new_provider) and self.instance.provider_id == _NEW + seller.id:
            Provider.objects.update_or_create(id=seller.id, defaults={"name": seller.name, "retired": False})
            self.instance.provider_id = seller.id
        super().write()


class ProviderForm(_RetiringForm):
    layout = (
        Section("Provider", ("name", "id")),
        Section(
            "For the gateway",
            ("base_url", "dialect", "api_key_env", "api_key", "remove_key"),
            "Needed only if calls to this provider go through the gateway. A typed key applies at once.",
        ),
    )
    dialect = forms.ChoiceField(
        choices=[
            ("", "by the address"),
            ("openai", "openai: sends max_completion_tokens"),
            ("classic", "classic: sends max_tokens"),
        ],
        required=False,
    )
    api_key = secrets.KeyField()
    remove_key = tick("Remove the stored key")

    class Meta:
        model = Provider
        fields = ("id", "name", "base_url", "api_key_env", "dialect")
        help_texts = {
            "id": "Such as anthropic. It cannot be changed later.",
            "base_url": "Of its OpenAI-compatible API, such as https://api.openai.com/v1",
            "api_key_env": "A variable on the server whose name ends in _API_KEY.",
        }

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if not self.instance.secret:
            del self.fields["remove_key"]

    def complete(self) -> None:
        values = self.cleaned_data
        convert({name: values[name] for name in self.Meta.fields}, parts.Provider)
        if values["api_key"] and not values["base_url"]:
            raise Invalid("A key is tied to the provider's address, so give that too.", "base_url")
        if values["api_key"] and workflow.state().enabled:
            live = next((each for each in snapshot.live.fresh().document.providers if each.id == values["id"]), None)
            if live and live.base_url and secrets.origin(live.base_url) != secrets.origin(values["base_url"]):
                raise Invalid(
                    "A key applies at once, so the live address would be left without one. "
                    "Save and publish the new address first, then type its key.",
                    "api_key",
                )

    def write(self) -> None:
        super().write()
        if self.cleaned_data["api_key"] or self.cleaned_data.get("remove_key"):
            secrets.store(self.instance, self.cleaned_data["api_key"])
