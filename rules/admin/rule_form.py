"""The rule form: any rule, with no JSON but for alternatives."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

import msgspec
from django import forms
from django.utils.text import slugify

from routingplane.core.errors import Invalid
from routingplane.core.fields import choices
from rules.admin import conditions
from rules.admin.fields import ModelList, ModelPicker, Number, Rows, Share, choice, tick
from rules.admin.forms import PolicyForm, convert, given
from rules.engine import document as parts
from rules.engine.document import to_plain
from rules.engine.vocabulary import EFFORTS, ROUTED_SCENES, SUMMARIES, TIERS
from rules.learning import registry
from rules.learning.models import Router
from rules.models import Rule

# For each kind of target: its name, and the fields that describe it.
KINDS = {
    "model": ("One model", ("model",)),
    "weights": ("Split by weight", ("weights",)),
    "models": ("Split evenly", ("models",)),
    "tier": ("A tier", ("tier",)),
    "cheapest": ("The cheapest", ("cheapest",)),
    "fastest": ("The fastest", ("fastest",)),
    "learned": ("A trained router", ("router", "weak", "strong", "strongShare")),
}
_OPTIONS = ("fallbacks", "sticky", "effort", "summary", "allowReasoning", "escalate")
_AMONG = "With none listed, every model that fits the request is compared."


def target_to_fields(target: parts.Target) -> dict[str, Any]:
    plain = to_plain(target)
    values = {"kind": target.kind} | {name: plain[name] for name in _OPTIONS if name in plain}
    if target.kind == "learned":
        return values | plain["learned"]
    return values if plain[target.kind] is True else values | {target.kind: plain[target.kind]}


def from_query(query: Mapping[str, Any]) -> dict[str, Any]:
    """Initial values from a link. `when` and `target` are JSON, spelt as in a policy document."""
    values = {name: query[name] for name in ("id", "name", "scene", "priority") if name in query}
    values |= {name: query[name] in ("1", "true") for name in ("enabled", "shadow") if name in query}
    try:
        if query.get("when"):
            values |= conditions.to_fields(to_plain(msgspec.json.decode(query["when"], type=parts.Condition)))
        if query.get("target"):
            values |= target_to_fields(msgspec.json.decode(query["target"], type=parts.Target))
    except (msgspec.DecodeError, RecursionError) as error:
        raise Invalid(f"The link's rule could not be read: {error}.") from None
    if "router" in values:
        values["router"] = str(registry.find(values["router"]) or "")
    return values


class RuleForm(PolicyForm):
    row = forms.CharField(required=False, strip=False, widget=forms.HiddenInput)
    scene = choice("Scene", ROUTED_SCENES, "chat, copilot and agent")
    kind = forms.ChoiceField(
        label="Send to", choices=[(kind, name) for kind, (name, _) in KINDS.items()], widget=forms.RadioSelect
    )
    model = ModelPicker("Model")
    weights = Rows(
        "Weights",
        "A model that does not fit a request leaves its share to the others.",
        add="Add a model",
        shares=True,
        model=ModelPicker("Model", required=True),
        weight=Number("Weight", most=10**9, required=True),
    )
    models = ModelList("Models")
    tier = forms.ChoiceField(
        choices=[("", "Choose a tier"), *choices(TIERS), ("auto", "auto: judged from each request")],
        help_text="The tier's own model if it fits, else the cheapest fit at or above the tier.",
        required=False,
    )
    cheapest = ModelList("Cheapest among", _AMONG)
    fastest = ModelList("Fastest among", _AMONG)
    router = forms.ChoiceField(required=False, help_text="Trained from examples of your own prompts.")
    weak = ModelPicker("Weak model")
    strong = ModelPicker("Strong model")
    strongShare = Share("Strong model's share (%)", "The hardest prompts, up to this share, go to it.")
    fallbacks = ModelList("Fallbacks", "Tried in order if the call fails. With none, other fits of the target are.")
    sticky = choice("Keep the same model for each", ("user", "session"), "no: draw for every request", "For splits.")
    effort = choice("Reasoning effort", EFFORTS, "the agent's, else medium", "A request's own comes first.")
    summary = choice("Reasoning summary", SUMMARIES, "the agent's, else auto")
    allowReasoning = tick("Allow reasoning models", "Otherwise they are passed over, unless the request needs one.")
    escalate = tick("Escalate", "The gateway tries a stronger model when an answer fails its checks.")

    class Meta:
        model = Rule
        fields = ("name", "id", "scene", "priority", "enabled", "shadow")
        help_texts = {
            "name": "It appears in every decision that the rule makes.",
            "id": "Made from the name if left empty. It cannot be changed later.",
            "priority": "The highest is tried first.",
            "shadow": "Only report what it would have chosen. It routes nothing.",
        }

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.initial.setdefault("kind", "model")
        self.fields |= conditions.fields()
        self.fields["id"].required = False
        routers = [str(each) for each in Router.objects.only("name", "version").order_by("name", "-version")]
        blank = "Choose a router" if routers else "No router has been trained yet"
        self.fields["router"].choices = [("", blank), *choices(routers)]  # type: ignore[attr-defined]

    def stored(self) -> dict[str, Any]:
        rule = self.instance
        try:
            condition = conditions.to_fields(to_plain(convert(rule.condition or {}, parts.Condition)))
        except Invalid:
            # A row that was broken by plain SQL can be mended here.
            condition = {conditions.NESTED: rule.condition}
        try:
            target = target_to_fields(convert(rule.target, parts.Target))
        except Invalid:
            target = {}
        return {"row": rule.pk} | condition | target

    def clean(self) -> dict[str, Any]:
        super().clean()
        values, kind = self.cleaned_data, self.cleaned_data.get("kind")
        for each, (_, names) in KINDS.items():
            for name in names:
                if each != kind:
                    self.errors.pop(name, None)
                elif name in values and not given({name: values[name]}) and kind not in ("cheapest", "fastest"):
                    self.add_error(name, "Add at least one model." if values[name] == [] else "This is required.")
        if kind == "weights" and values.get("weights") and not any(arm["weight"] for arm in values["weights"]):
            self.add_error("weights", "At least one weight must be above zero.")
        if self.adding and values.get("id") == "" and "name" in values:
            if values["name"]:
                values["id"] = _free_id(values["name"])
            else:
                self.add_error("name", "Give the rule a name.")
        return values

    def complete(self) -> None:
        values = self.cleaned_data
        condition = conditions.from_fields(values)
        try:
            convert(values[conditions.NESTED] or {}, parts.Condition)
        except Invalid as error:
            raise Invalid(error.message, conditions.NESTED) from None
        own = {name: values[name] for name in self.Meta.fields}
        self.part = convert(own | {"condition": condition, "target": self._target()}, parts.Rule)
        self.instance.name = self.part.name
        self.instance.condition, self.instance.target = to_plain(self.part.condition), to_plain(self.part.target)

    def _target(self) -> dict[str, Any]:
        values, kind = self.cleaned_data, self.cleaned_data["kind"]
        chosen = {name: values[name] for name in KINDS[kind][1]} if kind == "learned" else values[kind] or True
        return {kind: chosen} | given({name: values[name] for name in _OPTIONS})

    def changes(self) -> list[str]:
        # Fields of the kinds that were not chosen are posted too.
        unused = {name for kind, (_, names) in KINDS.items() if kind != self.data.get("kind") for name in names}
        unused_labels = {self[name].label for name in unused}
        return list(dict.fromkeys(label for label in super().changes() if label not in unused_labels))

    def faults(self) -> list[str]:
        return [
            f"{self[name].label}: {text}" if name in self.fields else str(text)
            for name, texts in self.errors.items()
            for text in texts
        ]

    def when(self) -> list[forms.BoundField]:
        return [self[name] for name in self.fields if name.startswith(conditions.WHEN) or name == conditions.NESTED]

    def unless(self) -> list[forms.BoundField]:
        return [self[name] for name in self.fields if name.startswith(conditions.UNLESS)]

    def kinds(self) -> Iterator[tuple[str, list[forms.BoundField]]]:
        return ((kind, [self[name] for name in names]) for kind, (_, names) in KINDS.items())

    def options(self) -> list[forms.BoundField]:
        return [self[name] for name in _OPTIONS]


def _free_id(name: str) -> str:
    stem = slugify(name)[:80] or "rule"
    taken = set(Rule.objects.filter(id__startswith=stem).values_list("id", flat=True))
    return next(each for number in count(1) if (each := stem if number == 1 else f"{stem}-{number}") not in taken)
