from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.pages import page, render_page
from routingplane.workbench.shadows.report import LIMIT, report

SPANS = {"1": _("Last day"), "7": _("Last 7 days"), "30": _("Last 30 days")}


@page("audit.view_result")
def shadows(request: HttpRequest) -> HttpResponse:
    days = days if (days := request.GET.get("days")) in SPANS else "7"
    context = {"shadows": report(int(days)), "days": days, "spans": SPANS, "limit": LIMIT}
    return render_page(request, "workbench/shadows/page.html", gettext("Shadow rules"), **context)
