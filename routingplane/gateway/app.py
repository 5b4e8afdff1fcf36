"""The gateway as a bare ASGI app. An open stream holds no thread and no database connection."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec
from django.conf import settings

from routingplane.access.caller import Caller
from routingplane.core import database, threads
from routingplane.core.errors import Refusal
from routingplane.core.http import Gone, Receive, Scope, Send
from routingplane.gateway import entry
from routingplane.gateway.checks import flaw_in
from routingplane.gateway.crashes import log_crash
from routingplane.gateway.exchange import Exchange
from routingplane.gateway.judging import queue as judge_queue
from routingplane.gateway.judging.calls import Served
from routingplane.gateway.judging.recording import RecordedExchange
from routingplane.gateway.protocols import keep_alive
from routingplane.gateway.protocols.fields import join
from routingplane.gateway.providers import transport
from routingplane.gateway.refusals import Final, refuse
from routingplane.gateway.selector import chosen_ids
from routingplane.gateway.serving import Admitted, Run
from routingplane.pipeline import answers, gateway_calls
from routingplane.pipeline.escalating import escalate

log = logging.getLogger(__name__)
Handler = Callable[[RecordedExchange, Caller], Awaitable[None]]
MAX_ESCALATIONS = 2
_LAST_SETTLEMENTS_SECONDS = 5
_LAST_JUDGEMENTS_SECONDS = 1

_open: set[Exchange] = set()


class Selected(msgspec.Struct):
    """`decision` is null where there were no candidates, since no model was asked."""

    ids: list[str | int]
    decision: answers.Decision | None


async def _escalated(exchange: Exchange, admitted: Admitted, run: Run) -> Run:
    """The first answer with no flaw; failing that, the last that there is."""
    for _ in range(MAX_ESCALATIONS):
        if not (flaw := await threads.run(flaw_in, run.answers, admitted.incoming.request)):
            break
        try:
            routed = await threads.run_for(run.record.project, escalate, run.record, by_gateway=True)
            if routed.repeat or routed.record.status != "run":
                break
            run = await Run(exchange, admitted._replace(routed=routed)).serve()
        except Refusal:
            break
        exchange.reply_headers[b"x-routing-escalated"] = flaw.encode()
    run.label()
    return run


async def _call(exchange: RecordedExchange, caller: Caller) -> None:
    admitted = await entry.admit_call(exchange, caller)
    if judge := judge_queue.draw(admitted):
        exchange.record()
    if admitted.incoming.stream:
        exchange.keep_alive(keep_alive(exchange.door), settings.GATEWAY_KEEP_ALIVE_SECONDS)
    first = run = await Run(exchange, admitted).serve()
    if admitted.incoming.stream:
        # The stream ends only now, so that a client that has seen its end finds the call in the ledger.
        await exchange.stream(run.body, last=True)
    else:
        if run.record.decision.escalate and run.answers:
            run = await _escalated(exchange, admitted, run)
        await exchange.answer(200, run.body)
    if judge:
        # An answer that was escalated is scored too, or its model would be judged only by its better answers.
        for each in {first, run}:
            judge_queue.submit(judge, Served.of(each, admitted, exchange))


async def _count_tokens(exchange: Exchange, caller: Caller) -> None:
    await exchange.answer(200, join({"input_tokens": await entry.count_tokens(exchange, caller)}))


async def _select(exchange: Exchange, caller: Caller) -> None:
    selection, admitted = await entry.admit_selection(exchange, caller)
    selected = Selected([], None)
    if admitted:
        run = await Run(exchange, admitted).serve()
        selected = Selected(chosen_ids(run.answers[0].text, selection), answers.decision(run.record))
    await exchange.answer(200, join(selected))


# Each path's handler, and the protocol that its callers speak.
ROUTES: dict[str, tuple[Handler, str]] = {
    "/v1/chat/completions": (_call, "chat"),
    "/v1/responses": (_call, "responses"),
    "/v1/messages": (_call, "messages"),
    "/v1/messages/count_tokens": (_count_tokens, "messages"),
    "/v1/embeddings": (_call, "embeddings"),
    "/v1/select": (_select, "chat"),
}


async def _handle(method: str, handler: Handler, exchange: RecordedExchange) -> None:
    try:
        if method != "POST":
            exchange.reply_headers[b"allow"] = b"POST"
            raise Final(405, "method_not_allowed", f'Method "{method}" not allowed.')
        await handler(exchange, await entry.identify(exchange))
    except Refusal as refusal:
        await refuse(exchange, refusal)
    except database.OUTAGE:
        await refuse(exchange, database.unavailable())
    except Gone:
        raise
    except Exception as error:
        log_crash(log, "The gateway", error)
        await refuse(exchange, Final(500, "server_error", "Something went wrong on the server."))


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    handler, door = ROUTES[scope["path"]]
    exchange = RecordedExchange(scope, receive, send, door)
    _open.add(exchange)
    try:
        with suppress(Gone):
            await _handle(scope["method"], handler, exchange)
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
    await judge_queue.shut_down(_LAST_JUDGEMENTS_SECONDS)
    await gateway_calls.close(_LAST_SETTLEMENTS_SECONDS)
    await transport.close_shared_pool()
