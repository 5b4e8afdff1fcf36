"""Conditions, compiled once into tests. Each test comes with the reason that explains a match."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from rules.engine.document import Condition
from rules.engine.draws import draw
from rules.engine.patterns import digest
from rules.engine.reasons import Reason, joined
from rules.engine.request import Facts, Request

EVERY_REQUEST = Reason("every_request")


class Subject:
    """The values of one request that conditions look at."""

    __slots__ = ("agent", "facts", "input_tokens", "key", "metadata", "project", "task", "tier", "toolsets", "user")

    def __init__(self, request: Request, facts: Facts, tier: str | None) -> None:
        self.facts = facts
        self.user = request.user_id
        self.project = request.project
        self.key = facts.key.id if facts.key else None
        self.agent = request.agent
        self.task = request.task
        self.tier = tier
        self.toolsets = request.toolsets or ()
        self.metadata = request.metadata or {}
        self.input_tokens = request.input_tokens or 0


Holds = Callable[[Subject], bool]
Words = Callable[[Subject], Reason]
Builder = Callable[[Any, str], tuple[Holds, Words]]


class Test(NamedTuple):
    name: str
    holds: Holds
    words: Words


def _saying(code: str, **args: str | float) -> Words:
    reason = Reason(code, dict(args))
    return lambda subject: reason


def _toolsets(keys: list[str], rule: str) -> tuple[Holds, Words]:
    listed = frozenset(keys)
    return (
        lambda subject: not listed.isdisjoint(subject.toolsets),
        lambda subject: Reason("toolset", {"name": next(key for key in subject.toolsets if key in listed)}),
    )


def _listed(attribute: str) -> Builder:
    def build(values: list[str], rule: str) -> tuple[Holds, Words]:
        listed, code = frozenset(values), f"listed_{attribute}"
        return (
            lambda subject: getattr(subject, attribute) in listed,
            _saying(code) if attribute == "user" else lambda s: Reason(code, {"name": getattr(s, attribute)}),
        )

    return build


def _metadata(wanted: dict[str, list[str]], rule: str) -> tuple[Holds, Words]:
    listed = [(key, frozenset(values)) for key, values in wanted.items()]
    return (
        lambda subject: all(subject.metadata.get(key) in values for key, values in listed),
        _saying("metadata", names=", ".join(wanted)),
    )


def _pattern(pattern: str, rule: str) -> tuple[Holds, Words]:
    name = digest(pattern)
    return lambda subject: name in subject.facts.patterns, _saying("prompt_pattern")


def _percent(share: float, rule: str) -> tuple[Holds, Words]:
    return (
        lambda subject: draw("percent", rule, subject.user) * 100 < share if subject.user else share == 100,
        _saying("user_share", percent=share),
    )


def _active_from(text: str, rule: str) -> tuple[Holds, Words]:
    moment = datetime.fromisoformat(text)
    return lambda subject: subject.facts.now >= moment, _saying("active_from", moment=text)


def _active_until(text: str, rule: str) -> tuple[Holds, Words]:
    moment = datetime.fromisoformat(text)
    return lambda subject: subject.facts.now <= moment, _saying("active_until", moment=text)


def _any_of(conditions: list[Condition], rule: str) -> tuple[Holds, Words]:
    branches = [compile_condition(condition, rule) for condition in conditions]
    return (
        lambda subject: any(all_hold(tests, subject) for tests in branches),
        lambda subject: describe(next(tests for tests in branches if all_hold(tests, subject)), subject),
    )


def _not(condition: Condition, rule: str) -> tuple[Holds, Words]:
    tests = compile_condition(condition, rule)
    return lambda subject: not all_hold(tests, subject), _saying("not_excluded")


_BUILDERS: dict[str, Builder] = {
    "toolsetInventoryKeys": _toolsets,
    "inAutoModelTrial": lambda _, rule: (lambda s: s.facts.in_trial, _saying("in_trial")),
    "users": _listed("user"),
    "projects": _listed("project"),
    "keys": _listed("key"),
    "agents": _listed("agent"),
    "tasks": _listed("task"),
    "tiers": _listed("tier"),
    "minInputTokens": lambda n, rule: (lambda s: s.input_tokens >= n, _saying("min_input", tokens=n)),
    "maxInputTokens": lambda n, rule: (lambda s: s.input_tokens <= n, _saying("max_input", tokens=n)),
    "promptRegex": _pattern,
    "metadata": _metadata,
    "percent": _percent,
    "activeFrom": _active_from,
    "activeUntil": _active_until,
    "budgetUsedAbove": lambda n, rule: (lambda s: (s.facts.budget_used or 0) > n, _saying("budget_used", percent=n)),
    "anyOf": _any_of,
    "not": _not,
}


def compile_condition(condition: Condition | None, rule: str) -> list[Test]:
    if condition is None:
        return []
    fields = zip(Condition.__struct_fields__, Condition.__struct_encode_fields__, strict=True)
    given = ((name, getattr(condition, attribute)) for attribute, name in fields)
    return [Test(name, *_BUILDERS[name](value, rule)) for name, value in given if value is not None]


def all_hold(tests: list[Test], subject: Subject) -> bool:
    for test in tests:  # noqa: SIM110 - all() over a generator takes three times as long, on the hottest line
        if not test.holds(subject):
            return False
    return True


def describe(tests: list[Test], subject: Subject) -> Reason:
    if len(tests) == 1:
        return tests[0].words(subject)
    return joined("and", [test.words(subject) for test in tests]) if tests else EVERY_REQUEST
