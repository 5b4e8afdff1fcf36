"""The form that starts a rollout."""

from decimal import Decimal
from typing import Any

from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from rules.admin.forms import convert
from rules.admin.target_form import TargetForm
from rules.catalog.models import Item
from rules.engine.parts.rollout import MAX_STEPS, Plan
from rules.engine.vocabulary import AUTO, MAX_COUNT, SYSTEM_PROVIDER
from rules.models import Rule
from trials.models import Rollout

KINDS = ("rule", "virtual_model")
# Each guard's field, and what its value is divided by.
_GUARDS = {"error_rate": 100, "score": 1, "latency": 100, "cost": 100}


def _guard(label: Any, help_text: Any, most: int, initial: Any = None) -> forms.DecimalField:
    return forms.DecimalField(
        label=label, help_text=help_text, min_value=0, max_value=most, required=False, initial=initial
    )


class PostedTarget(TargetForm):
    """Reads the target from any form that has one, and ignores its other fields."""

    class Meta:
        model = Rollout
        fields = ()


class StartForm(PostedTarget):
    subject = forms.ChoiceField(label=_("Rule or virtual model"))
    steps = forms.CharField(
        label=_("Steps (% of users)"), initial="5, 25, 50", help_text=_("After the last step, everyone gets it.")
    )
    step_minutes = forms.DecimalField(
        label=_("Minutes in each step"),
        initial=60,
        min_value=0,
        max_value=366 * 24 * 60,
        help_text=_("A step lasts at least this long."),
    )
    min_calls = forms.IntegerField(
        label=_("Calls in each step"),
        initial=200,
        min_value=0,
        max_value=MAX_COUNT,
        help_text=_("A step also waits for this many calls to the new target."),
    )
    error_rate = _guard(_("Error rate (points more)"), _("2 tolerates a rise from 1% to 3%."), 100, 2)
    score = _guard(_("Score (less)"), _("From feedback or the judge, on a scale of 0 to 1."), 1, Decimal("0.05"))
    latency = _guard(_("Latency (% more)"), _("Of the calls that succeed."), 100_000)
    cost = _guard(_("Cost (% more)"), _("A cold cache at the start does not count."), 100_000)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        virtual = Item.objects.filter(provider=SYSTEM_PROVIDER, retired=False).exclude(id=AUTO)
        groups = ((gettext("Rules"), Rule.objects.all()), (gettext("Virtual models"), virtual))
        self.fields["subject"].choices = [  # type: ignore[attr-defined]
            ("", gettext("Choose one")),
            *(
                (title, [(f"{kind}:{key}", name or key) for key, name in rows.values_list("id", "name")])
                for kind, (title, rows) in zip(KINDS, groups, strict=True)
            ),
        ]

    def clean_steps(self) -> list[float]:
        try:
            steps = [float(each) for each in self.cleaned_data["steps"].translate(_SEPARATORS).split()]
        except ValueError:
            steps = []
        if not 0 < len(steps) <= MAX_STEPS or not all(0 < each <= 100 for each in steps):
            message = gettext("Give up to %(most)s numbers above 0 and at most 100, such as 5, 25, 50.")
            raise forms.ValidationError(message % {"most": MAX_STEPS})
        if steps != sorted(set(steps)):
            raise forms.ValidationError(gettext("Each step must be larger than the one before."))
        return [int(each) if each.is_integer() else each for each in steps]

    def complete(self) -> None:
        values = self.cleaned_data
        kind, key = values["subject"].split(":", 1)
        plan = {
            kind: key,
            "target": self.target(),
            "steps": values["steps"],
            "step_seconds": round(values["step_minutes"] * 60),
            "min_calls": values["min_calls"],
            "guards": {name: float(values[name] / unit) for name, unit in _GUARDS.items() if values[name] is not None},
        }
        self.plan = convert(plan, Plan)

    def pace(self) -> list[forms.BoundField]:
        return [self[name] for name in ("steps", "step_minutes", "min_calls")]

    def guards(self) -> list[forms.BoundField]:
        return [self[name] for name in _GUARDS]


_SEPARATORS = str.maketrans(",，%", "   ")
