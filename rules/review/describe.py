"""Rules in words: "in trial and uses fal_image → Haiku 70%, Flash 30%". The result is plain text, not HTML."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rules.engine.document import Condition, Rule, Target

Names = Mapping[str, str]
SHOWN = 5


def rule_in_words(rule: Rule, names: Names) -> str:
    served = f"for {serves_in_words(rule, names)}: " if rule.serves else ""
    return f"{served}{condition_in_words(rule.condition)} → {target_in_words(rule.target, names)}"


def serves_in_words(rule: Rule, names: Names) -> str:
    return series(names.get(each, each) for each in rule.served)


def condition_in_words(condition: Condition | None) -> str:
    return " and ".join(_clauses(condition)) or "every request"


def target_in_words(target: Target, names: Names) -> str:
    """`names` gives the display name of each item id. An id that it lacks is shown as it is."""

    def name(item: str) -> str:
        return names.get(item, item)

    notes = [
        target.fallbacks and f"else {series(map(name, target.fallbacks), 'or')}",
        target.sticky and ("warm sessions may move" if target.sticky == "none" else f"same for each {target.sticky}"),
        target.effort and f"{target.effort} effort",
        target.summary and f"{target.summary} summary",
        target.allow_reasoning and "reasoning allowed",
        target.escalate and "may escalate",
    ]
    given = "; ".join(note for note in notes if isinstance(note, str))
    return f"{_choice(target, name)} ({given})" if given else _choice(target, name)


def series(values: Iterable[str], conjunction: str = "and") -> str:
    """The first few values, as "a, b or c"."""
    listed = list(values)
    if len(listed) > SHOWN + 1:
        listed[SHOWN:] = [f"{len(listed) - SHOWN:,} more"]
    *most, last = listed or ["nothing"]
    return f"{', '.join(most)} {conjunction} {last}" if most else last


def _choice(target: Target, name: Callable[[str], str]) -> str:
    chosen = getattr(target, target.kind)
    match target.kind:
        case "model":
            return name(chosen)
        case "models":
            return f"{series(map(name, chosen), 'or')}, evenly" if len(chosen) > 1 else name(chosen[0])
        case "weights":
            weights: dict[str, float] = defaultdict(float)
            for arm in chosen:
                weights[arm.model] += arm.weight
            total = sum(weights.values()) or 1
            return ", ".join(f"{name(item)} {_percent(weight / total * 100)}" for item, weight in weights.items())
        case "tier":
            return "the tier that the request is judged to need" if chosen == "auto" else f"the {chosen} tier"
        case "learned":
            share = _percent(chosen.strong_share * 100)
            return f"{name(chosen.strong)} for the hardest {share} by router {chosen.router}, else {name(chosen.weak)}"
        case "least_busy":
            return f"the least busy of {series(map(name, chosen))}"
        case kind:
            return f"the {kind} model" if chosen is True else f"the {kind} of {series(map(name, chosen))}"


def _percent(share: float) -> str:
    # A sliver of a canary must not read as none, nor its remainder as all.
    rounded = round(share, 1)
    return f"{rounded if 0 < rounded < 100 else share:g}%"


def _instant(text: str) -> str:
    return text.replace(":00Z", "Z").replace("T", " ").replace("Z", " UTC")


def _is(subject: str) -> Callable[[list[str]], str]:
    return lambda values: f"{subject} is {series(values, 'or')}" if values else f"{subject} is in an empty list"


def _any_of(branches: list[Condition]) -> str:
    if len(branches) < 2:
        return condition_in_words(branches[0]) if branches else "never"
    worded = [_clauses(branch) or ["every request"] for branch in branches]
    return "(" + " or ".join(each[0] if len(each) == 1 else f"({' and '.join(each)})" for each in worded) + ")"


def _not(condition: Condition) -> str:
    clauses = _clauses(condition)
    if clauses == ["in trial"] or (len(clauses) == 1 and len(condition.any_of or ()) > 1):
        return f"not {clauses[0]}"
    return f"not ({' and '.join(clauses)})" if clauses else "never"


_WORDS: dict[str, Callable[[Any], str]] = {
    "in_auto_model_trial": lambda _: "in trial",
    "toolset_inventory_keys": lambda keys: f"uses {series(keys, 'or')}",
    "users": _is("user"),
    "projects": _is("project"),
    "keys": _is("key"),
    "agents": _is("agent"),
    "tasks": _is("task"),
    "tiers": _is("tier"),
    "min_input_tokens": lambda count: f"at least {count:,} input tokens",
    "max_input_tokens": lambda count: f"at most {count:,} input tokens",
    "prompt_regex": lambda pattern: f"prompt matches /{pattern if len(pattern) <= 60 else pattern[:59] + '…'}/",
    "metadata": lambda wanted: " and ".join(_is(f"metadata {key}")(values) for key, values in wanted.items()),
    "percent": lambda share: f"{share:g}% of users",
    "active_from": lambda text: f"from {_instant(text)}",
    "active_until": lambda text: f"until {_instant(text)}",
    "budget_used_above": lambda share: f"budget over {share:g}% used",
    "any_of": _any_of,
    "not_": _not,
}


def _clauses(condition: Condition | None) -> list[str]:
    if condition is None:
        return []
    return [words(value) for field, words in _WORDS.items() if (value := getattr(condition, field)) is not None]
