"""A local provider that follows a script for each model, and keeps what it was sent."""

import asyncio
import json
import re
import threading
from collections import defaultdict
from dataclasses import dataclass

from aiohttp import web

USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
DONE = b"data: [DONE]\n\n"
STALL = "stall"
BREAK = "break"


@dataclass
class Received:
    raw: bytes
    headers: dict
    path: str
    dropped: bool = False

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def model(self):
        named = re.search(r"/models?/([^/:]+)", self.path)
        return named[1] if named else self.body["model"]


def chunk(delta=None, finish=None, **fields):
    choices = [{"index": 0, "delta": delta or {}, "finish_reason": finish}]
    body = {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "real-name", "choices": choices}
    return b"data: %b\n\n" % json.dumps(body | {"usage": None} | fields).encode()


def completion(content="Hello there.", usage=USAGE, finish="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    return {
        "id": "c1",
        "object": "chat.completion",
        "created": 1,
        "model": "real-name",
        "choices": [choice],
        "usage": usage,
    }


def answers(body, status=200, headers=None):
    async def act(request):
        return web.json_response(body, status=status, headers=headers)

    return act


def fails(status, message="It went wrong.", headers=None, **error):
    return answers({"error": {"message": message, **error}}, status, headers)


def streams(*steps, kind="text/event-stream"):
    """Each step is bytes to send, seconds to pause, an Event to wait for, STALL or BREAK."""

    async def act(request):
        response = web.StreamResponse(headers={"Content-Type": kind})
        await response.prepare(request)
        for step in steps:
            if isinstance(step, bytes):
                await response.write(step)
            elif isinstance(step, threading.Event):
                await asyncio.to_thread(step.wait, 20)
            elif step == BREAK:
                request.transport.abort()
            else:
                await asyncio.sleep(60 if step == STALL else step)
        return response

    return act


async def stalls(request):
    await asyncio.sleep(60)


HELLO = (
    chunk({"role": "assistant", "content": "Hello"}),
    chunk({"content": " there."}),
    chunk(finish="stop"),
    chunk(choices=[], usage=USAGE),
    DONE,
)


class Provider:
    """`script(model, *acts)` sets what the next requests get; the last act repeats. Unscripted, it says hello."""

    def __init__(self):
        self.received = []
        self._scripts = defaultdict(list)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *error):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def script(self, model, *acts):
        self._scripts[model] = list(acts)

    def reset(self):
        self._scripts.clear()
        self.received.clear()

    @property
    def models_asked(self):
        return [each.model for each in self.received]

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        app = web.Application(client_max_size=64 << 20)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _handle(self, request):
        received = Received(await request.read(), request.headers, request.raw_path)
        self.received.append(received)
        acts = self._scripts[received.model]
        usual = streams(*HELLO) if received.body.get("stream") else answers(completion())
        try:
            return await (acts.pop(0) if len(acts) > 1 else acts[0] if acts else usual)(request)
        except asyncio.CancelledError:
            received.dropped = True
            raise
