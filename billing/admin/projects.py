"""Projects. A webhook's address and secret are shown only to those who may change them."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path
from django.utils import timezone
from django.utils.html import format_html_join
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_POST

from billing import projects
from billing.admin.gauges import gauge
from billing.models import Project
from routingplane.core.pages import page
from rules.admin.base import RowAdmin, address, badge, titled
from rules.admin.fields import Amount, Optional, Values, tick
from rules.admin.forms import RowForm, Section, convert
from rules.engine.money import spell_known

_ON_EXPIRY = {"charge": gettext_lazy("Book its estimate"), "release": gettext_lazy("Free it")}


class ProjectForm(RowForm):
    required_tags = Values(
        gettext_lazy("Required tags"),
        gettext_lazy("Every request of this project goes only to models with all of these."),
    )
    webhook_url = Optional(
        gettext_lazy("Webhook URL"),
        gettext_lazy("Gets events about paused work, thresholds and wallets."),
        max_length=4096,
    )
    on_expiry = forms.ChoiceField(
        label=gettext_lazy("When a hold expires unsettled"),
        choices=list(_ON_EXPIRY.items()),
        help_text=gettext_lazy(
            "Booking it means that silence cannot dodge a cap. A late report replaces the estimate."
        ),
    )
    reveal_model = tick(
        gettext_lazy("Reveal the model"), gettext_lazy("The gateway names the model that served, where Auto chose it.")
    )
    prepaid = tick(
        gettext_lazy("Prepaid"),
        gettext_lazy("Each user spends from a wallet of credits, and every request must name its user."),
    )
    low_credits = Amount(
        gettext_lazy("Low at (credits)"),
        gettext_lazy("When wallet.low is sent. If empty, at a fifth of the balance after a grant."),
    )
    layout = (
        Section(gettext_lazy("Project"), ["id", "name", "required_tags", "on_expiry", "reveal_model"]),
        Section(gettext_lazy("Wallets"), ["prepaid", "low_credits"]),
        Section(gettext_lazy("Webhook"), ["webhook_url"]),
    )

    class Meta:
        model = Project
        fields = ("id", "name", "required_tags", "on_expiry", "reveal_model", "prepaid", "webhook_url")
        help_texts = {"id": gettext_lazy("What requests send as their project. It cannot be changed later.")}

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if not self.user.has_perm("billing.change_project"):
            del self.fields["webhook_url"]

    def stored(self) -> dict[str, Any]:
        return {"low_credits": spell_known(self.instance.low_credits)}

    def complete(self) -> None:
        if self.adding:
            projects.check_path_segment(self.instance.id, "id")
        values = {name: getattr(self.instance, name) for name in projects.ProjectTerms.__struct_fields__}
        values |= {"required_tags": values["required_tags"] or [], "low_credits": self.cleaned_data["low_credits"]}
        self.terms = convert(values, projects.ProjectTerms)

    def write(self) -> None:
        projects.save_project(self.instance.id, self.terms)


@admin.register(Project)
class ProjectAdmin(RowAdmin):
    intro = gettext_lazy(
        "A project is who pays. It has budgets, and can be told by webhook when its work resumes or expires."
    )
    form, form_template = ProjectForm, "billing/project.html"
    list_display = ("project", "budgets", "expiry", "webhook")
    search_fields = ("id", "name")
    list_per_page = 50
    actions = ()

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """The ledger names its projects for good."""
        return False

    def get_queryset(self, request: HttpRequest) -> QuerySet[Project]:
        return super().get_queryset(request).prefetch_related("budgets")

    @admin.display(description=gettext_lazy("Project"), ordering="id")
    def project(self, row: Project) -> str:
        return titled(row, _("%(id)s · prepaid") % {"id": row.id} if row.prepaid else row.id)

    @admin.display(description=gettext_lazy("Budgets"))
    def budgets(self, row: Project) -> str:
        links = [(address(type(each), "change", each.pk), each.name) for each in row.budgets.all()]
        return format_html_join(", ", '<a class="rp-link" href="{}">{}</a>', links) or _("No cap")

    @admin.display(description=gettext_lazy("When a hold expires unsettled"), ordering="on_expiry")
    def expiry(self, row: Project) -> str:
        return str(_ON_EXPIRY[row.on_expiry])

    @admin.display(description=gettext_lazy("Webhook"))
    def webhook(self, row: Project) -> str:
        return badge(_("on"), "good") if row.webhook_url else badge(_("off"))

    def form_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        return {"gauges": [gauge(each, timezone.now()) for each in row.budgets.all()] if row else []}

    def get_urls(self) -> list[URLPattern]:
        view = page("billing.change_project")(require_POST(self.secret))
        return [path("secret/", view, name="billing_project_secret"), *super().get_urls()]

    def secret(self, request: HttpRequest) -> HttpResponse:
        """Only a POST shows it, so that it is in no address, cache or message."""
        project = get_object_or_404(Project, id=request.POST.get("project", "").replace("\0", ""))
        back = address(Project, "change", project.id)
        if "rotate" not in request.POST:
            self.log_change(request, project, "Looked at the webhook secret.")
            return self.render(
                request,
                "billing/secret.html",
                _("Webhook secret of %(project)s") % {"project": project},
                project=project,
                back=back,
            )
        projects.rotate_secret(project.id, timezone.now())
        self.log_change(request, project, "Rotated the webhook secret.")
        messages.success(
            request, _("There is a new webhook secret. For 24 hours, events are signed with the old one too.")
        )
        return redirect(back)
