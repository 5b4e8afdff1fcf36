"""The start of a gateway request: its key, its body and its decision."""

import msgspec
from django.conf import settings

from routingplane.access import keys, rates
from routingplane.access.caller import Caller
from routingplane.core.errors import Invalid
from routingplane.gateway.chat import Chat, read_chat
from routingplane.gateway.exchange import Exchange
from routingplane.gateway.refusals import Final, rejection
from routingplane.gateway.selector import AGENT, Selection, read_selection
from routingplane.gateway.serving import Admitted
from routingplane.pipeline import gateway_calls
from routingplane.pipeline.routing import GatewayRequest, RouteRequest, route
from rules import snapshot
from rules.catalog.secrets import keyring
from rules.catalog.service import service
from rules.engine.vocabulary import CATEGORIES

SELECTOR_OUTPUT = 4096


async def identify(exchange: Exchange) -> Caller:
    given = (exchange.headers.get(name, b"").decode("latin-1") for name in (b"authorization", b"x-api-key"))
    caller = await keys.authenticate(keys.secret_in(*given))
    caller.require("service")
    await rates.admit(caller)
    return caller


async def admit_chat(exchange: Exchange, caller: Caller, data: bytes) -> Admitted:
    return await _admit(exchange, caller, read_chat(data, exchange.headers), settings.GATEWAY_HOLD_TOKENS)


async def admit_selection(exchange: Exchange, caller: Caller, data: bytes) -> tuple[Selection, Admitted | None]:
    selection, chat = read_selection(data, exchange.headers)
    if not selection.candidates:
        return selection, None
    # An agent that the policy does not know would get the default tier.
    if not chat.request.model and AGENT not in snapshot.live.get().document.agents:
        chat.request.model = "lite"
    return selection, await _admit(exchange, caller, chat, SELECTOR_OUTPUT)


async def _admit(exchange: Exchange, caller: Caller, chat: Chat, assumed_output: int) -> Admitted:
    gateway_calls.check_room()
    request = chat.request
    if request.scene in CATEGORIES:
        raise Invalid(f"The gateway serves language models, not the {request.scene} scene.", "routing.scene")
    secrets, state = keyring.get(), service.get()
    asked = RouteRequest(*msgspec.structs.astuple(request))
    # The text is a second copy of the prompt, and need not live as long as a stream does.
    asked.prompt, chat.prompt = chat.prompt, ""
    routed = await route(asked, caller, gateway=GatewayRequest(assumed_output))
    exchange.reply_headers[b"x-routing-decision"] = routed.record.id.encode()
    if routed.repeat:
        message = "A request was already made with this action id and version. Answers are not stored."
        raise Final(409, "already_served", message, "routing.action_result_id")
    if routed.record.status != "run":
        raise rejection(routed)
    return Admitted(chat, routed, secrets, state)
