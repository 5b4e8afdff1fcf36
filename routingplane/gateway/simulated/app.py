"""The simulated provider's paths."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from routingplane.core.errors import NotFound, Refusal
from routingplane.core.http import Gone, Receive, Scope, Send
from routingplane.gateway.exchange import Exchange
from routingplane.gateway.protocols.fields import join
from routingplane.gateway.simulated import protocols

_SECONDS_A_WORD = 0.02
# By how a path ends.
_SPEAKERS: dict[str, Callable[[bytes], protocols.Answer]] = {
    "/chat/completions": partial(protocols.door, "chat"),
    "/responses": partial(protocols.door, "responses"),
    "/messages": partial(protocols.door, "messages"),
    ":generateContent": partial(protocols.gemini, False),
    ":streamGenerateContent": partial(protocols.gemini, True),
    "/converse": partial(protocols.converse, False),
    "/converse-stream": partial(protocols.converse, True),
    "/embeddings": protocols.embeddings,
    ":batchEmbedContents": protocols.gemini_embeddings,
    "/invoke": protocols.titan_embedding,
}


async def _answer(scope: Scope, exchange: Exchange) -> None:
    speak = next((speak for ending, speak in _SPEAKERS.items() if scope["path"].endswith(ending)), None)
    if scope["method"] != "POST" or not speak:
        raise NotFound(f"The simulated provider answers only POST, at paths that end in {', '.join(_SPEAKERS)}.")
    if isinstance(answer := speak(await exchange.read()), bytes):
        await exchange.answer(200, answer)
        return
    if scope["path"].endswith("/converse-stream"):
        exchange.stream_type = b"application/vnd.amazon.eventstream"
    for piece in filter(None, answer):
        await asyncio.sleep(_SECONDS_A_WORD)
        await exchange.stream(piece)
    await exchange.stream(b"", last=True)


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    exchange = Exchange(scope, receive, send)
    with suppress(Gone):
        try:
            await _answer(scope, exchange)
        except Refusal as refusal:
            await exchange.answer(refusal.status, join(refusal.body()))
