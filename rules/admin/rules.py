"""The rule list, in the order that rules are tried, and the pages around the rule form."""

import json
from typing import Any
from urllib.parse import urlencode

from django.contrib import admin, messages
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, JsonResponse
from django.urls import URLPattern, path
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from unfold.views import ChangeList

from routingplane.core.errors import Invalid
from routingplane.core.fields import choices
from routingplane.core.pages import page
from rules.admin.base import Link, address, badge, titled
from rules.admin.forms import convert, in_words
from rules.admin.pickers import model_names
from rules.admin.policy import PolicyAdmin, by_id
from rules.admin.previewing import rule_from
from rules.admin.rule_form import RuleForm, from_query
from rules.admin.usage import rules_by_virtual_model
from rules.engine import document as parts
from rules.engine.vocabulary import AUTO, ROUTED_SCENES
from rules.findings import current_findings
from rules.models import Rule
from rules.review.describe import condition_in_words, rule_in_words, series, target_in_words


def _serving(scene: str) -> Q:
    return Q(scene__in=(scene, ""))


class SceneFilter(admin.SimpleListFilter):
    title, parameter_name = _("scene"), "scene"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return choices(ROUTED_SCENES)

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        return queryset.filter(_serving(scene)) if (scene := self.value()) in ROUTED_SCENES else queryset


class ServesFilter(admin.SimpleListFilter):
    title, parameter_name = _("virtual model"), "serves"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        names, self.serving = model_names(), rules_by_virtual_model()
        # The one that was asked for is offered even if it has no rule, or the filter would be ignored.
        keys = {AUTO, *self.serving, request.GET.get("serves") or AUTO}
        return [(key, names.get(key, key)) for key in sorted(keys, key=lambda key: (key != AUTO, key))]

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        return queryset.filter(id__in=self.serving.get(key, ())) if (key := self.value()) else queryset


class FindingFilter(admin.SimpleListFilter):
    title, parameter_name = _("warnings"), "warnings"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("yes", gettext("With warnings"))]

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        return queryset.filter(id__in=[key for key in current_findings() if key]) if self.value() else queryset


class RuleList(ChangeList):
    def get_results(self, request: HttpRequest) -> None:
        """Only the rows of this page are put into words."""
        super().get_results(request)
        self.scene = scene if (scene := request.GET.get("scene")) in ROUTED_SCENES else ""
        serves = next(each for each in self.filter_specs if isinstance(each, ServesFilter))
        rules = serves.queryset(request, self.root_queryset)
        self.serves = serves.value() or ""
        self.virtual_models = [(key, name, len(serves.serving.get(key, ()))) for key, name in serves.lookup_choices]
        tried = (rules.filter(_serving(self.scene)) if self.scene else rules).filter(enabled=True)
        turns = {key: turn for turn, key in enumerate(tried.values_list("id", flat=True), 1)}
        names, findings = model_names(), current_findings()
        for rule in self.result_list:
            rule.turn, rule.names, rule.findings = turns.get(rule.id), names, findings.get(rule.id, [])
        counts = rules.aggregate(**{each: Count("id", filter=_serving(each)) for each in ROUTED_SCENES})
        self.scenes = [("", rules.count()), *counts.items()]
        self.warned = sum(1 for key in findings if key)
        self.general_findings = findings.get(None, [])


@admin.register(Rule)
class RuleAdmin(PolicyAdmin):
    form = RuleForm
    form_template = "rules/editing/rule.html"
    intro = _(
        "For Auto or another virtual model, the first of its rules that matches and has a model that fits decides."
    )
    list_before_template = "rules/editing/scenes.html"
    list_display = ("turn", "rule", "words", "applies_to", "priority")
    list_display_links = ("rule",)
    list_filter = (ServesFilter, SceneFilter, "enabled", "shadow", FindingFilter)
    search_fields = ("id", "name", "condition", "target")
    sortable_by = ()
    position, position_name = "priority", _("priority")
    actions = ("enable", "disable", "make_shadow", "stop_shadow", "delete_selected")
    deleting = _("Requests that it matched go on to the next rule. Rolling back the policy brings it back.")

    def get_ordering(self, request: HttpRequest) -> list[Any]:
        return ["-priority", by_id()]

    def get_changelist(self, request: HttpRequest, **options: Any) -> Any:
        return RuleList

    def get_urls(self) -> list[URLPattern]:
        return [
            path("words/", page("rules.view_rule", "rules.change_rule")(_words), name="rules_rule_words"),
            *super().get_urls(),
        ]

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        try:
            return from_query(request.GET) if request.method == "GET" else {}
        except Invalid as error:
            messages.warning(request, error.translated(gettext))
            return {}

    def form_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        context = super().form_context(request, row)
        if row:
            copy = {
                "name": gettext("Copy of {name}").format(name=row),
                "scene": row.scene,
                "priority": row.priority,
                "shadow": int(row.shadow),
            }
            copy |= {"when": json.dumps(row.condition or {}), "target": json.dumps(row.target)}
            query = urlencode(copy | {"serves": row.serves or []}, doseq=True)
            context |= {"findings": current_findings().get(row.id), "copy_url": f"{address(Rule, 'add')}?{query}"}
            row.names, row.findings = model_names(), []
            context["words"] = self.words(row)
        return context

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        serves = f"?{urlencode({'serves': key})}" if (key := request.GET.get("serves")) else ""
        links = [Link(gettext("Add a rule"), address(Rule, "add") + serves)] if self.has_add_permission(request) else []
        return super().changelist_view(request, {"links": links})

    @admin.display(description="#")
    def turn(self, rule: Any) -> Any:
        return rule.turn or ""

    @admin.display(description=_("Rule"))
    def rule(self, rule: Rule) -> str:
        return titled(rule, rule.id)

    @admin.display(description=_("What it does"))
    def words(self, rule: Any) -> str:
        try:
            when = condition_in_words(convert(rule.condition or {}, parts.Condition))
            target = target_in_words(convert(rule.target, parts.Target), rule.names)
        except Invalid as error:
            return format_html(
                '<span class="rp-bad">{}</span>',
                gettext("This row is not a valid rule: {fault}").format(fault=in_words(error)),
            )
        state = (
            badge(gettext("disabled")) if not rule.enabled else badge(gettext("shadow"), "info") if rule.shadow else ""
        )
        warnings = format_html_join(
            "", '<span class="rp-beneath rp-warn">{}</span>', ([f.message] for f in rule.findings)
        )
        return format_html(
            '<span class="rp-words">{} {} → <span class="rp-strong">{}</span>{}</span>', state, when, target, warnings
        )

    @admin.display(description=_("Serves"))
    def applies_to(self, rule: Any) -> str:
        served = series(rule.names.get(key, key) for key in rule.serves or [AUTO])
        return format_html(
            '{}<span class="rp-beneath rp-nowrap">{}</span>', served, rule.scene or gettext("all scenes")
        )

    @admin.display(description=_("Priority"))
    def edit_priority(self, rule: Rule) -> str:
        return self.position_input(rule)

    @admin.action(description=_("Enable"), permissions=["change"])
    def enable(self, request: HttpRequest, rules: QuerySet) -> None:
        self.set_all(request, rules, _("Enabled {subject}"), enabled=True)

    @admin.action(description=_("Disable"), permissions=["change"])
    def disable(self, request: HttpRequest, rules: QuerySet) -> None:
        self.set_all(request, rules, _("Disabled {subject}"), enabled=False)

    @admin.action(description=_("Make shadow: report, but do not route"), permissions=["change"])
    def make_shadow(self, request: HttpRequest, rules: QuerySet) -> None:
        self.set_all(request, rules, _("Made a shadow of {subject}"), shadow=True)

    @admin.action(description=_("End shadow: route for real"), permissions=["change"])
    def stop_shadow(self, request: HttpRequest, rules: QuerySet) -> None:
        self.set_all(request, rules, _("Ended the shadow of {subject}"), shadow=False)


def _words(request: HttpRequest) -> JsonResponse:
    """The unsaved form, read back to the person who is filling it in."""
    data = request.POST.copy()
    data["name"] = data.get("name") or "unnamed"
    try:
        return JsonResponse({"words": rule_in_words(rule_from(data), model_names())})
    except Invalid as error:
        return JsonResponse({"missing": gettext("not complete yet. {fault}").format(fault=error.translated(gettext))})
