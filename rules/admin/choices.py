"""The policy's small tables: tiers, scene defaults, agents and tasks, and its one row of settings."""

from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import Case, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html
from django.utils.text import format_lazy
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.errors import Invalid
from rules.admin.base import address, titled
from rules.admin.fields import Amount, ModelList, ModelPicker, Number, Values, choice, tick
from rules.admin.forms import PolicyForm, Section, convert, given
from rules.admin.pickers import price_in_words
from rules.admin.policy import PolicyAdmin
from rules.catalog.models import Item
from rules.engine import document as parts
from rules.engine.document import to_plain
from rules.engine.environment import DEFAULT_TRIAL_COUNT
from rules.engine.vocabulary import (
    AUTO,
    EFFORTS,
    MAX_COUNT,
    RANK,
    ROUTED_SCENES,
    SCENES,
    SUMMARIES,
    SYSTEM_PROVIDER,
    TIERS,
    category_of,
)
from rules.models import Agent, SceneDefault, Settings, Task, TierModel


class _ModelChoiceForm(PolicyForm):
    def stored(self) -> dict[str, Any]:
        return {"model": self.instance.item_id}

    def complete(self) -> None:
        self.instance.item_id = self.cleaned_data["model"]


def _too_low(tier: str, item: Item) -> str:
    own = item.tier or "default"
    return (
        gettext("{item} counts as {own}, so a request that needs {tier} cannot get it.").format(
            item=item, own=own, tier=tier
        )
        if RANK[own] < RANK[tier]
        else ""
    )


class TierForm(_ModelChoiceForm):
    layout = (Section(_("Tier"), ("tier", "model")),)
    model = ModelPicker(_("Model"), required=True)

    class Meta:
        model = TierModel
        fields = ("tier",)
        labels = {"tier": _("Tier")}

    def complete(self) -> None:
        super().complete()
        item = Item.objects.filter(id=self.instance.item_id).first()
        if item and self.changes() and (warning := _too_low(self.instance.tier, item)):
            self.doubts.append(warning + " " + gettext("Raise the model's own tier if it is good enough."))


class SceneDefaultForm(_ModelChoiceForm):
    layout = (Section(_("Scene default"), ("scene", "model")),)
    model = ModelPicker(
        _("Model"), _("Auto serves only chat, copilot and agent."), category="", auto=True, virtual=True, required=True
    )

    class Meta:
        model = SceneDefault
        fields = ("scene",)
        labels = {"scene": _("Scene")}

    def complete(self) -> None:
        super().complete()
        scene, item = self.instance.scene, Item.objects.filter(id=self.instance.item_id).first()
        if item and item.id == AUTO and scene not in ROUTED_SCENES:
            raise Invalid(
                gettext("The {scene} scene is never routed, so it needs a real model.").format(scene=scene), "model"
            )
        if item and item.provider_id != SYSTEM_PROVIDER and item.category != (category := category_of(scene)):
            raise Invalid(
                gettext("The {scene} scene needs a model of the category {category}.").format(
                    scene=scene, category=category
                ),
                "model",
            )


class _ModelChoiceAdmin(PolicyAdmin):
    list_select_related = ("item",)
    keys: tuple[str, ...]

    def get_ordering(self, request: HttpRequest) -> list[Any]:
        return [Case(*(When(pk=key, then=place) for place, key in enumerate(self.keys))).asc()]

    @admin.display(description=_("Model"))
    def chosen(self, row: Any) -> str:
        return titled(row.item, row.item.model)

    @admin.display(description=_("Price per million tokens"))
    def price(self, row: Any) -> str:
        if row.item.provider_id == SYSTEM_PROVIDER:
            return gettext("that of the model it picks")
        return price_in_words(row.item.price) or gettext("unpriced")


@admin.register(TierModel)
class TierAdmin(_ModelChoiceAdmin):
    form, keys = TierForm, TIERS
    intro = _(
        "The model that a request for lite, default or craft gets. Where a tier has none, or its model does "
        "not fit, the cheapest fit at or above the tier serves."
    )
    list_display = ("tier", "chosen", "price")
    deleting = _("The cheapest fit at or above the tier will serve it.")

    @admin.display(description=_("Model"))
    def chosen(self, row: Any) -> str:
        if not (warning := _too_low(row.tier, row.item)):
            return super().chosen(row)
        return format_html('{}<span class="rp-beneath rp-warn">{}</span>', super().chosen(row), warning)


@admin.register(SceneDefault)
class SceneDefaultAdmin(_ModelChoiceAdmin):
    form, keys = SceneDefaultForm, SCENES
    intro = _(
        "The model for a request that names none, unless its user has a preference. Without one, copilot "
        "follows chat, chat and agent use Auto, and the other scenes take the first model that fits."
    )
    list_display = ("scene", "chosen", "price")


class AgentForm(PolicyForm):
    layout = (Section(_("Agent"), ("name", "tier", "effort", "summary")),)
    effort = choice(
        _("Reasoning effort"), EFFORTS, _("medium, unless asked otherwise"), _("Only reasoning models use it.")
    )
    summary = choice(_("Reasoning summary"), SUMMARIES, _("auto, unless asked otherwise"))

    class Meta:
        model = Agent
        fields = ("name", "tier", "effort", "summary")
        labels = {"name": _("Name"), "tier": _("Tier")}
        help_texts = {"name": _("Exactly as callers send it.")}


@admin.register(Agent)
class AgentAdmin(PolicyAdmin):
    form = AgentForm
    intro = _(
        "A request that names an agent gets that agent's tier. An agent that is not listed gets the default tier."
    )
    list_display = ("name", "tier", "effort", "summary")
    list_filter = ("tier",)
    search_fields = ordering = ("name",)


class TaskForm(PolicyForm):
    layout = (Section(_("Task"), ("name", "tier")),)

    class Meta:
        model = Task
        fields = ("name", "tier")
        labels = {"name": _("Name"), "tier": _("Tier")}
        help_texts = {"name": _("Exactly as callers send it.")}


@admin.register(Task)
class TaskAdmin(PolicyAdmin):
    form = TaskForm
    intro = _(
        "A request that names a task, and no agent, gets that task's tier. A task that is not listed says nothing."
    )
    list_display = ("name", "tier")
    list_filter = ("tier",)
    search_fields = ordering = ("name",)


class SettingsForm(PolicyForm):
    layout = (
        Section(
            _("First: by the agent's tools"),
            ("enabled", "target_tools", "matched", "unmatched"),
            _("For the agent scene only."),
        ),
        Section(_("Then: at random"), ("random",)),
        Section(
            _("Then: in order"), ("priority",), _("If none of these fits either, the first model that fits serves.")
        ),
        Section(_("Trial"), ("count",)),
        Section(_("Credits"), ("usd_per_credit", "round_credits_up")),
    )
    enabled = forms.NullBooleanField(
        label=_("Tool fallback"),
        widget=forms.Select(
            choices=[("", _("off, unless the environment says on")), (True, _("on")), (False, _("off"))]
        ),
    )
    target_tools = Values(_("Target toolsets"), _("With commas between them."))
    matched = ModelPicker(_("Model if one of them is active"), blank=_("None"))
    unmatched = ModelPicker(_("Model otherwise"), blank=_("None"))
    random = ModelList(_("Random list"), _("One of those that fit, evenly."))
    priority = ModelList(_("Priority list"), _("The first that fits."))
    count = Number(
        _("Auto requests in a trial"),
        format_lazy(_("For each user. {count} if empty."), count=DEFAULT_TRIAL_COUNT),
        most=MAX_COUNT,
        whole=True,
    )
    usd_per_credit = Amount(_("US dollars per credit"), _("Used to work out margins."), required=True)
    round_credits_up = tick(_("Round each call up to a whole credit"))

    class Meta:
        model = Settings
        fields = ()

    def stored(self) -> dict[str, Any]:
        row = self.instance
        lists = {name: row.fallbacks.get(name) for name in ("random", "priority")}
        billing = {"usd_per_credit": parts.Billing().usd_per_credit} | row.billing
        return row.fallbacks.get("tools", {}) | lists | row.trial | billing

    def complete(self) -> None:
        def section(part: type[parts.Part]) -> dict[str, Any]:
            return {name: self.cleaned_data.get(name) for name in part.__struct_fields__}

        tools = given(section(parts.ToolFallback)) | {"enabled": self.cleaned_data["enabled"]}
        self.instance.fallbacks = to_plain(convert(section(parts.Fallbacks) | {"tools": tools}, parts.Fallbacks))
        self.instance.trial, self.instance.billing = given(section(parts.Trial)), given(section(parts.Billing))


@admin.register(Settings)
class SettingsAdmin(PolicyAdmin):
    form = SettingsForm
    intro = _(
        "Where Auto goes when no rule matches and the request has no tier. The server's environment variables"
        " fill what is left empty here."
    )

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """There is one row, so its form stands in for the list."""
        if not self.has_view_permission(request):
            raise PermissionDenied
        if not Settings.objects.exists():
            Settings.objects.get_or_create(id=1)
        return self.changeform_view(request, "1")

    def named(self, rows: Any) -> Any:
        return _("the fallbacks and settings")

    def saved(self, request: HttpRequest, form: Any) -> HttpResponse:
        return redirect(address(Settings, "changelist"))
