"""A target as form fields. Rules and virtual models both have one."""

from collections.abc import Iterator
from typing import Any

from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.errors import Invalid
from routingplane.core.fields import choices
from rules.admin.fields import ModelList, ModelPicker, Number, Rows, Share, choice, tick
from rules.admin.forms import PolicyForm, convert, given
from rules.engine import document as parts
from rules.engine.document import to_plain
from rules.engine.vocabulary import EFFORTS, SUMMARIES, TIERS
from rules.learning.models import Router

# For each kind of target: its name, and the fields that describe it.
KINDS = {
    "model": (_("One model"), ("model",)),
    "weights": (_("Split by weight"), ("weights",)),
    "models": (_("Split evenly"), ("models",)),
    "leastBusy": (_("The least busy"), ("leastBusy",)),
    "tier": (_("A tier"), ("tier",)),
    "cheapest": (_("The cheapest"), ("cheapest",)),
    "fastest": (_("The fastest"), ("fastest",)),
    "learned": (_("A trained router"), ("router", "weak", "strong", "strongShare")),
}
_OPTIONS = ("fallbacks", "sticky", "effort", "summary", "allowReasoning", "escalate")
_AMONG = _("With none listed, every model that fits the request is compared.")
_ANY: dict[str, Any] = {"category": "", "virtual": True}


def target_to_fields(target: parts.Target) -> dict[str, Any]:
    plain = to_plain(target)
    kind = "leastBusy" if target.kind == "least_busy" else target.kind
    values = {"kind": kind} | {name: plain[name] for name in _OPTIONS if name in plain}
    if kind == "learned":
        return values | plain["learned"]
    return values if plain[kind] is True else values | {kind: plain[kind]}


class TargetForm(PolicyForm):
    """For a row with a `target` column."""

    kind = forms.ChoiceField(
        label=_("Send to"), choices=[(kind, name) for kind, (name, _) in KINDS.items()], widget=forms.RadioSelect
    )
    model = ModelPicker(_("Model"), **_ANY)
    weights = Rows(
        _("Weights"),
        _("A model that does not fit a request leaves its share to the others."),
        add=_("Add a model"),
        shares=True,
        model=ModelPicker(_("Model"), required=True, **_ANY),
        weight=Number(_("Weight"), most=10**9, required=True),
    )
    models = ModelList(_("Models"), **_ANY)
    leastBusy = ModelList(_("Least busy among"), _("The one that fits and has the fewest calls running."), **_ANY)
    tier = forms.ChoiceField(
        label=_("Tier"),
        choices=[("", _("Choose a tier")), *choices(TIERS), ("auto", _("auto: judged from each request"))],
        help_text=_("The tier's own model if it fits, else the cheapest fit at or above the tier."),
        required=False,
    )
    cheapest = ModelList(_("Cheapest among"), _AMONG, **_ANY)
    fastest = ModelList(_("Fastest among"), _AMONG, **_ANY)
    router = forms.ChoiceField(
        label=_("Router"), required=False, help_text=_("Trained from examples of your own prompts.")
    )
    weak = ModelPicker(_("Weak model"))
    strong = ModelPicker(_("Strong model"))
    strongShare = Share(_("Strong model's share (%)"), _("The hardest prompts, up to this share, go to it."))
    fallbacks = ModelList(
        _("Fallbacks"), _("Tried in order if the call fails. With none, other fits of the target are."), **_ANY
    )
    sticky = forms.ChoiceField(
        label=_("Keep the same model"),
        choices=[
            ("", _("while a session's cache is warm")),
            ("session", _("for each session")),
            ("user", _("for each user")),
            ("none", _("never: choose for every request")),
        ],
        required=False,
        help_text=_("A conversation that changes model loses its prompt cache."),
    )
    effort = choice(_("Reasoning effort"), EFFORTS, _("the agent's, else medium"), _("A request's own comes first."))
    summary = choice(_("Reasoning summary"), SUMMARIES, _("the agent's, else auto"))
    allowReasoning = tick(
        _("Allow reasoning models"), _("Otherwise they are passed over, unless the request needs one.")
    )
    escalate = tick(_("Escalate"), _("The gateway tries a stronger model when an answer fails its checks."))

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.initial.setdefault("kind", "model")
        routers = [str(each) for each in Router.objects.only("name", "version").order_by("name", "-version")]
        blank = gettext("Choose a router") if routers else gettext("No router has been trained yet")
        self.fields["router"].choices = [("", blank), *choices(routers)]  # type: ignore[attr-defined]

    def stored(self) -> dict[str, Any]:
        try:
            return target_to_fields(convert(self.instance.target, parts.Target))
        except Invalid:
            # A row that was broken by plain SQL can be mended here.
            return {}

    def clean(self) -> dict[str, Any]:
        super().clean()
        values, kind = self.cleaned_data, self.cleaned_data.get("kind")
        if "kind" not in self.fields:
            return values
        for each, (_name, names) in KINDS.items():
            for name in names:
                if each != kind:
                    self.errors.pop(name, None)
                elif name in values and not given({name: values[name]}) and kind not in ("cheapest", "fastest"):
                    self.add_error(
                        name, gettext("Add at least one model.") if values[name] == [] else gettext("This is required.")
                    )
        if kind == "weights" and values.get("weights") and not any(arm["weight"] for arm in values["weights"]):
            self.add_error("weights", gettext("At least one weight must be above zero."))
        return values

    def target(self) -> dict[str, Any]:
        values, kind = self.cleaned_data, self.cleaned_data["kind"]
        chosen = {name: values[name] for name in KINDS[kind][1]} if kind == "learned" else values[kind] or True
        return {kind: chosen} | given({name: values.get(name) for name in _OPTIONS})

    def changes(self) -> list[Any]:
        # Fields of the kinds that were not chosen are posted too.
        unused = {name for kind, (_, names) in KINDS.items() if kind != self.data.get("kind") for name in names}
        unused_labels = {self[name].label for name in unused if name in self.fields}
        return list(dict.fromkeys(label for label in super().changes() if label not in unused_labels))

    def kinds(self) -> Iterator[tuple[str, list[forms.BoundField]]]:
        return ((kind, [self[name] for name in names]) for kind, (_, names) in KINDS.items())

    def options(self) -> list[forms.BoundField]:
        return [self[name] for name in _OPTIONS if name in self.fields]
