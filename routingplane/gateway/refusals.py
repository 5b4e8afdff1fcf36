"""How the gateway says no: in OpenAI's shape, with the status and headers that make its SDKs do the right thing."""

import math
from datetime import UTC, datetime

from msgspec.structs import replace

from routingplane.audit.record import Blocked
from routingplane.core.errors import Refusal, TooMany, Unavailable
from routingplane.gateway.events import event
from routingplane.gateway.exchange import Exchange
from routingplane.gateway.failures import Failure
from routingplane.gateway.fields import join
from routingplane.pipeline.routing import Routed
from rules.catalog.service import service
from rules.engine.decide import decide

_TYPES = {401: "authentication_error", 402: "insufficient_quota", 403: "permission_error", 429: "rate_limit_error"}


class Final(Refusal):
    """A refusal that an SDK should not retry, whatever its status."""

    def __init__(
        self, status: int, code: str, message: str, param: str | None = None, retry_after: int | None = None
    ) -> None:
        super().__init__(message, param, code=code, retry_after=retry_after)
        self.status = status


def over_budget(blocked: Blocked) -> Refusal:
    if blocked.by_holds:
        message = f'Budget "{blocked.budget}" is held by requests that are still running. Try again shortly.'
        return TooMany(message, code="budget_held", retry_after=1)
    resets = (
        f"It resets at {blocked.resets_at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
        if blocked.resets_at
        else "It does not reset"
    )
    return Final(402, "budget_exhausted", f'Budget "{blocked.budget}" has no room for this request. {resets}.')


def rejection(routed: Routed) -> Refusal:
    record, decision = routed.record, routed.record.decision
    if record.blocked:
        return over_budget(record.blocked)
    if record.code:
        named = routed.payer.reveal_model or not decision.routed
        return Final(
            422,
            record.code,
            f"{record.why}." if named else "Auto chose a model with no price, which cannot run under a budget.",
        )
    if cooling := {item: until for item, until in service.get().cooling.items() if until > record.created_at}:
        facts = replace(record.facts, out_of_service=service.get().switched_off)
        if (choice := decide(routed.policy, record.request, facts).selected) and choice.item in cooling:
            seconds = math.ceil((cooling[choice.item] - datetime.now(UTC)).total_seconds())
            message = "Every model that fits this request is cooling down after failures."
            return Unavailable(message, code="cooling_down", retry_after=max(1, seconds))
    code = decision.code or "no_model_fits"
    return Final(404 if code == "unknown_model" else 422, code, f"This request was rejected: {decision.why}.", "model")


def upstream_refusal(failure: Failure, hidden: str | None, aside: str = "") -> Refusal:
    """`hidden` is the name of a model that the caller is not to learn."""
    said = failure.error.get("message", "")
    said = said.replace(hidden, "auto") if hidden else said
    param = failure.error.get("param")
    if failure.kind == "bad_request":
        return Final(
            failure.status or 400, failure.error.get("code", "invalid_request"), said or failure.summary, param
        )
    if failure.kind == "context_overflow":
        return Final(400, "context_length_exceeded", (said or failure.summary) + aside, "messages")
    # Other complaints describe the operator's account, which is not the caller's business.
    message = f"The call failed: {failure.summary}.{aside}" + (
        f" It said: {said}" if said and failure.kind == "refused" else ""
    )
    if failure.kind == "rate_limited":
        return Final(429, "provider_rate_limited", message, retry_after=math.ceil(failure.retry_after or 10))
    if failure.kind == "timeout":
        return Final(504, "provider_timeout", message)
    return Final(502, f"provider_{failure.kind}", message)


async def refuse(exchange: Exchange, refusal: Refusal) -> None:
    kind = _TYPES.get(refusal.status, "invalid_request_error" if refusal.status < 500 else "api_error")
    body = join({"error": refusal.body()["error"] | {"type": kind}})
    if exchange.started:
        # A stream that simply ended would look like a whole answer.
        await exchange.stream(event(body), last=True)
        return
    if isinstance(refusal, Final):
        exchange.reply_headers[b"x-should-retry"] = b"false"
    if refusal.retry_after is not None:
        exchange.reply_headers[b"retry-after"] = b"%d" % refusal.retry_after
    if refusal.status == 401:
        exchange.reply_headers[b"www-authenticate"] = b"Bearer"
    await exchange.answer(refusal.status, body)
