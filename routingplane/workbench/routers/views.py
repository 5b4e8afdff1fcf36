"""The pages of trained routers: the list, an upload and its progress, and one router's curve and drift."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from django.utils.translation import gettext

from routingplane.core.errors import Refusal
from routingplane.core.pages import page, render_page
from routingplane.workbench.routers import drift
from routingplane.workbench.routers.forms import PointForm, UploadForm
from rules import snapshot
from rules.files.tabular import MAX_BYTES
from rules.learning import examples, registry
from rules.learning.models import Router, Training
from rules.learning.tasks import start_training

VIEW, TRAIN = "learning.view_router", "learning.add_router"


@page(VIEW)
def routers(request: HttpRequest) -> HttpResponse:
    document = snapshot.live.get().document
    trained = Router.objects.defer("artifact").order_by("name", "-version")
    return render_page(
        request,
        "routers/list.html",
        gettext("Trained routers"),
        routers=[(each, [rule for rule, _ in drift.rules_using(each, document)]) for each in trained],
        trainings=Training.objects.filter(router=None).defer("examples").order_by("-id"),
    )


@page(TRAIN)
def upload(request: HttpRequest) -> HttpResponse:
    form = UploadForm(request.POST or None, request.FILES or None, initial={"name": request.GET.get("name")})
    if form.is_valid():
        try:
            started = start_training(form.cleaned_data["name"], form.examples, request.user.get_username())
        except Refusal as refusal:
            form.add_error(None, refusal.translated(gettext))
        else:
            return redirect("workbench:training", started.id)
    limits = {"least": examples.MIN_EXAMPLES, "most": examples.MAX_EXAMPLES, "mebibytes": MAX_BYTES // 2**20}
    return render_page(request, "routers/upload.html", gettext("Train a router"), form=form, **limits)


@page(VIEW, TRAIN)
def training(request: HttpRequest, id: int) -> HttpResponse:
    found = get_object_or_404(Training.objects.defer("examples"), id=id)
    if request.method == "POST" and Training.objects.filter(id=id, router=None).delete()[0]:
        messages.success(request, gettext("The training of %(name)s was discarded.") % {"name": found.name})
        return redirect("workbench:routers")
    if found.router:
        return redirect("workbench:router", found.router.name, found.router.version)
    return render_page(
        request, "routers/training.html", gettext("Training of %(name)s") % {"name": found.name}, training=found
    )


@page(VIEW)
def router(request: HttpRequest, name: str, version: int) -> HttpResponse:
    if not (found := registry.find(f"{name}@{version}")):
        raise Http404
    report = found.findings
    half = report.share_to_recover(0.5)
    form = PointForm(request.GET if "percent" in request.GET else None, initial={"percent": half or 50})
    if form.is_valid():
        return redirect(form.rule_form_url(found))
    drifts = drift.measure(found, snapshot.live.get().document, timezone.now())
    charts = {
        "curve": report.curve,
        "hasGap": report.apgr is not None,
        "drifts": [{"planned": each.target.strong_share, "days": each.days} for each in drifts],
        "words": _chart_words(),
    }
    return render_page(
        request,
        "routers/router.html",
        gettext("Router %(router)s") % {"router": found},
        router=found,
        newest=registry.find(name),
        report=report,
        half=half,
        form=form,
        drifts=drifts,
        enough=drift.ENOUGH,
        charts=charts,
    )


def _chart_words() -> dict[str, str]:
    return {
        "router": gettext("This router"),
        "random": gettext("Random routing"),
        "toStrong": gettext("To the strong model"),
        "outcome": gettext("Mean outcome"),
        "point": gettext("{share} to the strong model"),
        "hardest": gettext("The hardest {share} of prompts"),
        "against": gettext("{value}, against {random} at random"),
        "live": gettext("Live share"),
        "planned": gettext("Share asked for"),
        "sampled": gettext("Decisions sampled: {count}"),
    }
