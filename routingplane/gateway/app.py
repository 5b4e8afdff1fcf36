"""The gateway as a bare ASGI app. An open stream holds no thread and no database connection."""

import asyncio
import logging
import traceback
from contextlib import suppress
from functools import partial

import aiohttp
import msgspec

from routingplane.access.caller import Caller
from routingplane.core import database, threads
from routingplane.core.errors import Refusal
from routingplane.core.http import Gone, Receive, Scope, Send
from routingplane.gateway import entry, upstream
from routingplane.gateway.chat import MAX_BODY
from routingplane.gateway.checks import flaw_in
from routingplane.gateway.events import DONE, event
from routingplane.gateway.exchange import Exchange
from routingplane.gateway.fields import join
from routingplane.gateway.refusals import Final, refuse
from routingplane.gateway.selector import chosen_ids
from routingplane.gateway.serving import Admitted, Run
from routingplane.pipeline import answers, gateway_calls
from routingplane.pipeline.escalating import escalate

log = logging.getLogger(__name__)
MAX_ESCALATIONS = 2
_LAST_SETTLEMENTS_SECONDS = 5

_session: aiohttp.ClientSession | None = None
_open: set[Exchange] = set()


class Selected(msgspec.Struct):
    """`decision` is null where there were no candidates, since no model was asked."""

    ids: list[str | int]
    decision: answers.Decision | None


async def _run(exchange: Exchange, admitted: Admitted) -> Run:
    global _session
    _session = _session or upstream.open_session()
    run = Run(_session, exchange, admitted)
    await run.serve()
    return run


async def _escalated(exchange: Exchange, admitted: Admitted, run: Run) -> Run:
    """The first answer with no flaw; failing that, the last that there is."""
    for _ in range(MAX_ESCALATIONS):
        if not (flaw := await threads.run(flaw_in, run.reply.outcomes, admitted.chat.fields)):
            break
        try:
            routed = await threads.run(partial(escalate, run.record, by_gateway=True))
            if routed.repeat or routed.record.status != "run":
                break
            better = await _run(exchange, admitted._replace(routed=routed))
        except Refusal:
            break
        exchange.reply_headers[b"x-routing-escalated"] = flaw.encode()
        run = better
    run.label()
    return run


async def _chat(exchange: Exchange, caller: Caller, data: bytes) -> None:
    admitted = await entry.admit_chat(exchange, caller, data)
    run = await _run(exchange, admitted)
    if admitted.chat.stream:
        # Only now, so that a client that has seen the end finds the call in the ledger.
        await exchange.stream(event(DONE), last=True)
        return
    if run.record.decision.escalate:
        run = await _escalated(exchange, admitted, run)
    await exchange.answer(200, run.body)


async def _select(exchange: Exchange, caller: Caller, data: bytes) -> None:
    selection, admitted = await entry.admit_selection(exchange, caller, data)
    selected = Selected([], None)
    if admitted:
        run = await _run(exchange, admitted)
        answer = next((each.message.content for each in run.reply.outcomes if each.message), None)
        selected = Selected(chosen_ids(answer, selection), answers.decision(run.record))
    await exchange.answer(200, join(selected))


ROUTES = {"/v1/chat/completions": _chat, "/v1/select": _select}


async def _handle(scope: Scope, exchange: Exchange) -> None:
    try:
        if scope["method"] != "POST":
            exchange.reply_headers[b"allow"] = b"POST"
            raise Final(405, "method_not_allowed", f'Method "{scope["method"]}" not allowed.')
        caller = await entry.identify(exchange)
        await ROUTES[scope["path"]](exchange, caller, await exchange.read(MAX_BODY))
    except Refusal as refusal:
        await refuse(exchange, refusal)
    except database.OUTAGE:
        await refuse(exchange, database.unavailable())
    except Gone:
        raise
    except Exception as error:
        # Without the exception's own words, which could quote a prompt or a key.
        log.error(
            "The gateway failed with %s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
        )
        await refuse(exchange, Final(500, "server_error", "Something went wrong on the server."))


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    exchange = Exchange(scope, receive, send)
    _open.add(exchange)
    try:
        with suppress(Gone):
            await _handle(scope, exchange)
    finally:
        _open.discard(exchange)
        exchange.close()


async def shut_down() -> None:
    """End the calls that are still open, and wait for them to be settled."""
    for exchange in _open:
        exchange.cut_off()
    with suppress(TimeoutError):
        async with asyncio.timeout(_LAST_SETTLEMENTS_SECONDS):
            while _open:
                await asyncio.sleep(0.02)
    await gateway_calls.close(_LAST_SETTLEMENTS_SECONDS)
    if _session:
        await _session.close()
