"""The simulated provider's side of each protocol. An answer is its JSON body, or a list of its stream's pieces."""

import secrets
import struct
import time
from base64 import b64encode
from typing import Annotated, Any
from zlib import crc32

import msgspec
from msgspec import Meta, field

from routingplane.gateway.protocols import Target, open_reply, read_request
from routingplane.gateway.protocols.fields import join, read_json
from routingplane.gateway.simulated.content import say, vector
from rules.engine.request import estimate_tokens

Answer = bytes | list[bytes]
Dimensions = Annotated[int, Meta(ge=1, le=4096)] | None
Limit = Annotated[int, Meta(ge=1)] | None


class _Part(msgspec.Struct):
    text: str = ""


class _Turn(msgspec.Struct):
    """Gemini calls them `parts`, and Converse `content`."""

    parts: list[_Part] = []
    content: list[_Part] = []

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts + self.content)


class _Limits(msgspec.Struct, rename="camel"):
    max_output_tokens: Limit = None
    max_tokens: Limit = None


class _Gemini(msgspec.Struct, rename="camel"):
    contents: list[_Turn]
    system_instruction: _Turn = field(default_factory=_Turn)
    generation_config: _Limits = field(default_factory=_Limits)


class _Converse(msgspec.Struct, rename="camel"):
    messages: list[_Turn]
    system: list[_Part] = []
    inference_config: _Limits = field(default_factory=_Limits)


class _Embeddings(msgspec.Struct):
    model: str
    input: str | Annotated[list[str | int | list[int]], Meta(min_length=1, max_length=8192)]
    dimensions: Dimensions = None
    encoding_format: str | None = None


class _GeminiText(msgspec.Struct, rename="camel"):
    content: _Turn
    output_dimensionality: Dimensions = None


class _GeminiTexts(msgspec.Struct):
    requests: Annotated[list[_GeminiText], Meta(max_length=100)]


class _Titan(msgspec.Struct, rename="camel"):
    input_text: str
    dimensions: Dimensions = None


def _event(value: Any) -> bytes:
    return b"data: %b\n\n" % join(value)


def door(protocol: str, data: bytes) -> Answer:
    """Chat, Responses or Messages. The answer is written as chat, and the gateway's own translators do the rest."""
    incoming = read_request(protocol, data, {})
    words, cut, size = say(incoming.prompt, incoming.input_tokens, incoming.max_output)
    reply, reason = open_reply(incoming, Target("chat", incoming.model or "simulated")), "length" if cut else "stop"
    usage = {"prompt_tokens": size, "completion_tokens": len(words), "total_tokens": size + len(words)}
    head = {
        "id": f"chatcmpl-simulated-{secrets.token_hex(8)}",
        "object": "chat.completion.chunk" if incoming.stream else "chat.completion",
        "created": int(time.time()),
        "model": incoming.model,
        "system_fingerprint": "simulated",
    }
    if not incoming.stream:
        choice = {"index": 0, "message": {"role": "assistant", "content": "".join(words)}, "finish_reason": reason}
        return reply.whole(join(head | {"choices": [choice], "usage": usage}))

    def chunk(delta: dict[str, str], finish_reason: str | None = None) -> bytes:
        return _event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

    ending = chunk({}, reason) + _event(head | {"choices": [], "usage": usage}) + b"data: [DONE]\n\n"
    chunks = [chunk({"role": "assistant", "content": ""}), *(chunk({"content": word}) for word in words), ending]
    return [*map(reply.feed, chunks), reply.finish()]


def gemini(stream: bool, data: bytes) -> Answer:
    body = read_json(data, msgspec.json.Decoder(_Gemini))
    prompt = "\n".join(turn.text for turn in (*body.contents, body.system_instruction))
    words, cut, size = say(prompt, estimate_tokens(prompt), body.generation_config.max_output_tokens)
    usage = {"promptTokenCount": size, "candidatesTokenCount": len(words), "totalTokenCount": size + len(words)}

    def piece(text: str, **more: str) -> dict[str, Any]:
        candidate = {"index": 0, "content": {"role": "model", "parts": [{"text": text}]}, **more}
        return {"candidates": [candidate], "modelVersion": "simulated"}

    last = piece(words[-1] if stream else "".join(words), finishReason="MAX_TOKENS" if cut else "STOP")
    last["usageMetadata"] = usage
    return [*(_event(piece(word)) for word in words[:-1]), _event(last)] if stream else join(last)


def amazon_frame(name: str, payload: Any, kind: str = "event") -> bytes:
    """One event or exception of `application/vnd.amazon.eventstream`."""
    named = {f":{kind}-type".encode(): name.encode(), b":message-type": kind.encode()}
    headers = b"".join(b"%c%b\x07%b%b" % (len(key), key, len(text).to_bytes(2), text) for key, text in named.items())
    body = headers + join(payload)
    prelude = struct.pack(">II", len(body) + 16, len(headers))
    frame = prelude + crc32(prelude).to_bytes(4) + body
    return frame + crc32(frame).to_bytes(4)


def converse(stream: bool, data: bytes) -> Answer:
    body = read_json(data, msgspec.json.Decoder(_Converse))
    prompt = "\n".join(each.text for each in (*body.messages, _Turn(body.system)))
    words, cut, size = say(prompt, estimate_tokens(prompt), body.inference_config.max_tokens)
    stop = {"stopReason": "max_tokens" if cut else "end_turn"}
    usage = {"usage": {"inputTokens": size, "outputTokens": len(words), "totalTokens": size + len(words)}}
    if not stream:
        return join(
            {"output": {"message": {"role": "assistant", "content": [{"text": "".join(words)}]}}} | stop | usage
        )
    return [
        amazon_frame("messageStart", {"role": "assistant"}),
        *(amazon_frame("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": word}}) for word in words),
        amazon_frame("contentBlockStop", {"contentBlockIndex": 0}),
        amazon_frame("messageStop", stop),
        amazon_frame("metadata", usage),
    ]


def embeddings(data: bytes) -> Answer:
    body = read_json(data, msgspec.json.Decoder(_Embeddings))
    is_one = isinstance(body.input, str) or isinstance(body.input[0], int)
    texts = [str(body.input)] if is_one else list(map(str, body.input))
    vectors: list[Any] = [vector(text, body.dimensions) for text in texts]
    if body.encoding_format == "base64":
        vectors = [b64encode(struct.pack(f"<{len(each)}f", *each)).decode() for each in vectors]
    size = sum(map(estimate_tokens, texts))
    listed = [{"object": "embedding", "index": index, "embedding": each} for index, each in enumerate(vectors)]
    usage = {"prompt_tokens": size, "total_tokens": size}
    return join({"object": "list", "model": body.model, "data": listed, "usage": usage})


def gemini_embeddings(data: bytes) -> Answer:
    requests = read_json(data, msgspec.json.Decoder(_GeminiTexts)).requests
    listed = [{"values": vector(each.content.text, each.output_dimensionality)} for each in requests]
    size = sum(estimate_tokens(each.content.text) for each in requests)
    return join({"embeddings": listed, "usageMetadata": {"promptTokenCount": size}})


def titan_embedding(data: bytes) -> Answer:
    body = read_json(data, msgspec.json.Decoder(_Titan))
    size = estimate_tokens(body.input_text)
    return join({"embedding": vector(body.input_text, body.dimensions), "inputTextTokenCount": size})
