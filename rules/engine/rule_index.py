"""One scene's rules in the order they are tried, indexed so that a request meets only those that could match."""

from collections import defaultdict

from rules.engine.conditions import Subject, compile_condition
from rules.engine.decision import RuleName
from rules.engine.document import Condition, Rule
from rules.engine.fit import Model
from rules.engine.patterns import digest
from rules.engine.targets import CompiledTarget
from rules.engine.vocabulary import MAX_COUNT

Key = tuple[str, str | int | None]
# Sizes are indexed by their number of binary digits.
_SIZE_BITS = MAX_COUNT.bit_length() + 1


class CompiledRule(CompiledTarget):
    def __init__(self, rule: Rule, models: dict[str, Model], in_order: list[Model]) -> None:
        super().__init__(rule.target, rule.id, models, in_order)
        self.rule = rule
        self.label = RuleName(rule.id, rule.name)
        self.tests = compile_condition(rule.condition, rule.id)
        self.has_share = rule.enabled and not rule.shadow and any(test.name == "percent" for test in self.tests)
        self.other_tests = [test for test in self.tests if test.name != "percent"] if self.has_share else self.tests


def _keys(condition: Condition | None) -> list[Key] | None:
    """Values of which a request must have one to match, from the condition that is likely the most selective."""
    if condition is None:
        return None
    if condition.prompt_regex:
        return [("pattern", digest(condition.prompt_regex))]
    for kind, values in (
        ("user", condition.users),
        ("key", condition.keys),
        ("toolset", condition.toolset_inventory_keys),
        *((f"metadata.{key}", values) for key, values in (condition.metadata or {}).items()),
        ("agent", condition.agents),
        ("task", condition.tasks),
        ("project", condition.projects),
    ):
        if values is not None:
            return [(kind, value) for value in values]
    if condition.any_of is not None and None not in (branches := [_keys(each) for each in condition.any_of]):
        return [key for keys in branches for key in keys or ()]
    if condition.min_input_tokens:
        return [("size", bits) for bits in range(condition.min_input_tokens.bit_length(), _SIZE_BITS)]
    return None


class Rulebook:
    def __init__(self, rules: list[CompiledRule]) -> None:
        self.rules = rules
        self._always: list[int] = []
        self._index: dict[Key, list[int]] = defaultdict(list)
        enabled = [(position, each.rule) for position, each in enumerate(rules) if each.rule.enabled]
        for position, rule in enabled:
            if (keys := _keys(rule.condition)) is None:
                self._always.append(position)
            for key in keys or ():
                self._index[key].append(position)
        self._kinds = {kind for kind, _ in self._index}
        self._unindexed = [rules[position] for position in self._always]
        self.enabled = [rules[position] for position, _ in enabled]

    def candidates(self, subject: Subject) -> list[CompiledRule]:
        index, kinds = self._index, self._kinds
        if not index:
            return self._unindexed
        keys: list[Key] = [
            ("user", subject.user),
            ("agent", subject.agent),
            ("task", subject.task),
            ("project", subject.project),
        ]
        if "key" in kinds:
            keys.append(("key", subject.key))
        if "size" in kinds:
            keys.append(("size", subject.input_tokens.bit_length()))
        for toolset in subject.toolsets:
            keys.append(("toolset", toolset))
        for pattern in subject.facts.patterns:
            keys.append(("pattern", pattern))
        for name, value in subject.metadata.items():
            keys.append((f"metadata.{name}", value))
        if not (found := [*filter(None, map(index.get, keys))]):
            return self._unindexed
        return [*map(self.rules.__getitem__, sorted({*self._always}.union(*found)))]
