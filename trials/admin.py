from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.utils import unquote
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html
from django.utils.http import urlencode
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.errors import Unavailable
from rules import snapshot
from rules.admin.base import ListAdmin, address, badge
from trials import counter
from trials.models import Trial


class StandingFilter(admin.SimpleListFilter):
    title, parameter_name = _("trial"), "trial"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("in", gettext("In trial")), ("over", gettext("Used up"))]

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        allowed = snapshot.live.get().trial_count
        lookup = {"in": {"used__lt": allowed}, "over": {"used__gte": allowed}}.get(self.value() or "", {})
        return queryset.filter(**lookup)


@admin.register(Trial)
class TrialAdmin(ListAdmin):
    intro = _(
        "A user's first Auto requests are their trial, which rules can treat differently. "
        "To start one afresh, tick the user and choose Reset."
    )
    list_display = ("user_id", "requests", "standing", "reset_at")
    list_display_links = None
    list_filter = (StandingFilter,)
    list_per_page = 50
    search_fields = ordering = ("user_id",)
    actions = ("reset",)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **options: Any) -> HttpResponse:
        """The list says all that there is to say, and a count is never typed."""
        if request.method == "POST" or not self.has_view_permission(request):
            raise PermissionDenied
        return redirect(f"{address(Trial, 'changelist')}?{urlencode({'q': unquote(object_id)})}")

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listed = super().get_changelist_instance(request)
        # The table follows the live counter by a few seconds.
        for trial in listed.result_list:
            trial.live = counter.used(trial.user_id)
        return listed

    @admin.display(description=_("Auto requests"), ordering="used")
    def requests(self, trial: Any) -> str:
        return gettext("at least %(count)s") % {"count": f"{trial.used:,}"} if trial.live is None else f"{trial.live:,}"

    @admin.display(description=_("Trial"))
    def standing(self, trial: Any) -> str:
        allowed = snapshot.live.get().trial_count
        if trial.live is None:
            return badge(gettext("the counter cannot be reached"), "warn")
        if trial.live >= allowed:
            return badge(gettext("used up"))
        bar = '<div class="rp-row"><div class="rp-bar"><span style="width:{}%"></span></div>{}</div>'
        left = gettext("%(left)s of %(allowed)s left") % {"left": allowed - trial.live, "allowed": allowed}
        return format_html(bar, 100 * trial.live // allowed, left)

    @admin.action(description=_("Reset: start the trial afresh"), permissions=["change"])
    def reset(self, request: HttpRequest, trials: QuerySet) -> None:
        done = 0
        try:
            for user_id in list(trials.values_list("user_id", flat=True)):
                counter.reset(user_id)
                done += 1
        except Unavailable as error:
            midway = gettext("Redis went away before the rest could be reset.")
            messages.error(request, midway if done else error.translated(gettext))
        if done:
            text = ngettext("Reset the trial of %(count)s user.", "Reset the trial of %(count)s users.", done)
            messages.success(request, text % {"count": f"{done:,}"})
