"""The router's settings: how each group spreads its load, what it falls back to, and its other names."""

from typing import NamedTuple

from rules.files.importers.litellm.config import Config, Value

ANY = "*"
# The kind of target that does the job of each routing strategy.
_STRATEGIES = {
    "simple-shuffle": "weights",
    "least-busy": "leastBusy",
    "usage-based-routing": "leastBusy",
    "usage-based-routing-v2": "leastBusy",
    "latency-based-routing": "fastest",
    "cost-based-routing": "cheapest",
}
_KINDS = ("fallbacks", "context_window_fallbacks", "content_policy_fallbacks")
MAX_DEPTH = 5
MAX_INHERITED = 16


class Routing(NamedTuple):
    """`strategies`, and each mapping in `fallbacks`, are by group name, with `ANY` for all other groups."""

    strategies: dict[str, str]
    fallbacks: list[dict[str, list[str]]]
    aliases: dict[str, str]

    def names(self) -> list[str]:
        listed = (each for kind in self.fallbacks for name, others in kind.items() for each in (name, *others))
        return [name for name in (*listed, *self.aliases.values()) if name != ANY]

    def strategy(self, group: str) -> str:
        return self.strategies.get(group, self.strategies[ANY])

    def has_own_fallbacks(self, name: str) -> bool:
        return any(name in kind for kind in self.fallbacks)

    def chain(self, group: str) -> list[str]:
        """The groups that LiteLLM would go on to, in its order: a fallback's own fallbacks come before the next."""
        listed = self._next(group)
        found, most = {group: None}, len(listed) + MAX_INHERITED

        def follow(name: str, depth: int) -> None:
            if name not in found and (depth == 1 or len(found) <= most):
                found[name] = None
                for other in self._next(name)[:most] if depth < MAX_DEPTH else ():
                    follow(other, depth + 1)

        for name in listed:
            follow(name, 1)
        return list(found)[1:]

    def _next(self, group: str) -> list[str]:
        # An entry for "gpt-4o" also serves "openai/gpt-4o".
        keys = (group, group.partition("/")[2], ANY)
        lists = (next((kind[key] for key in keys if key in kind), []) for kind in self.fallbacks)
        return [self.aliases.get(name, name) for names in lists for name in names]


def read_routing(config: Config) -> Routing:
    strategies = {ANY: _strategy(config.setting("routing_strategy"), config)}
    for entry in config.setting("routing_groups").entries():
        strategies |= dict.fromkeys(_names(entry.get("models")), _strategy(entry.get("routing_strategy"), config))
    fallbacks = [_fallbacks(config.setting(kind)) for kind in _KINDS]
    if default := _names(config.setting("default_fallbacks")):
        fallbacks[0].setdefault(ANY, default)
    for kind, listed in zip(_KINDS[1:], fallbacks[1:], strict=True):
        if listed:
            config.notes.add("The {} are in the one list of fallbacks, so they serve after other failures too.", kind)
    aliases = {
        name: value.require("model") if isinstance(value.raw, dict) else value.text()
        for name, value in config.setting("model_group_alias").pairs()
    }
    # What these switch on always happens here.
    config.setting("enable_pre_call_checks")
    config.setting("drop_params")
    return Routing(strategies, fallbacks, aliases)


def _strategy(value: Value, config: Config) -> str:
    name = value.text() or "simple-shuffle"
    if name not in _STRATEGIES:
        config.notes.add(f"The routing strategy {name} has no counterpart, so its groups split by weight.")
    elif name.startswith("usage"):
        config.notes.add(f"{name} became leastBusy: the fewest calls running, within each deployment's limits.")
    return _STRATEGIES.get(name, "weights")


def _fallbacks(value: Value) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for entry in value.entries():
        if isinstance(entry.raw, str):
            found.setdefault(ANY, []).append(entry.raw)
            continue
        for name, others in entry.pairs():
            found.setdefault(name, _names(others))
    return found


def _names(value: Value) -> list[str]:
    if isinstance(value.raw, str):
        return [value.raw]
    return [each.require("model") if isinstance(each.raw, dict) else each.text() for each in value.entries()]
