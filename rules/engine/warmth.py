"""What a session's prompt cache is worth, and what a conversation is expected to cost with it."""

from collections.abc import Sequence

from rules.engine.fit import Fit, Model
from rules.engine.pricing import Exact, rounded
from rules.engine.request import SessionFacts

# Providers cache no shorter prompt.
LEAST_CACHED = 1024


def is_warm(session: SessionFacts, model: Model) -> bool:
    return model.id == session.item or model.id in session.cached


def warmest(session: SessionFacts, models: Sequence[Model]) -> Model | None:
    """The warm item that served last, else the one that holds most of the conversation."""
    warm = [model for model in models if is_warm(session, model)]
    return max(warm, key=lambda model: (model.id == session.item, session.cached.get(model.id, 0)), default=None)


def cached_on(session: SessionFacts, fit: Fit, model: Model) -> int:
    """A request that gives no size is taken to repeat all that is cached."""
    cached = session.cached.get(model.id, 0)
    return min(cached, fit.input or cached)


def worth(fit: Fit, model: Model, tokens: int) -> int | None:
    """In billionths: what it costs to send `tokens` anew that this item could have read from its cache."""
    return rounded(model.price.cache_worth(fit.input, tokens)) if model.price else None


def looks_ahead(session: SessionFacts) -> bool:
    return bool(session.further_turns or session.cached)


def by_expected_cost(session: SessionFacts, fit: Fit, models: list[Model]) -> list[Model]:
    """Cheapest first. Of equals, a warm one comes first, and the others stay in the order given."""
    priced = [model for model in models if model.price]
    priced.sort(key=lambda model: (_expected_cost(session, fit, model), model.id != session.item))
    return priced + [model for model in models if not model.price]


def _expected_cost(session: SessionFacts, fit: Fit, model: Model) -> float:
    """This call and those expected after it, which are all priced as the middle one of them."""
    price = model.price
    assert price
    output = model.usual_output if fit.priced_output is None else fit.priced_output
    if session.output_tokens is not None:
        output = min(session.output_tokens, fit.asked_output or session.output_tokens)
    output *= fit.choices
    cached, turns = cached_on(session, fit, model), session.further_turns
    now = max(fit.input, cached)
    later = now + round(session.added_tokens * (turns + 1) / 2)
    first: Exact = price.estimate(now, output)
    uncached = first + turns * price.estimate(later, output)
    # Only callers of Messages set marks of their own.
    unmarked = model.unmarked and fit.gateway and fit.gateway.protocol != "messages"
    if not model.caches or unmarked or later < LEAST_CACHED:
        return uncached
    if now >= LEAST_CACHED:
        first = price.with_cache(now, output, cached)
    # Where writing the cache does not pay, nothing is marked.
    return min(uncached, first + turns * price.with_cache(later, output, later - session.added_tokens))
