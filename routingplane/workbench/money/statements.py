"""A month's statement, on a page and as CSV."""

from datetime import date
from heapq import nlargest
from typing import Any

from django import forms
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.utils import timezone, translation
from django.utils.text import slugify
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from billing import projects
from billing.models import Project
from billing.spend.measures import total
from billing.statements import groups, header, is_grouping, rows
from routingplane.core.pages import page, render_page
from routingplane.core.spreadsheet import csv_response
from routingplane.workbench.dashboard.spend import choices, grouping_of, value_names
from routingplane.workbench.keys import key_names

MOST_LINES = 200


class StatementForm(forms.Form):
    month = forms.DateField(
        label=gettext_lazy("Month"), input_formats=["%Y-%m"], widget=forms.DateInput({"type": "month"}, "%Y-%m")
    )
    project = forms.ModelChoiceField(
        Project.objects.all(), label=gettext_lazy("Project"), required=False, empty_label=gettext_lazy("All projects")
    )
    by = forms.ChoiceField(label=gettext_lazy("A line for each"))
    zone = forms.ChoiceField(
        label=gettext_lazy("Time zone"), choices=lambda: [(each, each) for each in sorted(projects.zones())]
    )

    def __init__(self, given: dict[str, str]) -> None:
        super().__init__(given)
        self.fields["by"].choices = choices(given["by"])  # type: ignore[attr-defined]

    def clean_month(self) -> date:
        if not 1970 <= self.cleaned_data["month"].year < 9000:
            raise forms.ValidationError(_("Enter a month such as 2027-01."))
        return self.cleaned_data["month"]


@page("billing.view_entry")
def statements(request: HttpRequest) -> HttpResponseBase:
    """`csv` asks for the file. Its value is a grouping, for the bare lines, or "file", for `by` and a total."""
    wanted = request.GET.get("csv", "")
    given = {"month": f"{timezone.now():%Y-%m}", "zone": "UTC", "by": "project", **request.GET.dict()}
    form = StatementForm(given | {"by": wanted} if is_grouping(wanted) else given)
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        month, by, chosen, zone = (form.cleaned_data[name] for name in ("month", "by", "project", "zone"))
        project = chosen.id if chosen else ""
        if wanted:
            name = slugify(f"statement {month:%Y-%m} {project} by {by.replace('.', ' ')}", allow_unicode=True)
            with translation.override(None):
                names = key_names() if by == "key" else None
            lines = rows(month, by, project, zone, total=not is_grouping(wanted), key_names=names)
            return csv_response(f"{name}.csv", header(by), lines)
        context |= _shown(month, by, project, zone)
    return render_page(request, "billing/statements.html", _("Statements"), **context)


def _shown(month: date, by: str, project: str, zone: str) -> dict[str, Any]:
    found = groups(month, by, project, zone)
    dearest = nlargest(MOST_LINES, found, key=lambda group: found[group].cost)
    names = value_names(grouping_of(by).column, (group[-1] for group in dearest))
    return {
        "month": month,
        "zone": zone,
        "noun": grouping_of(by).noun if by != "project" else "",
        "lines": [(group[0], group[-1], names.get(group[-1]), found[group]) for group in dearest],
        "left_out": len(found) - len(dearest),
        "total": total(found.values()),
    }
