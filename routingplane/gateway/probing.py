"""What a failure says about an item's health, and the small request that tests a connection."""

import asyncio
import time

import aiohttp

from routingplane.core import threads
from routingplane.gateway.protocols import read_request
from routingplane.gateway.providers import transport
from routingplane.gateway.providers.failures import Failure
from routingplane.gateway.providers.vendors import Kind
from routingplane.gateway.upstream import Try, Upstream
from rules.catalog import health
from rules.engine.document import Item
from rules.engine.vocabulary import EMBEDDINGS

PROBE_SECONDS = 15
PROBE_TOKENS = 16
_QUESTIONS = {
    "chat": b'{"messages": [{"role": "user", "content": "Say OK."}]}',
    EMBEDDINGS: b'{"model": "any", "input": "OK"}',
}
# Kinds that are not here say nothing about the item.
_EVIDENCE: dict[Kind, health.Evidence] = {
    "rate_limited": "limit",
    "no_credit": "limit",
    "unreachable": "fault",
    "bad_credentials": "fault",
    "server_error": "doubt",
    "not_found": "doubt",
    "timeout": "doubt",
    "broken": "doubt",
    "runaway": "doubt",
}
_confirming: dict[str, asyncio.Task[None]] = {}


def door_for(item: Item) -> str:
    return EMBEDDINGS if item.category == "embedding" else "chat"


async def probe(pool: aiohttp.BaseConnector, upstream: Upstream) -> int:
    """Milliseconds to a whole answer; raises Failure."""
    door, started = door_for(upstream.item), time.monotonic()
    target = upstream.target(limit=None if door == EMBEDDINGS else PROBE_TOKENS)
    attempt = Try(read_request(door, _QUESTIONS[door], {}), target)
    try:
        async with asyncio.timeout(PROBE_SECONDS):
            await attempt.call(await upstream.link(pool))
    except transport.TROUBLE as error:
        raise transport.failure_of(error, attempt.secret) from None
    return round((time.monotonic() - started) * 1000)


def _evidence(failure: Failure) -> health.Evidence | None:
    if failure.kind == "server_error" and failure.passing:
        return "fault" if failure.retry_after is None else "limit"
    return _EVIDENCE.get(failure.kind)


async def report(upstream: Upstream, failure: Failure, project: str) -> None:
    """Where only one project's requests fail, a request of the gateway's own tells whose fault that is."""
    item = upstream.item.id
    if not (evidence := _evidence(failure)):
        return
    suspect = await threads.run(health.failed, item, evidence, failure.summary, project, failure.retry_after)
    if suspect and item not in _confirming:
        _confirming[item] = asyncio.create_task(_confirm(upstream))


async def _confirm(upstream: Upstream) -> None:
    item = upstream.item.id
    try:
        await probe(transport.shared_pool(), upstream)
    except Failure as failure:
        if _evidence(failure):
            await threads.run(health.failed, item, "fault", failure.summary, "", failure.retry_after)
    else:
        await threads.run(health.succeeded, item)
    finally:
        del _confirming[item]
