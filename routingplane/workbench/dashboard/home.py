"""The admin's home page."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import Any, NamedTuple

from django import forms
from django.http import HttpRequest
from django.utils import timezone
from django.utils.text import format_lazy
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from billing.models import Project
from routingplane.access.models import ApiKey
from routingplane.audit import gauges
from routingplane.audit.figures import Scope, last_days
from routingplane.audit.models import Result, Rollup
from routingplane.audit.retention import midnight, pruned_before
from routingplane.core import database
from routingplane.workbench.dashboard import caching, comparisons, margin, savings, spend, traffic
from routingplane.workbench.dashboard.blocks import Block, Words
from routingplane.workbench.dashboard.frame import Frame
from rules import snapshot
from rules.engine.policy import Policy
from rules.engine.vocabulary import SCENES

USUAL_DAYS = 14
MOST_DAYS = 731
PRESETS = {
    1: gettext_lazy("Today"),
    7: gettext_lazy("7 days"),
    14: gettext_lazy("14 days"),
    30: gettext_lazy("30 days"),
    90: gettext_lazy("90 days"),
}
LAG_WORTH_TELLING = 30
_INTERVALS = gettext_lazy(
    "Beneath each figure is its 95% confidence interval. Where two bars overlap, the gap may be chance."
)


class Tab(NamedTuple):
    title: Words
    blocks: Callable[[Frame], list[Block]]
    footnote: Words = ""
    # The form's fields besides the range and the project.
    fields: tuple[str, ...] = ("scene",)


TABS = {
    "traffic": Tab(
        gettext_lazy("Traffic"),
        traffic.blocks,
        gettext_lazy("Dashed lines mark policy changes. Click a bar or figure for its rows."),
    ),
    "spend": Tab(
        gettext_lazy("Spend"),
        spend.blocks,
        gettext_lazy("From the ledger, like the statements and /v1/spend."),
        ("by",),
    ),
    "caching": Tab(
        gettext_lazy("Caching"),
        caching.blocks,
        gettext_lazy(
            "The saving is net of what writing the caches cost. A switch is a call that another model served while its "
            "session was warm. The loss is what it paid to send those tokens again."
        ),
        (),
    ),
    "savings": Tab(
        gettext_lazy("Savings"),
        savings.blocks,
        gettext_lazy(
            "Settled calls to language models that have a price. Latency is as reported, else as listed for the model."
        ),
        ("scene", "baseline"),
    ),
    "margin": Tab(
        gettext_lazy("Margin"),
        margin.blocks,
        gettext_lazy(
            "Calls to Auto and to virtual models. Credits are valued at the rate that held when each call was decided."
        ),
        (),
    ),
    "splits": Tab(
        gettext_lazy("Splits"),
        comparisons.splits,
        format_lazy(
            "{} {}",
            _INTERVALS,
            gettext_lazy("Requests are taken as independent, so a split by user is less certain than it looks."),
        ),
    ),
    "quality": Tab(
        gettext_lazy("Quality"),
        comparisons.quality,
        format_lazy("{} {}", _INTERVALS, gettext_lazy("The Splits tab has these for each arm.")),
    ),
}


class Range(forms.Form):
    since = forms.DateField(label=gettext_lazy("From"), required=False, widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(label=gettext_lazy("To"), required=False, widget=forms.DateInput({"type": "date"}))
    project = forms.ChoiceField(required=False)
    scene = forms.ChoiceField(
        label=gettext_lazy("Scene"),
        required=False,
        choices=[("", gettext_lazy("All scenes")), *((name, name) for name in SCENES)],
    )

    def __init__(self, given: dict[str, str], policy: Policy, fields: tuple[str, ...]) -> None:
        usual = last_days(USUAL_DAYS, timezone.now())
        dates = {"since": usual.since.date(), "until": usual.until.date() - timedelta(1)}
        super().__init__(dates | {name: value for name, value in given.items() if value}, label_suffix="")
        projects = [(each.id, str(each)) for each in Project.objects.only("name")]
        self.fields["project"] = forms.ChoiceField(
            label=_("Project"), required=False, choices=[("", _("All projects")), *projects]
        )
        if "scene" not in fields:
            del self.fields["scene"]
        if "by" in fields:
            self.fields["by"] = forms.ChoiceField(
                label=_("Group by"), required=False, choices=spend.choices(given.get("by", ""))
            )
        if "baseline" in fields and (models := [(each.id, each.item.name) for each in savings.baselines(policy)]):
            self.fields["baseline"] = forms.ChoiceField(required=False, choices=models, label=_("Against"))

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and until < since:
            self.add_error("until", _("This is before the first day."))
        elif since and until and (until == date.max or (until - since).days >= MOST_DAYS):
            self.add_error(
                "until", _("Choose an earlier day. A range has at most %(most_days)s days.") % {"most_days": MOST_DAYS}
            )

    def scope(self) -> Scope:
        given = self.cleaned_data
        return Scope(
            midnight(given["since"]), midnight(given["until"]) + timedelta(1), given["project"], given.get("scene", "")
        )


def fill(request: HttpRequest, context: dict[str, Any]) -> dict[str, Any]:
    """Unfold's DASHBOARD_CALLBACK."""
    context["title"] = _("Dashboard")
    if not request.user.has_perm("audit.view_result"):
        return context | {"forbidden": True}
    policy, now = snapshot.live.get(), timezone.now()
    if not (Rollup.objects.exists() or Result.objects.exists()):
        return context | {"steps": _first_steps(request, policy)}
    name = request.GET["tab"] if request.GET.get("tab") in TABS else "traffic"
    form = Range(request.GET.dict(), policy, TABS[name].fields)
    spans = {label: last_days(days, now) for days, label in PRESETS.items()}
    context |= {
        "form": form,
        "tabs": TABS,
        "tab": name,
        "footnote": TABS[name].footnote,
        "presets": [(label, str(span.since.date()), str(now.date())) for label, span in spans.items()],
    }
    if not form.is_valid():
        return context
    frame = Frame(form.scope(), policy, form.cleaned_data.get("baseline", ""), form.cleaned_data.get("by", ""))
    # One moment for all, so that the totals of one page agree while traffic goes on.
    with database.snapshot():
        blocks = TABS[name].blocks(frame)
    lag, horizon = gauges.seconds_behind(now), pruned_before()
    return context | {
        "blocks": blocks,
        "axis": frame.axis,
        "preset": next((label for label, span in spans.items() if span[:2] == frame.scope[:2]), None),
        "lag": round(lag) if lag > LAG_WORTH_TELLING else None,
        "pruned_before": horizon if horizon and frame.scope.since.date() < horizon else None,
    }


def _first_steps(request: HttpRequest, policy: Policy) -> dict[str, Any]:
    return {
        "has_provider": bool(policy.document.providers),
        "has_model": bool(policy.models),
        "has_rule": bool(policy.rules),
        "has_key": ApiKey.objects.filter(revoked_at=None).exists(),
        "address": request.build_absolute_uri("/v1/route"),
    }
