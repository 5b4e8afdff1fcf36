"""Where the requests and the money went."""

from collections import Counter
from typing import Any

from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from billing.spend import measures
from routingplane.audit.aggregate import NOTHING, Sums
from routingplane.audit.figures import rule_hits, total
from routingplane.audit.listing import STRATEGIES
from routingplane.workbench.dashboard.blocks import (
    Block,
    Chart,
    Figure,
    Headline,
    Series,
    Table,
    cost_note,
    counted,
    credits,
    duration,
    portion,
    share,
    usd,
    without_unpriced,
)
from routingplane.workbench.dashboard.frame import Frame
from rules.engine.money import NANO
from trials.models import Trial

MOST_TRIALS_COUNTED = 100_000
_REASONS = {
    "unknown_model": gettext_lazy("No model has the name asked for"),
    "model_does_not_fit": gettext_lazy("The model asked for does not fit"),
    "no_model_fits": gettext_lazy("No model fits"),
    "unpriced_model": gettext_lazy("A model with no price, under a budget"),
    "at_capacity": gettext_lazy("Every model that fits is at its limits"),
    "model_not_allowed": gettext_lazy("The key may not use the model"),
}
_STOPS = {
    "paused": gettext_lazy("Paused"),
    "rejected": gettext_lazy("Rejected"),
    "expired": gettext_lazy("Expired while paused"),
    "cancelled": gettext_lazy("Cancelled while paused"),
}


def blocks(frame: Frame) -> list[Block]:
    models, timeline = frame.sums("model", "item"), frame.over_time("model", "item")
    note = ""
    if not frame.scope.scene:
        booked = frame.ledger("item")
        models = _as_booked(models, {item: sums for (item,), sums in booked.items()})
        timeline = _as_booked(timeline, frame.ledger_over_time("item"))
        note = cost_note(measures.total(booked.values()))
    states = frame.sums("strategy", "strategy", "status", "code", "budget")
    everything = total(models.values())
    return [
        _headline(frame, everything, states, note),
        Chart(_("Requests by model"), "count", frame.by_model(timeline, lambda sums: sums.requests)),
        Chart(_("Cost by model"), "usd", frame.by_model(timeline, lambda sums: sums.cost / NANO)),
        _strategies(frame),
        _trials(frame, timeline, everything),
        _models(frame, models, everything),
        *([] if frame.scope.scene else [_virtual_models(frame, everything)]),
        _rules(frame, everything),
        _stopped(frame, states, everything),
    ]


def _as_booked(audited: dict[Any, Sums], booked: dict[Any, measures.Totals]) -> dict[Any, Sums]:
    """Takes money and tokens from the ledger. It counts a failed try under its own model, as statements do."""
    merged = {}
    for key in (*audited, *booked):
        spent = booked.get(key, measures.NOTHING)
        figures = {name: getattr(spent, name) for name in ("cost", "credits", "input_tokens", "output_tokens")}
        merged[key] = audited.get(key, NOTHING)._replace(**figures)
    return merged


def _headline(frame: Frame, sums: Sums, states: dict[Any, Sums], note: str) -> Headline:
    fallen = sum(each.requests for (strategy, *_), each in states.items() if strategy.startswith("fallback"))
    paused, rejected = (
        sum(each.requests for key, each in states.items() if key[1] == status) for status in ("paused", "rejected")
    )
    return Headline(
        {
            _("Requests"): counted(
                sums.requests, frame.link(), _("%(settled)s settled") % {"settled": f"{sums.settled:,}"}
            ),
            _("Cost"): Figure(usd(sums.cost), frame.link(), note or _unpriced(sums) or _("as booked")),
            _("Credits billed"): Figure(credits(sums.credits), frame.link(status="settled"), _("to end users")),
            _("Fallbacks"): Figure(share(fallen, sums.requests), frame.link(only="fallback"), _("of all requests")),
            _("Stopped"): counted(
                paused + rejected,
                frame.link(only="stopped"),
                _("%(paused)s paused, %(rejected)s rejected") % {"paused": f"{paused:,}", "rejected": f"{rejected:,}"},
            ),
            _("Users in trial"): _users_in_trial(frame),
        }
    )


def _unpriced(sums: Sums) -> str:
    return without_unpriced(sums.settled - sums.priced) if sums.settled > sums.priced else ""


def _users_in_trial(frame: Frame) -> Figure:
    users = Trial.objects.filter(used__lt=frame.policy.trial_count)[:MOST_TRIALS_COUNTED].count()
    text = f"{users:,}+" if users == MOST_TRIALS_COUNTED else f"{users:,}"
    return Figure(text, reverse("admin:trials_trial_changelist", query={"trial": "in"}), _("now, in all projects"))


def _strategies(frame: Frame) -> Chart:
    lines = frame.values(frame.over_time("strategy", "strategy"), lambda sums: sums.requests, lambda key: key[1])
    series = [
        Series(label, lines[name], frame.link(strategy=name), name)
        for name, label in STRATEGIES.items()
        if name in lines
    ]
    if "" in lines:
        series.append(Series(_("No model"), lines[""], frame.link(only="no_fit"), "nothing"))
    return Chart(
        _("Share of each strategy"), "share", series, _("Warm colours are the fallbacks, which no rule chose.")
    )


def _trials(frame: Frame, timeline: dict[Any, Sums], sums: Sums) -> Chart:
    lines = frame.values(timeline, lambda sums: sums.trial_starts, lambda key: "")
    series = [Series(_("New users"), each, frame.link(only="trial_start"), "series-1") for each in lines.values()]
    lead = _("Users who began a trial: %(trial_starts)s. Requests made in one: %(trial_requests)s.") % {
        "trial_starts": f"{sums.trial_starts:,}",
        "trial_requests": f"{sums.trial_requests:,}",
    }
    return Chart(_("Trials begun"), "count", series if sums.trial_starts else [], lead)


def _models(frame: Frame, models: dict[str, Sums], everything: Sums) -> Table:
    def figures(sums: Sums, link: str) -> list[Figure]:
        return [
            counted(sums.requests, link),
            counted(sums.input_tokens, link),
            counted(sums.output_tokens, link),
            Figure(duration(sums.latency_ms / sums.timed) if sums.timed else "–", link if sums.timed else ""),
            Figure(credits(sums.credits), link),
            Figure(usd(sums.cost), link, _unpriced(sums)),
            portion(max(0, sums.cost), everything.cost, link),
        ]

    rows = [
        [Figure(frame.model_name(item)), *figures(sums, frame.link(item=item))]
        if item
        else [Figure(_("Rejected")), counted(sums.requests, frame.link(status="rejected")), *[Figure("")] * 6]
        for item, sums in sorted(models.items(), key=lambda pair: (-pair[1].cost, -pair[1].requests))
    ]
    columns = [
        _("Model"),
        _("Requests"),
        _("Tokens in"),
        _("Tokens out"),
        _("Latency"),
        _("Credits"),
        _("Cost"),
        _("Share of cost"),
    ]
    footer = [Figure(_("Total")), *figures(everything, frame.link())[:-1], Figure("")]
    return Table(_("Models"), columns, rows, wide=True, total=footer)


def _virtual_models(frame: Frame, everything: Sums) -> Table:
    served: dict[str, dict[str, measures.Totals]] = {}
    for (requested, item), sums in frame.ledger("requested", "item").items():
        if requested in frame.virtual_models:
            served.setdefault(requested, {})[item] = sums
    added = {requested: measures.total(items.values()) for requested, items in served.items()}
    rows = []
    for requested, sums in sorted(added.items(), key=lambda pair: -pair[1].cost):
        link, calls = frame.link(requested=requested), Counter({i: s.calls for i, s in served[requested].items()})
        busiest = ", ".join(f"{frame.model_name(i)} {n / sums.calls:.0%}" for i, n in calls.most_common(3) if n)
        rows.append(
            [
                Figure(frame.model_name(requested), link, busiest),
                counted(sums.calls, frame.link(requested=requested, status="settled")),
                Figure(credits(sums.credits), link),
                Figure(usd(sums.cost), link, cost_note(sums)),
                portion(max(0, sums.cost), everything.cost, link),
            ]
        )
    columns = [_("Virtual model, and what served it most"), _("Calls"), _("Credits"), _("Cost"), _("Share of cost")]
    return Table(_("Virtual models"), columns, rows, wide=True)


def _rules(frame: Frame, everything: Sums) -> Table:
    rules = frame.policy.document.rules
    scenes = (None, frame.scope.scene)
    idle = [rule.id for rule in rules if rule.enabled and not rule.shadow and (not scenes[1] or rule.scene in scenes)]
    hits = dict.fromkeys(idle, 0) | rule_hits(frame.scope)
    rows = [
        [
            Figure(frame.rule_name(rule)),
            counted(n, link := frame.link(rule=rule)),
            portion(n, everything.requests, link),
        ]
        for rule, n in Counter(hits).most_common()
    ]
    return Table(
        _("Hits for each rule"),
        [_("Rule"), _("Hits"), _("Share of requests")],
        rows,
        empty=_("The policy has no rules."),
    )


def _reason(code: str, budget: str) -> str:
    if budget == "wallet":
        return _("The user's wallet had too few credits")
    return _('Budget "%(budget)s" had no room') % {"budget": budget} if budget else str(_REASONS.get(code, code))


def _stopped(frame: Frame, states: dict[Any, Sums], everything: Sums) -> Table:
    reasons: Counter[tuple[str, str, str]] = Counter()
    for (_strategy, status, code, budget), sums in states.items():
        if code or budget:
            reasons[status, code, budget] += sums.requests
    rows = [
        [
            Figure(_reason(code, budget), note=code),
            Figure(_STOPS[status], tone="bad" if status == "rejected" else "warn"),
            counted(number, frame.link(status=status, code=code, budget=budget)),
        ]
        for (status, code, budget), number in reasons.most_common()
    ]
    lead = (
        _("Paused, and run since: %(resumed)s more.") % {"resumed": f"{everything.resumed:,}"}
        if everything.resumed
        else ""
    )
    return Table(_("Paused and rejected"), [_("Reason"), _("Outcome"), _("Requests")], rows, lead)
