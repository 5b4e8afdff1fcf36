from typing import Any

from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from billing.models import Project
from routingplane.core.errors import Refusal
from routingplane.pipeline.judging import settings
from routingplane.pipeline.judging.settings import JudgeTerms, Pair
from rules import snapshot
from rules.engine.money import MAX_AMOUNT, plain, spell
from rules.engine.vocabulary import AUTO
from trials.judge.models import Judge

PERIODS = {"day": _("a day"), "week": _("a week"), "month": _("a month"), "total": _("in total")}


class JudgeForm(forms.Form):
    model = forms.ChoiceField(
        label=_("Judging model"), help_text=_("It needs a price, and the tags that the project requires.")
    )
    percent = forms.FloatField(
        label=_("Share of answers (%)"), min_value=0, max_value=100, help_text=_("0 pauses the judge.")
    )
    cap_usd = forms.DecimalField(
        label=_("Cap (USD)"),
        min_value=0,
        max_value=MAX_AMOUNT,
        decimal_places=9,
        help_text=_("At the cap, the judge skips. Callers' requests go on."),
    )
    period = forms.ChoiceField(label=_("Period of the cap"), choices=list(PERIODS.items()))
    rubric = forms.CharField(
        label=_("Rubric"),
        max_length=settings.MAX_RUBRIC,
        widget=forms.Textarea({"rows": 6}),
        help_text=_("Say what a good answer is. The judge gives 0 to 10 by it, which is stored as 0 to 1."),
    )
    weak = forms.ChoiceField(label=_("Weak model"), required=False)
    strong = forms.ChoiceField(label=_("Strong model"), required=False)

    def __init__(self, data: Any, project: Project) -> None:
        super().__init__(data, initial=_stored(project))
        self.project = project
        models = [each for each in snapshot.live.get().items.values() if each.category == "llm" and each.id != AUTO]
        real = [each for each in models if not each.virtual]
        for name, among in (("model", models), ("weak", real), ("strong", real)):
            blank = gettext("Choose a model") if name == "model" else gettext("None")
            listed = [(each.id, f"{each.item.name} ({each.id})") for each in among]
            self.fields[name].choices = [("", blank), *listed]  # type: ignore[attr-defined]

    def clean(self) -> None:
        weak, strong = self.cleaned_data.get("weak"), self.cleaned_data.get("strong")
        if not self.errors and bool(weak) != bool(strong):
            self.add_error("strong" if weak else "weak", gettext("Choose both models, or neither."))

    def save(self, author: str) -> bool:
        """False if it was refused. The form then has the error."""
        given = self.cleaned_data
        pair, cap = Pair(given["weak"], given["strong"]) if given["weak"] else None, plain(given["cap_usd"], "cap_usd")
        rubric = given["rubric"].replace("\r\n", "\n")
        terms = JudgeTerms(given["model"], cap, given["period"], given["percent"], rubric, pair)
        try:
            settings.save(self.project, terms, author)
        except Refusal as refusal:
            field = (refusal.param or "").removeprefix("learning.")
            self.add_error(field if field in self.fields else None, refusal.translated(gettext))
        return not self.errors


def _stored(project: Project) -> dict[str, Any]:
    row = Judge.objects.filter(project=project.id).values("model", "percent", "rubric", "weak", "strong").first()
    stored: dict[str, Any] = dict(row or {"percent": 5, "rubric": settings.USUAL_RUBRIC})
    cap = settings.cap_of(project.id)
    return (
        stored
        | {"percent": f"{stored['percent']:g}"}
        | ({"cap_usd": spell(cap.cap), "period": cap.period} if cap else {})
    )
