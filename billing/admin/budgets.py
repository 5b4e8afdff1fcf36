from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from billing import projects
from billing.admin.base import ProjectFilter
from billing.admin.gauges import gauge
from billing.models import Budget, CapChange
from billing.periods import span_at
from billing.scopes import Only
from billing.templatetags.amounts import usd
from rules.admin.base import Change, RowAdmin, titled
from rules.admin.fields import Amount, Metadata, Optional, Rows, Values, tick
from rules.admin.forms import RowForm, Section, convert
from rules.engine.money import spell

HOLDERS_SHOWN = 20
# A form with more rows would pass Django's limit on fields. Such a list is kept as it is, and edited by the API.
MOST_EXCEPTIONS_SHOWN = 300
# `remove` is not given the request, and one admin object serves every thread.
_author: ContextVar[str] = ContextVar("author")


class BudgetForm(RowForm):
    cap_usd = Amount(
        gettext_lazy("Cap (USD)"),
        gettext_lazy("Work that would go over it pauses, and resumes when there is room."),
        required=True,
    )
    timezone = forms.ChoiceField(
        label=gettext_lazy("Time zone"),
        choices=lambda: [(zone, zone) for zone in sorted(projects.zones())],
        initial="UTC",
        help_text=gettext_lazy("A period begins at midnight here."),
    )
    per_user = tick(
        gettext_lazy("Per user"), gettext_lazy("Each user gets this cap, and every request must name its user.")
    )
    per_key = tick(gettext_lazy("Per key"), gettext_lazy("Each API key gets this cap."))
    users = Values(gettext_lazy("Users"), gettext_lazy("User ids, with commas between them."))
    keys = Values(gettext_lazy("Keys"), gettext_lazy("Key ids, such as key-12, with commas between them."))
    metadata = Metadata(gettext_lazy("Metadata"), gettext_lazy("Such as the key team with the value search."))
    caps = Rows(
        gettext_lazy("Other caps"),
        add=gettext_lazy("Add an exception"),
        holder=Optional(gettext_lazy("User or key id"), required=True),
        cap=Amount(gettext_lazy("Cap (USD)"), required=True),
    )
    layout = (
        Section(gettext_lazy("Budget"), ["project", "name", "cap_usd", "period", "timezone", "per_user", "per_key"]),
        Section(
            gettext_lazy("Only some calls"),
            ["users", "keys", "metadata"],
            gettext_lazy("The budget then counts and holds back only calls that match every part that you fill in."),
            folded=True,
        ),
        Section(
            gettext_lazy("Exceptions"),
            ["caps"],
            gettext_lazy("Give single users or keys another cap, per user or per key."),
            folded=True,
        ),
    )

    class Meta:
        model = Budget
        fields = ("project", "name", "period", "timezone", "per_user", "per_key")
        help_texts = {"period": gettext_lazy("A total never resets. Weeks start on Monday.")}

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["project"].disabled = self.fields["name"].disabled = not self.adding
        if len(self.instance.caps or ()) > MOST_EXCEPTIONS_SHOWN:
            del self.fields["caps"]

    def stored(self) -> dict[str, Any]:
        caps = [{"holder": holder, "cap": spell(cap)} for holder, cap in (self.instance.caps or {}).items()]
        return {"cap_usd": spell(self.instance.cap), "caps": caps, **(self.instance.only or {})}

    def clean_caps(self) -> list[dict[str, str]]:
        rows = self.cleaned_data["caps"]
        if len({row["holder"] for row in rows}) < len(rows):
            raise forms.ValidationError(_("A user or key is listed twice."))
        return rows

    def clean(self) -> None:
        super().clean()
        per_user, per_key = self.cleaned_data.get("per_user"), self.cleaned_data.get("per_key")
        if per_user and per_key:
            self.add_error("per_key", _("A budget is per user or per key. For both, make two budgets."))
        if self.cleaned_data.get("caps") and not (per_user or per_key):
            self.add_error("caps", _("Only a budget that is per user or per key can have exceptions."))

    def complete(self) -> None:
        given: dict[str, Any] = {"caps": self.initial.get("caps")} | self.cleaned_data
        if self.adding:
            projects.check_path_segment(given["name"], "name")
        values = {name: given[name] for name in ("cap_usd", "period", "timezone", "per_user", "per_key")}
        values["only"] = convert({name: given[name] for name in Only.__struct_fields__}, Only)
        values["caps"] = {row["holder"]: row["cap"] for row in given["caps"]}
        self.terms = convert(values, projects.BudgetTerms)

    def write(self) -> None:
        row = self.instance
        self.instance = projects.save_budget(row.project_id, row.name, self.terms, self.user.get_username())


@admin.register(Budget)
class BudgetAdmin(RowAdmin):
    intro = gettext_lazy(
        "A request runs only if its estimate fits under every cap that applies. The faint part of a bar is held."
    )
    deleting = gettext_lazy("Work that is paused by it will resume. What was spent stays in the ledger.")
    form, form_template = BudgetForm, "billing/budget.html"
    list_display = ("budget", "limit", "used", "next_reset")
    list_filter = (ProjectFilter,)
    search_fields = ("name", "project__id", "project__name")
    list_select_related = ("project",)
    list_per_page = 50

    @admin.display(description=gettext_lazy("Budget"), ordering="project_id")
    def budget(self, row: Budget) -> str:
        return titled(row.name, row.project)

    @admin.display(description=gettext_lazy("Cap"), ordering="cap")
    def limit(self, row: Budget) -> str:
        return titled(usd(row.cap), projects.terms_in_words(row))

    @admin.display(description=gettext_lazy("Spent and held"))
    def used(self, row: Budget) -> str:
        return render_to_string("billing/fullest.html", {"gauge": gauge(row, timezone.now())})

    @admin.display(description=gettext_lazy("Next reset"))
    def next_reset(self, row: Budget) -> str:
        resets_at = span_at(timezone.now(), row.period, row.timezone).resets_at
        return render_to_string("billing/reset.html", {"resets_at": resets_at, "zone": row.timezone})

    def form_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        if not row:
            return {}
        holder = request.GET.get("holder", request.GET.get("user_id", "")).replace("\0", "")
        return {
            "gauge": gauge(row, timezone.now(), most=HOLDERS_SHOWN, holder=holder),
            "holder": holder,
            "unlisted_exceptions": len(row.caps) if len(row.caps or ()) > MOST_EXCEPTIONS_SHOWN else 0,
            "changes": CapChange.objects.filter(project=row.project_id, budget=row.name)[:10],
        }

    @contextmanager
    def changing(self, request: HttpRequest) -> Iterator[Change]:
        _author.set(request.user.get_username())
        with super().changing(request) as change:
            yield change

    def remove(self, rows: QuerySet[Budget]) -> None:
        for budget in rows.all():
            projects.delete_budget(budget, _author.get())
