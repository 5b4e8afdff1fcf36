import json
from itertools import count
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.db.models import Max, Q
from django.urls import reverse
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from unfold.widgets import UnfoldAdminFileFieldWidget

from routingplane.core.errors import Invalid
from routingplane.core.language import translated
from rules.admin.pickers import model_options
from rules.engine.vocabulary import MAX_COUNT, MAX_ID
from rules.files.tabular import MAX_BYTES, TableError
from rules.learning import registry
from rules.learning.examples import read_examples
from rules.learning.models import Router
from rules.models import Rule


class UploadForm(forms.Form):
    name = forms.CharField(
        label=_("Name"), help_text=_("A name that is in use gets a new version. Rules keep the version that they have.")
    )
    weak = forms.CharField(label=_("Column with the weak model's outcome"), initial="weak")
    strong = forms.CharField(label=_("Column with the strong model's outcome"), initial="strong")
    file = forms.FileField(
        label=_("Examples"), widget=UnfoldAdminFileFieldWidget({"accept": ".csv,.tsv,.txt,.json,.jsonl,.ndjson"})
    )

    def clean_name(self) -> str:
        try:
            registry.check_name(self.cleaned_data["name"])
        except Invalid as error:
            raise forms.ValidationError(error.translated(gettext)) from None
        return self.cleaned_data["name"]

    def clean(self) -> None:
        if self.errors:
            return
        file, weak, strong = (self.cleaned_data[name] for name in ("file", "weak", "strong"))
        try:
            self.examples = read_examples(file.read(MAX_BYTES + 1), file.name, weak, strong)
        except TableError as error:
            self.add_error("file", translated(error.args[0], gettext))


class PointForm(forms.Form):
    """A point on a router's curve, and the two models to split the traffic between."""

    percent = forms.IntegerField(
        label=_("Share sent to the strong model"),
        min_value=0,
        max_value=100,
        widget=forms.NumberInput({"type": "range"}),
    )
    weak = forms.ChoiceField(label=_("Weak model"))
    strong = forms.ChoiceField(label=_("Strong model"))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        items = [(each["id"], each["label"]) for each in model_options() if each["kind"] == "llm"]
        choices = [("", gettext("Choose a model")), *items]
        for name in ("weak", "strong"):
            self.fields[name].choices = choices  # type: ignore[attr-defined]

    def clean(self) -> None:
        if not self.errors and self.cleaned_data["weak"] == self.cleaned_data["strong"]:
            self.add_error("strong", gettext("Choose two different models."))

    def rule_form_url(self, router: Router) -> str:
        """The rule is finished in the ordinary form, which has the conditions, the preview and the review."""
        chosen = self.cleaned_data
        learned = {"router": str(router), "weak": chosen["weak"], "strong": chosen["strong"]}
        target = {"learned": learned | {"strongShare": chosen["percent"] / 100}}
        query = {
            "id": _free_id(f"learned-{router.name}"[: MAX_ID - 8]),
            "name": f"Router {router.name}",
            "priority": _above_catch_alls(),
            "target": json.dumps(target),
        }
        return f"{reverse('admin:rules_rule_add')}?{urlencode(query)}"


def _free_id(wanted: str) -> str:
    taken = set(Rule.objects.filter(id__startswith=wanted).values_list("id", flat=True))
    return next(each for n in count(1) if (each := f"{wanted}-{n}" if n > 1 else wanted) not in taken)


def _above_catch_alls() -> int:
    """The priority at which no rule without a condition hides a new one."""
    catch_alls = Rule.objects.filter(Q(condition__isnull=True) | Q(condition={}), enabled=True, shadow=False)
    highest = catch_alls.aggregate(Max("priority"))["priority__max"]
    return 0 if highest is None else min(highest + 1, MAX_COUNT)
