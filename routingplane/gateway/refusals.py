"""How the gateway says no: in the caller's protocol, with the status and headers that its SDKs act on rightly."""

import math
import re
from datetime import UTC, datetime

from msgspec.structs import replace

from routingplane.audit.record import Blocked
from routingplane.core.errors import Refusal, TooMany, Unavailable
from routingplane.gateway.exchange import Exchange
from routingplane.gateway.protocols import error_body, error_event
from routingplane.gateway.providers.failures import Failure
from routingplane.gateway.providers.vendors import VENDOR_NAMES
from routingplane.pipeline import capacity
from routingplane.pipeline.routing import Routed
from rules.catalog.service import service
from rules.engine.decide import decide

OVERFLOW = "context_length_exceeded"
_STATUSES = {"unknown_model": 404, "model_not_allowed": 403}
_LINK = re.compile(r"https?://\S+")


class Final(Refusal):
    """A refusal that an SDK should not retry, whatever its status."""

    def __init__(
        self, status: int, code: str, message: str, param: str | None = None, retry_after: int | None = None
    ) -> None:
        super().__init__(message, param, code=code, retry_after=retry_after)
        self.status = status


def hidden_name(routed: Routed) -> str | None:
    """The virtual model's name, where the caller is not to learn which model it chose."""
    decision = routed.record.decision
    return (
        decision.requested.model if decision.requested and decision.routed and not routed.payer.reveal_model else None
    )


def over_budget(blocked: Blocked) -> Refusal:
    wallet = blocked.budget == "wallet"
    if blocked.by_holds:
        held = "The wallet's credits are" if wallet else f'Budget "{blocked.budget}" is'
        message = f"{held} held by requests that are still running. Try again shortly."
        return TooMany(message, code="budget_held", retry_after=1)
    if wallet:
        return Final(402, "insufficient_credits", "The user's wallet has too few credits for this request.")
    resets = (
        f"It resets at {blocked.resets_at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        if blocked.resets_at
        else "It does not reset"
    )
    return Final(402, "budget_exhausted", f'Budget "{blocked.budget}" has no room for this request. {resets}.')


async def rejection(routed: Routed) -> Refusal:
    record, decision = routed.record, routed.record.decision
    if record.blocked:
        return over_budget(record.blocked)
    if record.code:
        hidden = decision.requested and hidden_name(routed) and decision.requested.name
        why = (
            f"{hidden} chose a model with no rate, which cannot run under a budget or wallet" if hidden else record.why
        )
        return Final(422, record.code, f"{why}.")
    code = decision.code or "no_model_fits"
    if code == "at_capacity":
        message = "Every model that fits this request is at its limit. Try again shortly."
        return TooMany(message, code=code, retry_after=await capacity.retry_after(routed.policy, record))
    if seconds := _cool_down_left(routed):
        message = "Every model that fits this request is cooling down after failures."
        return Unavailable(message, code="cooling_down", retry_after=seconds)
    if decision.obstacle and decision.obstacle.code == "context_too_small":
        return Final(400, OVERFLOW, f"This request was rejected: {decision.why}.", "messages")
    return Final(_STATUSES.get(code, 422), code, f"This request was rejected: {decision.why}.", "model")


def _cool_down_left(routed: Routed) -> int | None:
    """The seconds until the request would be served, if only a cool-down is in its way."""
    record, state = routed.record, service.get()
    ailing = (*state.cooling.items(), *state.ailing_in(record.project).items())
    if cooling := {item: until for item, until in ailing if until and until > record.created_at}:
        facts = replace(record.facts, out_of_service=state.switched_off)
        if (choice := decide(routed.policy, record.request, facts).selected) and choice.item in cooling:
            return max(1, math.ceil((cooling[choice.item] - datetime.now(UTC)).total_seconds()))
    return None


def _hidden(text: str, model: str, shown_as: str) -> str:
    renamed = re.sub(re.escape(model), lambda _: shown_as, text, flags=re.IGNORECASE)
    return VENDOR_NAMES.sub("the provider", _LINK.sub("[link]", renamed))


def provider_refusal(failure: Failure, model: str, shown_as: str | None, aside: str = "") -> Refusal:
    """For a hidden model, only a complaint about the request is passed on, since the caller must act on it."""
    error = (
        {name: _hidden(text, model, shown_as) for name, text in failure.error.items()} if shown_as else failure.error
    )
    said = error.get("message", "")
    if failure.kind in ("bad_request", "filtered"):
        code = error.get("code", "invalid_request")
        return Final(failure.status or 400, code, said or failure.summary, error.get("param"))
    if failure.kind == "context_overflow":
        return Final(400, OVERFLOW, (said or failure.summary) + aside, "messages")
    # Why an item is not set up names the operator's variables and clouds, so it is left to the audit.
    summary = Failure(failure.kind).summary if failure.kind == "not_configured" else failure.summary
    message = f"The call failed: {summary}.{aside}" + (f" It said: {said}" if said and not shown_as else "")
    if failure.kind == "rate_limited":
        return Final(429, "provider_rate_limited", message, retry_after=math.ceil(failure.retry_after or 10))
    return Final(504 if failure.kind == "timeout" else 502, f"provider_{failure.kind}", message)


async def refuse(exchange: Exchange, refusal: Refusal) -> None:
    error = (refusal.status, refusal.code, refusal.message)
    # A stream that simply ended would look like a whole answer.
    if exchange.fail:
        await exchange.stream(exchange.fail(*error), last=True)
    elif exchange.started:
        await exchange.stream(error_event(exchange.door, *error, refusal.param), last=True)
    else:
        if isinstance(refusal, Final):
            exchange.reply_headers[b"x-should-retry"] = b"false"
        if refusal.retry_after is not None:
            exchange.reply_headers[b"retry-after"] = b"%d" % refusal.retry_after
        if refusal.status == 401:
            exchange.reply_headers[b"www-authenticate"] = b"Bearer"
        await exchange.answer(refusal.status, error_body(exchange.door, *error, refusal.param))
