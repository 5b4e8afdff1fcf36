"""The start of a gateway request: its key, its body and its decision."""

from django.conf import settings

from routingplane.access import keys, rates
from routingplane.access.caller import Caller
from routingplane.core.errors import Invalid
from routingplane.gateway.exchange import Exchange
from routingplane.gateway.hints import read_hints
from routingplane.gateway.protocols import Incoming, read_request
from routingplane.gateway.refusals import Final, rejection
from routingplane.gateway.selector import AGENT, Selection, read_selection, selector_request
from routingplane.gateway.serving import Admitted
from routingplane.gateway.upstream import sized
from routingplane.pipeline import gateway_calls
from routingplane.pipeline.routing import GatewayRequest, RouteRequest, route
from rules import snapshot
from rules.engine.request import GatewayFacts, StrictNeeds
from rules.engine.vocabulary import CATEGORIES, EMBEDDINGS, MAX_COUNT

SELECTOR_OUTPUT = 4096


async def identify(exchange: Exchange) -> Caller:
    """Comes before the body is read, so that a stranger's upload takes no memory."""
    caller = await keys.authenticate(keys.secret_in(exchange.header(b"authorization"), exchange.header(b"x-api-key")))
    await rates.admit(caller)
    caller.require("service")
    return caller


async def admit_call(exchange: Exchange, caller: Caller) -> Admitted:
    data = await exchange.read()
    incoming = await sized(len(data), read_request, exchange.door, data, exchange.headers)
    asked, timeout = read_hints(incoming.routing, exchange.headers)
    assumed_output = 0 if exchange.door == EMBEDDINGS else settings.GATEWAY_HOLD_TOKENS
    return await _admit(exchange, caller, incoming, asked, assumed_output, timeout, len(data))


async def admit_selection(exchange: Exchange, caller: Caller) -> tuple[Selection, Admitted | None]:
    data = await exchange.read()
    selection, incoming = await sized(len(data), read_selection, data)
    asked, timeout = selector_request(selection, exchange.headers)
    if not selection.candidates:
        return selection, None
    # An agent that the policy does not know would get the default tier.
    if not asked.model and AGENT not in snapshot.live.get().document.agents:
        asked.model = "lite"
    return selection, await _admit(exchange, caller, incoming, asked, SELECTOR_OUTPUT, timeout, len(data))


async def count_tokens(exchange: Exchange, caller: Caller) -> int:
    """The size at which the request would be routed and held."""
    data = await exchange.read()
    incoming = await sized(len(data), read_request, exchange.door, data, exchange.headers, True)
    caller.apply_to(read_hints(incoming.routing, exchange.headers)[0])
    return incoming.input_tokens


def complete(asked: RouteRequest, incoming: Incoming, caller: Caller) -> RouteRequest:
    """Adds what the body says to what `routing` and the headers say."""
    if asked.scene in CATEGORIES:
        raise Invalid(f"The gateway serves language models, not the {asked.scene} scene.", "routing.scene")
    if incoming.tools or incoming.vision:
        needs = asked.needs = asked.needs or StrictNeeds()
        needs.tools, needs.vision = needs.tools or incoming.tools, needs.vision or incoming.vision
    asked.max_output_tokens = min(filter(None, (incoming.max_output, asked.max_output_tokens)), default=None)
    # A caller may know of tokens that cannot be seen here, but may not talk its hold down.
    asked.input_tokens = min(max(incoming.input_tokens, asked.input_tokens or 0), MAX_COUNT)
    asked.model = asked.model or incoming.model
    asked.user_id = asked.user_id or caller.user_id or incoming.user
    asked.effort, asked.summary = incoming.effort or asked.effort, incoming.summary or asked.summary
    asked.wait = False
    return asked


def gateway_request(incoming: Incoming, assumed_output: int) -> GatewayRequest:
    return GatewayRequest(
        assumed_output,
        GatewayFacts(incoming.door, incoming.features, incoming.carried_by),
        output_is_ceiling=incoming.output_is_ceiling,
        choices=incoming.choices,
        client_session=incoming.session_id,
        opening=incoming.opening,
        in_tool_loop=incoming.in_tool_loop,
        turns=incoming.turns,
        prompt=lambda: incoming.prompt,
    )


async def _admit(
    exchange: Exchange,
    caller: Caller,
    incoming: Incoming,
    asked: RouteRequest,
    assumed_output: int,
    timeout: float | None,
    size: int,
) -> Admitted:
    gateway_calls.check_room()
    gateway, traceparent = gateway_request(incoming, assumed_output), exchange.header(b"traceparent")
    routed = await route(complete(asked, incoming, caller), caller, gateway=gateway, traceparent=traceparent)
    exchange.reply_headers[b"x-routing-decision"] = routed.record.id.encode()
    if routed.repeat:
        message = "A request was already made with this action id and version. Answers are not stored."
        raise Final(409, "already_served", message, "routing.action_result_id")
    if routed.record.status != "run":
        raise await rejection(routed)
    return Admitted(incoming, routed, timeout, size)
