"""Requests and answers through the translators, with no socket."""

import json
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import anthropic
import httpx2
import openai
import yaml
from msgspec.structs import replace

from routingplane.gateway.protocols import Target, model_quirks, open_reply, read_request, write_request
from routingplane.gateway.simulated.protocols import amazon_frame

DOORS = ("chat", "responses", "messages")
MODELS = {
    "chat": "gpt-5-mini",
    "responses": "gpt-5",
    "messages": "claude-sonnet-4-6",
    "gemini": "gemini-3-flash",
    "converse": "us.anthropic.claude-sonnet-4-6",
}
HI = [{"role": "user", "content": "Hi"}]
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
PDF = "JVBERi0xLjQKMSAwIG9iago8PC9UeXBlL1BhZ2U+PgplbmRvYmoK"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = {
    "chat": [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}],
    "responses": [{"type": "function", "name": "weather", "parameters": SCHEMA}],
    "messages": [{"name": "weather", "input_schema": SCHEMA}],
}
_PLAINEST = {"chat": {"messages": HI}, "responses": {"input": HI}, "messages": {"messages": HI, "max_tokens": 16_000}}
EXCHANGES = yaml.load(Path(__file__).with_name("exchanges.yaml").read_bytes(), yaml.CSafeLoader)


class Sent(NamedTuple):
    body: dict
    path: str
    headers: dict
    dropped: tuple
    unsure: bool

    def __getitem__(self, name):
        return self.body[name]


def incoming(door, body=None, headers=None):
    return read_request(door, json.dumps(_PLAINEST.get(door, {}) | (body or {})).encode(), headers or {})


def target(protocol, model=None, quirks=None, **settings):
    model = model or MODELS[protocol]
    return Target(protocol, model, quirks=replace(model_quirks(model), **quirks or {}), **settings)


def sent(door, protocol, body=None, headers=None, **settings):
    """What a provider of `protocol` gets for this request at `door`."""
    outgoing = write_request(incoming(door, body, headers), target(protocol, **settings))
    return Sent(json.loads(outgoing.body), outgoing.path, outgoing.headers, outgoing.dropped, outgoing.unsure)


def reply_to(door, protocol, body=None, shown_as=None, secret="", **settings):
    return open_reply(incoming(door, body), target(protocol, **settings), shown_as, secret)


def answered(door, protocol, answer, body=None, **settings):
    return json.loads(reply_to(door, protocol, body, **settings).whole(json.dumps(answer).encode()))


def framed(protocol, event):
    """One event as its provider sends it. A text is sent as it is."""
    if isinstance(event, str):
        return f"{event}\n\n".encode()
    if protocol == "converse":
        return amazon_frame(*next(iter(event.items())))
    name = f"event: {event['type']}\n" if "type" in event else ""
    ending = "\r\n\r\n" if protocol == "gemini" else "\n\n"
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}{ending}".encode()


def drain(reply, pieces):
    return b"".join([*map(reply.feed, pieces), reply.finish()])


def streamed(door, protocol, events, body=None, **settings):
    """The bytes that the caller gets."""
    reply = reply_to(door, protocol, {"stream": True} | (body or {}), **settings)
    return drain(reply, [framed(protocol, event) for event in events])


def events_in(data):
    return [json.loads(line) for line in re.findall(rb"^data: (\{.*)$", data, re.MULTILINE)]


class _Player(httpx2.BaseTransport):
    def handle_request(self, request):
        kind = "application/json" if self.data.startswith(b"{") else "text/event-stream"
        return httpx2.Response(200, content=self.data, headers={"content-type": kind})


@cache
def _sdks():
    options = {"api_key": "unused", "base_url": "http://127.0.0.1", "max_retries": 0}
    options["http_client"] = httpx2.Client(transport=(player := _Player()))
    return player, openai.OpenAI(**options), anthropic.Anthropic(**options)


def read_by_sdk(door, data):
    """A whole answer or a stream, as the door's official SDK puts it together."""
    player, by_openai, by_anthropic = _sdks()
    player.data, asked = data, _PLAINEST[door] | {"model": "m"}
    api = {"chat": by_openai.chat.completions, "responses": by_openai.responses, "messages": by_anthropic.messages}
    if data.startswith(b"{"):
        return api[door].create(**asked).to_dict(warnings=False)
    with api[door].stream(**asked) as events:
        seen = list(events)
        if door == "responses":
            whole = seen[-1].response
            assert "".join(e.delta for e in seen if e.type == "response.output_text.delta") == whole.output_text
        else:
            whole = events.current_completion_snapshot if door == "chat" else events.get_final_message()
    return whole.to_dict(warnings=False)
