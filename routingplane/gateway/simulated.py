"""A stand-in provider for the demo. No model runs, and every answer in words says so."""

import asyncio
import re
import secrets
import time
from typing import Any

import msgspec

from routingplane.core.errors import NotFound, Refusal
from routingplane.core.http import Gone, Receive, Scope, Send
from routingplane.gateway.chat import MAX_BODY, Chat, read_chat
from routingplane.gateway.events import DONE, event
from routingplane.gateway.exchange import Exchange
from routingplane.gateway.fields import join, read_json
from routingplane.gateway.selector import INSTRUCTIONS, Selection

_SECONDS_A_WORD = 0.02


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))


def _text(chat: Chat) -> str:
    if not chat.prompt.endswith(INSTRUCTIONS):
        return (
            "[Simulated answer] No language model read your request. It was routed, held and settled like a real one. "
            "Give a provider a real address and key in the admin to get real answers."
        )
    selection = read_json(chat.prompt.removesuffix(INSTRUCTIONS).encode(), msgspec.json.Decoder(Selection))
    asked = _words(selection.query)
    shared = {candidate.id: len(asked & _words(candidate.text)) for candidate in selection.candidates}
    ids = sorted((name for name in shared if shared[name]), key=lambda name: -shared[name])
    return join({"simulated": True, "ids": ids}).decode()


async def _complete(exchange: Exchange, chat: Chat) -> None:
    whole = re.findall(r"\S+\s*", _text(chat))
    words = whole[: chat.request.max_output_tokens]
    reason = "stop" if words == whole else "length"
    size = chat.request.input_tokens or 0
    usage = {"prompt_tokens": size, "completion_tokens": len(words), "total_tokens": size + len(words)}
    head: dict[str, Any] = {
        "id": f"chatcmpl-simulated-{secrets.token_hex(8)}",
        "object": "chat.completion.chunk" if chat.stream else "chat.completion",
        "created": int(time.time()),
        "model": chat.request.model,
        "system_fingerprint": "simulated",
    }
    if not chat.stream:
        choice = {"index": 0, "message": {"role": "assistant", "content": "".join(words)}, "finish_reason": reason}
        await exchange.answer(200, join(head | {"choices": [choice], "usage": usage}))
        return

    def chunk(delta: dict[str, str], finish_reason: str | None = None) -> bytes:
        return event(join(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}))

    await exchange.stream(chunk({"role": "assistant", "content": ""}))
    for word in words:
        await asyncio.sleep(_SECONDS_A_WORD)
        await exchange.stream(chunk({"content": word}))
    totals = event(join(head | {"choices": [], "usage": usage})) if chat.wants_usage else b""
    await exchange.stream(chunk({}, reason) + totals + event(DONE), last=True)


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    exchange = Exchange(scope, receive, send)
    try:
        if scope["method"] != "POST" or not scope["path"].endswith("/chat/completions"):
            raise NotFound("The simulated provider answers only POST /chat/completions.")
        await _complete(exchange, read_chat(await exchange.read(MAX_BODY), {}))
    except Refusal as refusal:
        await exchange.answer(refusal.status, join(refusal.body()))
    except Gone:
        return
