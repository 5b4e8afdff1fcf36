"""The rule form: any rule, with no JSON but for alternatives."""

from itertools import count
from typing import Any

import msgspec
from django import forms
from django.http import QueryDict
from django.utils.text import slugify
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.errors import Invalid
from rules.admin import conditions
from rules.admin.fields import ModelList, choice
from rules.admin.forms import convert
from rules.admin.target_form import TargetForm, target_to_fields
from rules.engine import document as parts
from rules.engine.document import to_plain
from rules.engine.vocabulary import ROUTED_SCENES
from rules.learning import registry
from rules.models import Rule


def from_query(query: QueryDict) -> dict[str, Any]:
    """Initial values from a link. `when` and `target` are JSON, spelt as in a policy document."""
    given = query.dict()
    values: dict[str, Any] = {name: given[name] for name in ("id", "name", "scene", "priority") if name in given}
    values |= {name: given[name] in ("1", "true") for name in ("enabled", "shadow") if name in given}
    if query.get("serves"):
        values["serves"] = query.getlist("serves")
    try:
        if when := query.get("when"):
            values |= conditions.to_fields(to_plain(msgspec.json.decode(when, type=parts.Condition)))
        if target := query.get("target"):
            values |= target_to_fields(msgspec.json.decode(target, type=parts.Target))
    except (msgspec.DecodeError, RecursionError) as error:
        raise Invalid(gettext("The link's rule could not be read: {error}.").format(error=error)) from None
    if "router" in values:
        values["router"] = str(registry.find(values["router"]) or "")
    return values


class RuleForm(TargetForm):
    row = forms.CharField(required=False, strip=False, widget=forms.HiddenInput)
    scene = choice(_("Scene"), ROUTED_SCENES, _("any"))
    serves = ModelList(
        _("Serves"),
        _("The rule is tried for requests that ask for these. With none listed, it serves Auto."),
        add=_("Add a virtual model"),
        category="none",
        auto=True,
        virtual=True,
    )

    class Meta:
        model = Rule
        fields = ("name", "id", "scene", "priority", "enabled", "shadow")
        labels = {
            "name": _("Name"),
            "id": _("Id"),
            "priority": _("Priority"),
            "enabled": _("Enabled"),
            "shadow": _("Shadow"),
        }
        help_texts = {
            "name": _("It appears in every decision that the rule makes."),
            "id": _("Made from the name if left empty. It cannot be changed later."),
            "priority": _("The highest is tried first."),
            "shadow": _("Only report what it would have chosen. It routes nothing."),
        }

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields |= conditions.fields()
        self.fields["id"].required = False

    def stored(self) -> dict[str, Any]:
        rule = self.instance
        try:
            condition = conditions.to_fields(to_plain(convert(rule.condition or {}, parts.Condition)))
        except Invalid:
            # A row that was broken by plain SQL can be mended here.
            condition = {conditions.NESTED: rule.condition}
        return {"row": rule.pk, "serves": rule.serves} | condition | super().stored()

    def clean(self) -> dict[str, Any]:
        values = super().clean()
        for name in conditions.left_empty(values, self.data.getlist("shown")):  # type: ignore[attr-defined]
            self.add_error(name, gettext("Fill in this condition, or remove it with the cross."))
        if self.adding and values.get("id") == "" and "name" in values:
            if values["name"]:
                values["id"] = _free_id(values["name"])
            else:
                self.add_error("name", gettext("Give the rule a name."))
        return values

    def complete(self) -> None:
        values = self.cleaned_data
        condition = conditions.from_fields(values)
        try:
            convert(values[conditions.NESTED] or {}, parts.Condition)
        except Invalid as error:
            raise Invalid(error.translated(gettext), conditions.NESTED) from None
        own = {name: values[name] for name in (*self.Meta.fields, "serves")}
        self.part = convert(own | {"condition": condition, "target": self.target()}, parts.Rule)
        self.instance.name, self.instance.serves = self.part.name, self.part.serves
        self.instance.condition, self.instance.target = to_plain(self.part.condition), to_plain(self.part.target)
        if self.adding and (twin := _twin_of(self.instance)):
            self.doubts.append(
                gettext('The rule "{twin}" exists already, and is the same in everything but its id.').format(twin=twin)
            )

    def faults(self) -> list[str]:
        return [
            f"{self[name].label}: {text}" if name in self.fields else str(text)
            for name, texts in self.errors.items()
            for text in texts
            if name != "confirm"
        ]

    def when(self) -> list[forms.BoundField]:
        return [self[name] for name in self.fields if name.startswith(conditions.WHEN) or name == conditions.NESTED]

    def unless(self) -> list[forms.BoundField]:
        return [self[name] for name in self.fields if name.startswith(conditions.UNLESS)]


def _twin_of(rule: Rule) -> Rule | None:
    """What a form that is sent a second time would add again."""
    same = ("scene", "priority", "enabled", "shadow", "condition", "target", "serves")
    namesakes = Rule.objects.filter(name=rule.name)
    return next((each for each in namesakes if all(getattr(each, name) == getattr(rule, name) for name in same)), None)


def _free_id(name: str) -> str:
    stem = slugify(name)[:80] or "rule"
    taken = set(Rule.objects.filter(id__startswith=stem).values_list("id", flat=True))
    return next(each for number in count(1) if (each := stem if number == 1 else f"{stem}-{number}") not in taken)
