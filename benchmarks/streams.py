"""Many streams held open at once through one web process, each with a hold on one budget."""

import asyncio
import json
from collections.abc import Iterator

import aiohttp
from aiohttp import web

from benchmarks.policies import policy
from benchmarks.report import Result
from benchmarks.stage import CHAT, Stage, chats
from routingplane.server.sockets import allow_many_sockets
from tests.support.deployment import Deployment
from tests.support.processes import eventually

STREAMS = 1000
CHUNKS_AFTER_ALL_ARE_OPEN = 10
SECONDS_A_CHUNK = 0.5
USAGE = {"prompt_tokens": 20, "completion_tokens": 8}


def _event(**fields: object) -> bytes:
    return b"data: %b\n\n" % json.dumps({"object": "chat.completion.chunk", "model": "m", **fields}).encode()


WORD = _event(choices=[{"index": 0, "delta": {"content": "word "}}])
END = _event(choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}], usage=USAGE) + b"data: [DONE]\n\n"


class Crowd:
    """Both ends: the provider writes on until the last client has its first chunk, so all streams overlap."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.open = self.answered = self.most_open = 0
        self.megabytes = self.threads = self.connections = 0.0

    async def provide(self, request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        left = CHUNKS_AFTER_ALL_ARE_OPEN
        while left:
            await response.write(WORD)
            await asyncio.sleep(SECONDS_A_CHUNK)
            left -= self.answered == STREAMS
        await response.write(END)
        return response

    async def listen(self, session: aiohttp.ClientSession, body: dict) -> bool:
        try:
            response = await session.post(CHAT, json=body | {"stream": True})
        finally:
            self.answered += 1
        async with response:
            self.open += response.ok
            self.most_open = max(self.most_open, self.open)
            received = await response.read()
            self.open -= response.ok
        return received.endswith(b"data: [DONE]\n\n")

    def sample(self) -> None:
        """The worker and the supervisor above it, together."""
        family = self.deployment.webs[0].family()
        postgres = self.deployment.postgres.port
        self.megabytes = max(self.megabytes, sum(each.memory_info().rss for each in family) / 1e6)
        self.threads = max(self.threads, sum(each.num_threads() for each in family))
        sockets = [link for each in family for link in each.net_connections("tcp")]
        self.connections = max(self.connections, sum(bool(s.raddr) and s.raddr.port == postgres for s in sockets))

    async def run(self) -> int:
        app = web.Application()
        app.router.add_post(CHAT, self.provide)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0, backlog=STREAMS).start()
            self.deployment.publish(policy(100, 20, f"http://127.0.0.1:{runner.addresses[0][1]}/v1"))
            headers = {"Authorization": f"Bearer {self.deployment.key}"}
            connector = aiohttp.TCPConnector(limit=0)
            async with aiohttp.ClientSession(self.deployment.url, connector=connector, headers=headers) as session:
                listening = asyncio.gather(*(self.listen(session, body) for body in chats(users=STREAMS)))
                while not listening.done():
                    await asyncio.gather(asyncio.to_thread(self.sample), asyncio.sleep(0.5))
                return sum(listening.result())
        finally:
            await runner.cleanup()


def streams(stage: Stage) -> Iterator[Result]:
    """1,000 concurrent streams under a budget: peak memory, threads and connections, and that all are settled."""
    # A deployment of its own, so that memory which other measures left behind is not counted.
    with Deployment(services=True, durable=True) as deployment:
        allow_many_sockets()
        budget = "/v1/projects/default/budgets/main"
        deployment.api.put(budget, {"cap_usd": "1000000"})
        crowd = Crowd(deployment)
        whole = asyncio.run(crowd.run())
        ((charged,),) = deployment.sql("select count(distinct decision_id) from billing_entry where kind = 'charge'")
        held = float(deployment.api.get(budget)["held_usd"])
        audited = "select count(*) from audit_result where status = 'settled'"
        eventually(lambda: deployment.sql(audited)[0][0] == charged, what="every settlement is in the audit")
    yield Result("streams open at once", crowd.most_open, "", at_least=STREAMS)
    yield Result("streams that ended whole", whole, "", at_least=STREAMS)
    yield Result("streams settled, in the ledger and the audit", charged, "", at_least=STREAMS)
    yield Result("still held afterwards", held, " USD", at_most=0)
    yield Result("peak memory with the streams open", crowd.megabytes, " MB", at_most=250)
    yield Result("peak threads", crowd.threads, "", at_most=25)
    yield Result("peak database connections", crowd.connections, "", at_least=1, at_most=10)
