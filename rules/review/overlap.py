"""Which rules an earlier rule hides: every request that they match, it matches first.

Sets of rules are integers with a bit for each rule, so one rule is compared with all the others in a few operations.
The answer errs towards silence: `anyOf` and `not` are compared only for being equal.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import accumulate
from operator import or_

import msgspec

from rules.engine.document import Condition, Rule
from rules.engine.vocabulary import ROUTED_SCENES

# A demand is either values of which a request must have one, or a floor that some number must reach.
Demands = dict[str, frozenset[str] | float]
_WORTH_KEEPING = 16


def hidden_rules(
    rules: list[Rule], serves: Callable[[Rule], bool], now: datetime
) -> Iterator[tuple[Rule, dict[str, Rule]]]:
    """Each rule that is hidden in some scene, with the rule that hides it in each such scene.

    `rules` are those of one virtual model, in the order tried. Only one that `serves` hides another.
    """
    demands = [_demands(rule.condition, now) for rule in rules]
    hiding = [n for n, rule in enumerate(rules) if serves(rule) and not _has_own_share(rule.condition)]
    index = _Index({position: demands[position] for position in hiding})
    in_scene = {scene: _bits(n for n in hiding if rules[n].scene in (scene, None)) for scene in ROUTED_SCENES}
    for position, rule in enumerate(rules):
        earlier = index.met_by(demands[position], among=(1 << position) - 1)
        by_scene = {scene: earlier & in_scene[scene] for scene in ([rule.scene] if rule.scene else ROUTED_SCENES)}
        if hiders := {scene: rules[(bits & -bits).bit_length() - 1] for scene, bits in by_scene.items() if bits}:
            yield rule, {str(scene): hider for scene, hider in hiders.items()}


def _has_own_share(condition: Condition | None) -> bool:
    """Each rule draws its own share of users, so no share holds another."""
    return condition is not None and any(each.percent not in (None, 100) for each in condition.walk())


def _demands(condition: Condition | None, now: datetime) -> Demands:
    if condition is None:
        return {}
    demands: Demands = {f"metadata.{key}": frozenset(values) for key, values in (condition.metadata or {}).items()}
    for name in ("toolset_inventory_keys", "users", "projects", "keys", "agents", "tasks", "tiers"):
        if (values := getattr(condition, name)) is not None:
            demands[name] = frozenset(values)
    for name in ("in_auto_model_trial", "prompt_regex", "any_of", "not_"):
        if (value := getattr(condition, name)) is not None:
            demands[name] = frozenset([msgspec.json.encode(value).decode()])
    if condition.min_input_tokens:
        demands["min_input_tokens"] = condition.min_input_tokens
    if condition.max_input_tokens is not None:
        demands["max_input_tokens"] = -condition.max_input_tokens
    if condition.budget_used_above is not None:
        demands["budget_used_above"] = condition.budget_used_above
    if condition.active_from and (start := datetime.fromisoformat(condition.active_from)) > now:
        demands["active_from"] = start.timestamp()
    if condition.active_until:
        demands["active_until"] = -datetime.fromisoformat(condition.active_until).timestamp()
    return demands


def _bits(positions: Iterable[int]) -> int:
    bits = 0
    for position in positions:
        bits |= 1 << position
    return bits


class _Sets(defaultdict[object, list[int]]):
    """Rules by key. Only a large set is kept as bits, since a policy may list a million users once each."""

    def __init__(self) -> None:
        super().__init__(list)
        self._kept: dict[object, int] = {}

    def bits(self, key: object) -> int:
        positions = self.get(key, ())
        if len(positions) < _WORTH_KEEPING:
            return _bits(positions)
        if key not in self._kept:
            self._kept[key] = _bits(positions)
        return self._kept[key]


class _Index:
    def __init__(self, rules: dict[int, Demands]) -> None:
        self.shaped, self.demanding, self.accepting = _Sets(), _Sets(), _Sets()
        floors: dict[str, list[tuple[float, int]]] = defaultdict(list)
        for position, demands in rules.items():
            self.shaped[frozenset(demands)].append(position)
            for name, demand in demands.items():
                self.demanding[name].append(position)
                if isinstance(demand, frozenset):
                    for value in demand:
                        self.accepting[name, value].append(position)
                else:
                    floors[name].append((demand, position))
        self.floors = {name: sorted(entries) for name, entries in floors.items()}
        self.up_to = {
            name: list(accumulate((1 << position for _, position in entries), or_, initial=0))
            for name, entries in self.floors.items()
        }
        shapes = {frozenset(demands) for demands in rules.values()}
        uses = Counter(name for shape in shapes for name in shape)
        self.shapes_by_rarest: dict[str, list[frozenset[str]]] = defaultdict(list)
        for shape in shapes:
            self.shapes_by_rarest[min(shape, key=uses.__getitem__, default="")].append(shape)

    def met_by(self, demands: Demands, among: int) -> int:
        """The rules whose every demand is met by any request that meets `demands`."""
        found = 0
        for name in ("", *demands):
            for shape in self.shapes_by_rarest.get(name, ()):
                if shape <= demands.keys():
                    found |= self.shaped.bits(shape)
        found &= among
        for name, demand in demands.items():
            met = found & self.demanding.bits(name)
            found ^= met
            if isinstance(demand, frozenset):
                for value in demand:
                    if not (met := met & self.accepting.bits((name, value))):
                        break
            elif met:
                met &= self.up_to[name][bisect_right(self.floors[name], demand, key=lambda entry: entry[0])]
            found |= met
        return found
