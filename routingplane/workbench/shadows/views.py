from django.http import HttpRequest, HttpResponse

from routingplane.core.pages import page, render_page
from routingplane.workbench.shadows.report import LIMIT, report

SPANS = {"1": "Last day", "7": "Last 7 days", "30": "Last 30 days"}


@page("audit.view_result")
def shadows(request: HttpRequest) -> HttpResponse:
    days = days if (days := request.GET.get("days")) in SPANS else "7"
    context = {"shadows": report(int(days)), "days": days, "spans": SPANS, "limit": LIMIT}
    return render_page(request, "workbench/shadows/page.html", "Shadow rules", **context)
