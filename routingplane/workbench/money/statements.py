"""A month's statement, on a page and as CSV."""

from datetime import date
from typing import Any

from django import forms
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.utils import timezone

from billing import projects
from billing.models import Project
from billing.statements import GROUPINGS, header, lines, rows
from routingplane.core.pages import page, render_page
from routingplane.core.spreadsheet import csv_response


class StatementForm(forms.Form):
    month = forms.DateField(input_formats=["%Y-%m"], widget=forms.DateInput({"type": "month"}, "%Y-%m"))
    project = forms.ModelChoiceField(Project.objects.all(), required=False, empty_label="All projects")
    zone = forms.ChoiceField(label="Time zone", choices=lambda: [(each, each) for each in sorted(projects.zones())])

    def clean_month(self) -> date:
        if not 1970 <= self.cleaned_data["month"].year < 9000:
            raise forms.ValidationError("Enter a month such as 2027-01.")
        return self.cleaned_data["month"]


@page("billing.view_entry")
def statements(request: HttpRequest) -> HttpResponseBase:
    form = StatementForm({"month": f"{timezone.now():%Y-%m}", "zone": "UTC", **request.GET.dict()})
    context: dict[str, Any] = {"form": form, "groupings": list(GROUPINGS)}
    if form.is_valid():
        month, project, zone = (form.cleaned_data[name] for name in ("month", "project", "zone"))
        scope = (project.id if project else "", zone)
        if (by := request.GET.get("csv", "")) in GROUPINGS:
            return csv_response(f"statement-{month:%Y-%m}-by-{by}.csv", header(by), rows(month, by, *scope))
        if found := list(lines(month, "project", *scope)):
            totals = {name: sum(each[name] for each in found) for name in found[0] if name != "project"}
            found.append({"project": "Total", **totals})
        context |= {"month": month, "lines": found}
    return render_page(request, "billing/statements.html", "Statements", **context)
