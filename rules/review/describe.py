"""Rules in words: "in trial and uses fal_image → Haiku 70%, Flash 30%". It is plain text, in the active language."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from django.utils.translation import gettext, pgettext
from django.utils.translation import gettext_lazy as _

from rules.engine.document import Condition, Rule, Target

Names = Mapping[str, str]
SHOWN = 5
_OF_ALL = {"cheapest": _("the cheapest model"), "fastest": _("the fastest model")}
_AMONG = {
    "cheapest": _("the cheapest of {models}"),
    "fastest": _("the fastest of {models}"),
    "least_busy": _("the least busy of {models}"),
}
_STICKY = {"none": _("warm sessions may move"), "session": _("same for each session"), "user": _("same for each user")}


def rule_in_words(rule: Rule, names: Names) -> str:
    words = f"{condition_in_words(rule.condition)} → {target_in_words(rule.target, names)}"
    if not rule.serves:
        return words
    return gettext("for {models}: {rule}").format(models=serves_in_words(rule, names), rule=words)


def serves_in_words(rule: Rule, names: Names) -> str:
    return series(names.get(each, each) for each in rule.served)


def condition_in_words(condition: Condition | None) -> str:
    return _all_of(_clauses(condition)) or gettext("every request")


def target_in_words(target: Target, names: Names) -> str:
    """`names` gives the display name of each item id. An id that it lacks is shown as it is."""

    def name(item: str) -> str:
        return names.get(item, item)

    notes = [
        target.fallbacks and gettext("else {models}").format(models=series(map(name, target.fallbacks), "or")),
        target.sticky and str(_STICKY[target.sticky]),
        target.effort and gettext("{level} effort").format(level=target.effort),
        target.summary and gettext("{kind} summary").format(kind=target.summary),
        target.allow_reasoning and gettext("reasoning allowed"),
        target.escalate and gettext("may escalate"),
    ]
    given = "; ".join(note for note in notes if isinstance(note, str))
    return f"{_choice(target, name)} ({given})" if given else _choice(target, name)


def series(values: Iterable[object], conjunction: str = "and") -> str:
    """The first few values, as "a, b and c" or "a, b or c"."""
    listed = [str(each) for each in values]
    if len(listed) > SHOWN + 1:
        listed[SHOWN:] = [gettext("{count:,} more").format(count=len(listed) - SHOWN)]
    *most, last = listed or [gettext("nothing")]
    if not most:
        return last
    whole = gettext("{most} or {last}") if conjunction == "or" else gettext("{most} and {last}")
    return whole.format(most=pgettext("between the entries of a list", ", ").join(most), last=last)


def _choice(target: Target, name: Callable[[str], str]) -> str:
    chosen = getattr(target, target.kind)
    match target.kind:
        case "model":
            return name(chosen)
        case "models" if len(chosen) == 1:
            return name(chosen[0])
        case "models":
            return gettext("{models}, evenly").format(models=series(map(name, chosen), "or"))
        case "weights":
            weights: dict[str, float] = defaultdict(float)
            for arm in chosen:
                weights[arm.model] += arm.weight
            total = sum(weights.values()) or 1
            return ", ".join(f"{name(item)} {_percent(weight / total * 100)}" for item, weight in weights.items())
        case "tier" if chosen == "auto":
            return gettext("the tier that the request is judged to need")
        case "tier":
            return gettext("the {tier} tier").format(tier=chosen)
        case "learned":
            return gettext("{strong} for the hardest {share} by router {router}, else {weak}").format(
                strong=name(chosen.strong),
                share=_percent(chosen.strong_share * 100),
                router=chosen.router,
                weak=name(chosen.weak),
            )
        case kind:
            return str(_OF_ALL[kind]) if chosen is True else _AMONG[kind].format(models=series(map(name, chosen)))


def _percent(share: float) -> str:
    # A sliver of a canary must not read as none, nor its remainder as all.
    rounded = round(share, 1)
    return f"{rounded if 0 < rounded < 100 else share:g}%"


def _instant(text: str) -> str:
    return text.replace(":00Z", "Z").replace("T", " ").replace("Z", " UTC")


def _one_of(template: Any, values: list[str], **more: str) -> str:
    return str(template.format(values=series(values, "or") if values else gettext("in an empty list"), **more))


def _all_of(clauses: Iterable[str]) -> str:
    return pgettext("between conditions", " and ").join(clauses)


def _any_of(branches: list[Condition]) -> str:
    if len(branches) < 2:
        return condition_in_words(branches[0]) if branches else gettext("never")
    worded = [_clauses(branch) or [gettext("every request")] for branch in branches]
    either = pgettext("between conditions", " or ")
    return "(" + either.join(each[0] if len(each) == 1 else f"({_all_of(each)})" for each in worded) + ")"


def _not(condition: Condition) -> str:
    if condition == Condition(in_auto_model_trial=True):
        return gettext("not in trial")
    if not (clauses := _clauses(condition)):
        return gettext("never")
    bracketed = len(clauses) == 1 and len(condition.any_of or ()) > 1
    return gettext("not {condition}").format(condition=clauses[0] if bracketed else f"({_all_of(clauses)})")


def _pattern(pattern: str) -> str:
    return gettext("prompt matches /{pattern}/").format(pattern=pattern if len(pattern) <= 60 else pattern[:59] + "…")


_WORDS: dict[str, Callable[[Any], str]] = {
    "in_auto_model_trial": lambda wanted: gettext("in trial"),
    "toolset_inventory_keys": lambda keys: gettext("uses {toolsets}").format(toolsets=series(keys, "or")),
    "users": partial(_one_of, _("user is {values}")),
    "projects": partial(_one_of, _("project is {values}")),
    "keys": partial(_one_of, _("key is {values}")),
    "agents": partial(_one_of, _("agent is {values}")),
    "tasks": partial(_one_of, _("task is {values}")),
    "tiers": partial(_one_of, _("tier is {values}")),
    "min_input_tokens": lambda count: gettext("at least {tokens:,} input tokens").format(tokens=count),
    "max_input_tokens": lambda count: gettext("at most {tokens:,} input tokens").format(tokens=count),
    "prompt_regex": _pattern,
    "metadata": lambda wanted: _all_of(
        _one_of(gettext("metadata {key} is {values}"), values, key=key) for key, values in wanted.items()
    ),
    "percent": lambda share: gettext("{share} of users").format(share=f"{share:g}%"),
    "active_from": lambda text: gettext("from {moment}").format(moment=_instant(text)),
    "active_until": lambda text: gettext("until {moment}").format(moment=_instant(text)),
    "budget_used_above": lambda share: gettext("budget over {share} used").format(share=f"{share:g}%"),
    "any_of": _any_of,
    "not_": _not,
}


def _clauses(condition: Condition | None) -> list[str]:
    if condition is None:
        return []
    return [words(value) for field, words in _WORDS.items() if (value := getattr(condition, field)) is not None]
