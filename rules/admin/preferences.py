"""Users' own choices of model. They are no part of the policy, so a change is immediate and makes no version."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from rules import preferences
from rules.admin.base import RowAdmin, badge
from rules.admin.fields import ModelPicker
from rules.admin.forms import RowForm, Section, convert, given
from rules.catalog.models import Item
from rules.engine.vocabulary import ROUTED_SCENES, SCENES, TIERS, category_of
from rules.models import Preference

_MAPS = {"defaults": SCENES, "tiers": TIERS, "override": SCENES}


def _names(column: str) -> list[str]:
    return [f"{column}.{key}" for key in _MAPS[column]]


class PreferenceForm(RowForm):
    layout = (
        Section(_("User"), ("user_id",)),
        Section(_("The user's model for each scene"), _names("defaults"), _("For requests that name no model.")),
        Section(_("The user's model for each tier"), _names("tiers")),
        Section(
            _("Operator's override"),
            ("override_enabled", *_names("override")),
            _("While it is on, it comes before the user's model for a scene. A service cannot change it."),
        ),
    )

    class Meta:
        model = Preference
        fields = ("user_id", "override_enabled")
        labels = {"user_id": _("User"), "override_enabled": _("Override is on")}
        help_texts = {"user_id": _("Exactly as callers send it.")}

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for column, keys in _MAPS.items():
            for key in keys:
                offered: dict[str, Any] = {
                    "category": category_of(key),
                    "auto": key in ROUTED_SCENES,
                    "virtual": column != "tiers",
                }
                self.fields[f"{column}.{key}"] = ModelPicker(key, blank=gettext("No choice"), **offered)
        named = {name: item for name, item in self.initial.items() if "." in name}
        self._deleted = set(Item.objects.filter(id__in=named.values(), retired=True).values_list("id", flat=True))
        for name in (name for name, item in named.items() if item in self._deleted):
            self.fields[name].help_text = gettext("This model has been deleted. Saving clears the choice.")

    def stored(self) -> dict[str, Any]:
        return {f"{column}.{key}": item for column in _MAPS for key, item in getattr(self.instance, column).items()}

    def changes(self) -> list[str]:
        return [name.replace(".", " ").replace("_", " ") for name in self.changed_data if name != "seen"]

    def write(self) -> None:
        values = {
            name: "" if "." in name and value in self._deleted else value for name, value in self.cleaned_data.items()
        }
        maps = {column: given({key: values[f"{column}.{key}"] for key in keys}) for column, keys in _MAPS.items()}
        choices = convert(maps | {"override_enabled": values["override_enabled"]}, preferences.Choices)
        preferences.save(self.instance.user_id, choices)


def _listed(chosen: dict[str, str]) -> str:
    return ", ".join(f"{key}: {item}" for key, item in chosen.items())


@admin.register(Preference)
class PreferenceAdmin(RowAdmin):
    form = PreferenceForm
    intro = _("What single users get when they name no model. Changes here apply at once, even in review mode.")
    list_display = ("user_id", "by_scene", "by_tier", "overridden")
    list_filter = ("override_enabled",)
    search_fields = ordering = ("user_id",)
    deleting = _("The policy's defaults will apply. This cannot be undone.")

    def remove(self, rows: QuerySet) -> None:
        for user_id in list(rows.values_list("user_id", flat=True)):
            preferences.forget(user_id)

    @admin.display(description=_("By scene"))
    def by_scene(self, row: Preference) -> str:
        return _listed(row.defaults)

    @admin.display(description=_("By tier"))
    def by_tier(self, row: Preference) -> str:
        return _listed(row.tiers)

    @admin.display(description=_("Override"))
    def overridden(self, row: Preference) -> str:
        return badge(_listed(row.override), "warn") if row.override_enabled and row.override else ""
