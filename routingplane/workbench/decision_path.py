"""A decision's whole path, in words. templates/workbench/path.html shows it."""

from dataclasses import dataclass, field

from django.utils.functional import Promise
from django.utils.translation import gettext, gettext_lazy
from django.utils.translation import gettext as _

from routingplane.audit.record import Record
from routingplane.workbench.costs import dollars
from rules import snapshot
from rules.engine.conditions import Subject
from rules.engine.decide import explain, virtual_asked
from rules.engine.decision import Decision, Trace, TriedRule
from rules.engine.document import Condition
from rules.engine.fit import Fit, Model
from rules.engine.policy import Policy
from rules.engine.reasons import Reason
from rules.review.describe import condition_in_words, series, target_in_words

SHOWN = 100
_FIELDS = dict(zip(Condition.__struct_encode_fields__, Condition.__struct_fields__, strict=True))
_VERDICTS = {
    "matched": (gettext_lazy("Applied"), "good"),
    "shadow": (gettext_lazy("Shadow: noted, not applied"), "info"),
    "condition_failed": (gettext_lazy("No match"), ""),
    "disabled": (gettext_lazy("Disabled"), ""),
    "target_has_no_fit": (gettext_lazy("Matched, but no model fits"), "warn"),
    "no_prompt": (gettext_lazy("Matched, but needs a prompt"), "warn"),
    "chosen": (gettext_lazy("Chosen"), "good"),
    "no_fit": (gettext_lazy("Nothing fits"), ""),
    "not_configured": (gettext_lazy("Not set up"), ""),
}
_LEVELS = {
    "virtual_target": gettext_lazy("Its own target"),
    "tier": gettext_lazy("The request's tier"),
    "tool_based": gettext_lazy("By the agent's tools"),
    "fallback_random_selection": gettext_lazy("The random list"),
    "fallback_built_in_priority": gettext_lazy("The priority list"),
    "fallback_first_available": gettext_lazy("The first model that fits"),
}


@dataclass
class Clause:
    """`found` is what the request had, where that helps."""

    words: str
    holds: bool
    found: str


@dataclass
class Step:
    name: str | Promise
    verdict: str | Promise
    tone: str
    target: str = ""
    clauses: list[Clause] = field(default_factory=list)


@dataclass
class Offer:
    model: Model
    estimate: str
    role: str
    is_chosen: bool


@dataclass
class Path:
    """`strays` means that the record no longer leads to its decision. The `more_` counts are of rows left out."""

    record: Record
    strays: bool
    chosen: Model | None
    estimate: str
    rules: list[Step]
    more_rules: int
    not_reached: int
    levels: list[Step]
    offers: list[Offer]
    more_offers: int
    dropped: list[tuple[Model, str]]
    more_dropped: int
    # The virtual model that chose, and what became of the session's prompt cache.
    virtual: Model | None
    cache: str
    # Why this model, and why it could not run.
    why: str
    why_stopped: str


def path_of(record: Record, policy: Policy | None = None) -> Path:
    """By `policy`, else by the version that decided it."""
    policy = policy or snapshot.at(record.decided_version or record.policy_version)
    request, decision = record.request, record.decision
    (again, trace), fit = explain(policy, request, record.facts), Fit(request, record.facts)
    subject = Subject(request, record.facts, policy.known_tier(request))
    names = {each.id: each.item.name for each in policy.items.values()}
    virtual = policy.virtual.get(virtual_asked(policy, request, record.facts) or "")
    if virtual:
        # A key that may ask for a virtual model may have whatever it chooses.
        fit.allowed = None
    if virtual and virtual.target:
        theirs = {each.id for each in policy.reach(virtual.model.id, request.scene)}
        trace.fits = [each for each in trace.fits if each.item in theirs]
        trace.dropped = [each for each in trace.dropped if each.item in theirs]
    own_target = target_in_words(virtual.target.target, names) if virtual and virtual.target else ""

    misses = [tried.id for tried in trace.rules if tried.reason in ("condition_failed", "disabled")]
    hidden = set(misses[SHOWN:])
    rules = [_rule(tried, policy, subject, names) for tried in trace.rules if tried.id not in hidden]
    return Path(
        record,
        (again.rule, again.selected and again.selected.item)
        != (decision.rule, decision.selected and decision.selected.item),
        policy.items.get(decision.selected.item) if decision.selected else None,
        _amount(decision.estimate),
        rules,
        len(hidden),
        len(virtual.rulebook(request.scene).rules) - len(trace.rules) if virtual else 0,
        [
            Step(_LEVELS[each.strategy], *_VERDICTS[each.reason], own_target)
            for each in trace.levels
            if each.strategy in _LEVELS
        ],
        offers := _offers(record, trace, policy, fit),
        len(trace.fits) - len(offers),
        [(model := policy.items[each.item], _why_dropped(model, each.reason, fit)) for each in trace.dropped[:SHOWN]],
        max(0, len(trace.dropped) - SHOWN),
        virtual.model if virtual else None,
        _cache(trace, decision, names),
        _translated(decision.reason, decision.why),
        _translated(record.reason, record.why),
    )


def _cache(trace: Trace, decision: Decision, names: dict[str, str]) -> str:
    if not (session := trace.session):
        return ""
    name = names.get(session.item, session.item)
    warm = _("The session was warm on %(name)s, with %(cached_tokens)s tokens cached.") % {
        "name": name,
        "cached_tokens": f"{session.cached_tokens:,}",
    }
    if session.stayed and decision.stay_saved:
        return " ".join((warm, _("Staying saved about %(stay_saved)s.") % {"stay_saved": dollars(decision.stay_saved)}))
    if not session.stayed and decision.switch_lost:
        return " ".join(
            (warm, _("Leaving lost about %(switch_lost)s.") % {"switch_lost": dollars(decision.switch_lost)})
        )
    return warm


def _translated(reason: Reason | None, english: str | None) -> str:
    """Records of earlier releases have only the English sentence."""
    return reason.translated(gettext) if reason else english or ""


def _amount(nanos: int | None) -> str:
    return _("no price") if nanos is None else dollars(nanos)


def _rule(tried: TriedRule, policy: Policy, subject: Subject, names: dict[str, str]) -> Step:
    rule, clauses = policy.rules[tried.id].rule, []
    for test in tried.conditions:
        name = _FIELDS[test.condition]
        words = condition_in_words(Condition(**{name: getattr(rule.condition, name)}))
        clauses.append(Clause(words, test.holds, "" if test.holds else _found(name, rule.condition, subject)))
    return Step(rule.name, *_VERDICTS[tried.reason], target_in_words(rule.target, names), clauses)


def _found(name: str, condition: Condition | None, subject: Subject) -> str:
    facts = subject.facts
    match name:
        case "users" | "projects" | "keys" | "agents" | "tasks" | "tiers":
            value = getattr(subject, name[:-1])
            return _("it is %(value)s") % {"value": value} if value else _("none was given")
        case "toolset_inventory_keys":
            return _("it uses %(toolsets)s") % {"toolsets": series(subject.toolsets)}
        case "min_input_tokens" | "max_input_tokens":
            return _("it has %(input_tokens)s") % {"input_tokens": f"{subject.input_tokens:,}"}
        case "metadata" if condition and condition.metadata:
            return series(
                _("%(key)s is %(value)s") % {"key": key, "value": subject.metadata[key]}
                if key in subject.metadata
                else _("%(key)s is not given") % {"key": key}
                for key in condition.metadata
            )
        case "prompt_regex" if not facts.had_prompt:
            return _("there is no prompt")
        case "percent" | "in_auto_model_trial" if not subject.user:
            return _("there is no user")
        case "budget_used_above" if facts.budget_used is not None:
            return _("it is %(budget_used)s%% used") % {"budget_used": f"{facts.budget_used:.0f}"}
        case "budget_used_above" if not facts.budgeted:
            return _("there is no budget")
    return ""


def _offers(record: Record, trace: Trace, policy: Policy, fit: Fit) -> list[Offer]:
    decision = record.decision
    roles = {
        each.item: _("Fallback %(number)s") % {"number": number} for number, each in enumerate(decision.fallbacks, 1)
    }
    if chosen := decision.selected and decision.selected.item:
        roles[chosen] = _("Chosen")
    return [
        Offer(
            model := policy.items[each.item],
            _amount(fit.estimate(model)),
            roles.get(each.item, ""),
            each.item == chosen,
        )
        for position, each in enumerate(trace.fits)
        if position < SHOWN or each.item in roles
    ]


def _why_dropped(model: Model, reason: str, fit: Fit) -> str:
    match reason:
        case "missing_capability":
            return _("lacks %(capabilities)s") % {
                "capabilities": series(sorted((fit.capabilities or set()) - model.capabilities))
            }
        case "missing_tag":
            return _("is not tagged %(tags)s") % {"tags": series(tag for tag in fit.tags if tag not in model.tags)}
        case "context_too_small":
            return _("holds %(window)s tokens, and the request needs %(size)s") % {
                "window": f"{model.window:,}",
                "size": f"{fit.size:,}",
            }
        case "output_too_long":
            return _("writes at most %(max_output)s tokens, and the request asks for %(output)s") % {
                "max_output": f"{model.max_output:,}",
                "output": f"{fit.output:,}",
            }
        case "tier_too_low":
            return _("is %(tier)s, below the tier needed") % {"tier": model.tier}
    return fit.reason(model, reason).translated(gettext)
