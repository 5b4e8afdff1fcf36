"""A decision's whole path, in words. templates/workbench/path.html shows it."""

from dataclasses import dataclass, field

from routingplane.audit.record import Record
from routingplane.workbench.costs import dollars
from rules import snapshot
from rules.engine.conditions import Subject
from rules.engine.decide import explain, virtual_asked
from rules.engine.decision import Decision, Trace, TriedRule
from rules.engine.document import Condition
from rules.engine.fit import Fit, Model
from rules.engine.policy import Policy
from rules.review.describe import condition_in_words, series, target_in_words

SHOWN = 100
_FIELDS = dict(zip(Condition.__struct_encode_fields__, Condition.__struct_fields__, strict=True))
_VERDICTS = {
    "matched": ("Applied", "good"),
    "shadow": ("Shadow: noted, not applied", "info"),
    "condition_failed": ("No match", ""),
    "disabled": ("Disabled", ""),
    "target_has_no_fit": ("Matched, but no model fits", "warn"),
    "no_prompt": ("Matched, but needs a prompt", "warn"),
    "chosen": ("Chosen", "good"),
    "no_fit": ("Nothing fits", ""),
    "not_configured": ("Not set up", ""),
}
_LEVELS = {
    "virtual_target": "Its own target",
    "tier": "The request's tier",
    "tool_based": "By the agent's tools",
    "fallback_random_selection": "The random list",
    "fallback_built_in_priority": "The priority list",
    "fallback_first_available": "The first model that fits",
}


@dataclass
class Clause:
    """`found` is what the request had, where that helps."""

    words: str
    holds: bool
    found: str


@dataclass
class Step:
    name: str
    verdict: str
    tone: str
    target: str = ""
    clauses: list[Clause] = field(default_factory=list)


@dataclass
class Offer:
    model: Model
    estimate: str
    role: str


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
    )


def _cache(trace: Trace, decision: Decision, names: dict[str, str]) -> str:
    if not (session := trace.session):
        return ""
    warm = (
        f"The session was warm on {names.get(session.item, session.item)}, with {session.cached_tokens:,} tokens cached"
    )
    if session.stayed:
        return f"{warm}. Staying saved about {dollars(decision.stay_saved)}." if decision.stay_saved else f"{warm}."
    return f"{warm}. Leaving lost about {dollars(decision.switch_lost)}." if decision.switch_lost else f"{warm}."


def _amount(nanos: int | None) -> str:
    return "no price" if nanos is None else dollars(nanos)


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
            return f"it is {value}" if value else "none was given"
        case "toolset_inventory_keys":
            return f"it uses {series(subject.toolsets)}"
        case "min_input_tokens" | "max_input_tokens":
            return f"it has {subject.input_tokens:,}"
        case "metadata" if condition and condition.metadata:
            return series(f"{key} is {subject.metadata.get(key, 'not given')}" for key in condition.metadata)
        case "prompt_regex" if not facts.had_prompt:
            return "there is no prompt"
        case "percent" | "in_auto_model_trial" if not subject.user:
            return "there is no user"
        case "budget_used_above" if facts.budget_used is not None:
            return f"it is {facts.budget_used:.0f}% used"
        case "budget_used_above" if not facts.budgeted:
            return "there is no budget"
    return ""


def _offers(record: Record, trace: Trace, policy: Policy, fit: Fit) -> list[Offer]:
    decision = record.decision
    roles = {each.item: f"Fallback {number}" for number, each in enumerate(decision.fallbacks, 1)}
    if decision.selected:
        roles[decision.selected.item] = "Chosen"
    return [
        Offer(model := policy.items[each.item], _amount(fit.estimate(model)), roles.get(each.item, ""))
        for position, each in enumerate(trace.fits)
        if position < SHOWN or each.item in roles
    ]


def _why_dropped(model: Model, reason: str, fit: Fit) -> str:
    match reason:
        case "missing_capability":
            return f"lacks {series(sorted((fit.capabilities or set()) - model.capabilities))}"
        case "missing_tag":
            return f"is not tagged {series(tag for tag in fit.tags if tag not in model.tags)}"
        case "context_too_small":
            return f"holds {model.window:,} tokens, and the request needs {fit.size:,}"
        case "output_too_long":
            return f"writes at most {model.max_output:,} tokens, and the request asks for {fit.output:,}"
        case "tier_too_low":
            return f"is {model.tier}, below the tier needed"
    return str(fit.reason(model, reason))
