from typing import Any
from urllib.parse import urlsplit

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from billing.alerts import addresses, outbox, senders
from billing.alerts.forms import ChannelForm
from billing.alerts.messages import sample
from billing.alerts.models import Channel
from billing.alerts.wording import EVENTS
from routingplane.core.caches import touch
from rules.admin.base import RowAdmin, address, badge, titled

RECENT = 20


def _destination(channel: Channel) -> str:
    """Enough to recognise the address, and too little to use it."""
    if (found := addresses.decrypt(channel.secret)) is None:
        return _(addresses.UNREADABLE)
    if channel.kind == Channel.Kind.EMAIL:
        count = found.to.count(",") + 1
        return ngettext("%(count)s recipient", "%(count)s recipients", count) % {"count": count}
    host = urlsplit(found.to).hostname or ""
    return _("%(host)s, signed") % {"host": host} if found.signing_secret else host


@admin.register(Channel)
class ChannelAdmin(RowAdmin):
    intro = gettext_lazy(
        "Tell people in Slack, Feishu or by e-mail when work pauses, money runs low, a model goes down, a draft "
        "awaits review or a rollout moves. A channel gets at most one message a minute."
    )
    form, form_template = ChannelForm, "alerts/channel.html"
    list_display = ("name", "sends_to", "gets", "state")

    @admin.display(description=gettext_lazy("Sends to"))
    def sends_to(self, channel: Channel) -> str:
        return titled(channel.get_kind_display(), _destination(channel))

    @admin.display(description=gettext_lazy("Gets"))
    def gets(self, channel: Channel) -> str:
        titles = [_(event.title) for name, event in EVENTS.items() if name in channel.events]
        what = _("All alerts") if len(titles) == len(EVENTS) else "; ".join(titles)
        return titled(what, ", ".join(channel.projects) or _("of all projects"))

    @admin.display(description=gettext_lazy("State"))
    def state(self, channel: Channel) -> str:
        if not channel.enabled:
            return badge(_("off"))
        last = channel.alerts.exclude(tried_at=None).order_by("-tried_at").first()
        if last and last.last_error:
            return titled(badge(_("failing"), "bad"), _(last.last_error))
        sent = (
            _("last sent %(time)s UTC") % {"time": f"{last.sent_at:%Y-%m-%d %H:%M}"}
            if last and last.sent_at
            else _("no alert yet")
        )
        return titled(badge(_("on"), "good"), sent)

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {"events": list(EVENTS), "site_url": request.build_absolute_uri("/").rstrip("/")}

    def form_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        if not row:
            return {}
        return {"destination": _destination(row), "recent": row.alerts.order_by("-created_at")[:RECENT]}

    def saved(self, request: HttpRequest, form: Any) -> HttpResponse:
        if "_test" not in request.POST:
            return super().saved(request, form)
        if error := senders.send(form.instance, sample(form.instance)):
            messages.error(request, _("The test message was not delivered. %(error)s.") % {"error": _(error)})
        else:
            messages.success(request, _("The test message was sent."))
        return redirect(address(Channel, "change", form.instance.pk))

    def remove(self, rows: QuerySet) -> None:
        rows.delete()
        touch(outbox.TOPIC)
