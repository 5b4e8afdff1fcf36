"""The queue of paused work."""

from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Count, Sum
from django.db.models.functions import Least
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.translation import gettext as _

from billing import balances, projects
from billing.ledger import MAX_LINE
from billing.models import Ticket
from billing.templatetags.amounts import usd
from routingplane.audit import store
from routingplane.audit.record import decode
from routingplane.core.errors import Refusal
from routingplane.core.pages import page, render_page
from routingplane.core.threads import run_inline
from routingplane.pipeline import holds, raising
from routingplane.pipeline.spending import needs, spender_of

PAGE_SIZE = 50
_SUMMED_UP_TO = MAX_LINE // 100


class Gap(NamedTuple):
    """`is_shared` means that the cap is also that of other users or keys."""

    limit: projects.Limit
    amount: int
    standing: balances.Standing
    is_shared: bool


@page("billing.view_ticket", "billing.change_ticket")
def paused(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        try:
            raises = "raise" in request.POST or "raise_all" in request.POST
            messages.success(request, _raise(request) if raises else _cancel(request))
        except Refusal as refusal:
            messages.error(request, _("Nothing was changed. %(message)s") % {"message": refusal.translated(_)})
        return redirect(request.get_full_path())
    project, after = (request.GET.get(name, "").replace("\0", "") for name in ("project", "after"))
    waiting = Ticket.objects.filter(status="paused")
    shown = waiting.filter(project=project) if project else waiting
    tickets = list(shown.filter(id__gt=after).order_by("id")[: PAGE_SIZE + 1])
    # The bound keeps a full queue of absurd estimates from overflowing the sum.
    queues = waiting.values("project").annotate(count=Count("id"), amount=Sum(Least("amount", _SUMMED_UP_TO)))
    return render_page(
        request,
        "billing/paused.html",
        _("Paused work"),
        project=project,
        can_raise_all=project and shown.exclude(queue__startswith="wallet/").exists(),
        queues=queues.order_by("-count")[:12],
        rows=list(_rows(tickets[:PAGE_SIZE], timezone.now())),
        after=tickets[PAGE_SIZE - 1].id if len(tickets) > PAGE_SIZE else "",
    )


def _rows(tickets: list[Ticket], now: datetime) -> Iterator[dict[str, Any]]:
    payers, standing = projects.payers.fresh(), cache(balances.standing)
    for ticket in tickets:
        record, gaps = decode(ticket.record), []
        for limit in payers[ticket.project].limits_for(spender := spender_of(record)):
            found = standing(limit, limit.holder(spender), now)
            if (short := needs(record, limit) - found.room) > 0:
                gaps.append(Gap(limit, short, found, is_shared=bool(found.holder) and found.holder not in limit.caps))
        can_raise = bool(gaps) and not any(gap.limit.is_wallet for gap in gaps)
        yield {"ticket": ticket, "record": record, "gaps": gaps, "can_raise": can_raise}


def _raise(request: HttpRequest) -> str:
    if not request.user.has_perm("billing.change_budget"):
        raise PermissionDenied
    author, now = request.user.get_username(), timezone.now()
    if "raise_all" in request.POST:
        raised = raising.make_room_for_all(request.POST["raise_all"], author, now)
        outcome = _("The work that waited for a budget will now resume, oldest first.")
    else:
        raised = raising.make_room(store.find(request.POST["raise"]), author, now)
        outcome = _("The decision is running.")
    caps = [
        _('The cap of "%(name)s" is now %(cap)s.') % {"name": name, "cap": usd(cap)} for name, cap in raised.items()
    ]
    return " ".join([outcome, *(caps or [_("No cap had to be raised.")])])


def _cancel(request: HttpRequest) -> str:
    # One that has resumed since the page was drawn may be spending its hold by now.
    run_inline(holds.cancel(store.find(request.POST.get("cancel", "")), only_paused=True))
    return _("The decision is cancelled.")
