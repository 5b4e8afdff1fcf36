"""Whether the gateway adds cache marks to a request, and for how long. Writing a cache costs more than plain input."""

from typing import Literal, NamedTuple

from cachetools import TTLCache

from routingplane.audit.record import Record
from routingplane.pipeline.sessions import like_traffic
from routingplane.pipeline.sessions.like_traffic import SHORT_SECONDS, Kind
from rules.engine.document import Item
from rules.engine.policy import Policy
from rules.engine.warmth import LEAST_CACHED

Lifetime = Literal["5m", "1h"]
# Until like traffic says otherwise, a first request with tools is as likely as not to go on, and one without is not.
_CHANCE_WITH_TOOLS = 0.5
_ENOUGH_CALLS = 20

_preambles: TTLCache[tuple[str, bytes], str] = TTLCache(100_000, SHORT_SECONDS)


class Marks(NamedTuple):
    """`preamble_only` marks the tools and system text, which other questions share, and not the question."""

    lifetime: Lifetime
    preamble_only: bool = False


class Rates(NamedTuple):
    """As shares of the input rate. The defaults are Anthropic's."""

    read: float = 0.1
    write: float = 1.25
    write_1h: float = 2.0


def choose(
    record: Record, policy: Policy, item_id: str, *, turns: int = 0, preamble: bytes = b"", preamble_tokens: int = 0
) -> Marks | None:
    """For a request with no marks of its own. `preamble` is a digest of its tools and system text."""
    item, request = policy.items[item_id].item, record.request
    if (setting := policy.providers[item.provider].cache) != "auto":
        return None if setting == "off" else Marks("1h" if setting == "1h" else "5m")
    if (request.input_tokens or 0) < LEAST_CACHED:
        return None
    rates = _rates(item)
    with like_traffic.lock:
        kind = like_traffic.kind_of(request)
        kind.count_firsts(record.created_at.timestamp())
        if _will_go_on(kind, rates, turns, like_traffic.has_tools(request)) and not _marks_have_lost(kind, rates):
            return Marks("1h" if _an_hour_pays(kind, rates) else "5m")
        if preamble_tokens < LEAST_CACHED:
            return None
        earlier, _preambles[record.project, preamble] = _preambles.get((record.project, preamble)), record.id
    return Marks("5m", preamble_only=True) if earlier not in (None, record.id) else None


def _rates(item: Item) -> Rates:
    if not (item.price and (input_rate := float(item.price.input or 0))):
        return Rates()
    given = {"read": item.price.cache_read, "write": item.price.cache_write, "write_1h": item.price.cache_write_1h}
    return Rates(**{name: float(rate) / input_rate for name, rate in given.items() if rate is not None})


def _will_go_on(kind: Kind, rates: Rates, turns: int, tools: bool) -> bool:
    chance = 1 if turns else kind.chance_of_a_second_call(_CHANCE_WITH_TOOLS if tools else 0)
    return chance * (rates.write - rates.read) > rates.write - 1


def _marks_have_lost(kind: Kind, rates: Rates) -> bool:
    """Some conversations rewrite their history at each turn, so that what is written is never read."""
    return kind.cached_calls >= _ENOUGH_CALLS and kind.read * (1 - rates.read) < kind.written * (rates.write - 1)


def _an_hour_pays(kind: Kind, rates: Rates) -> bool:
    return kind.kept_by_hour * (rates.write - rates.read) > kind.new * (rates.write_1h - rates.write)
