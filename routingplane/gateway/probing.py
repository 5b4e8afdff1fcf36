"""What a failure says about an item's health, and the small request that tests a connection."""

import asyncio
import time
from typing import NamedTuple

import aiohttp

from routingplane.core import threads
from routingplane.gateway import upstream
from routingplane.gateway.chat import read_chat
from routingplane.gateway.dialects import endpoint_of, spell
from routingplane.gateway.failures import Failure, Kind
from routingplane.gateway.replies import Reply
from rules.catalog import health
from rules.engine.decision import Choice
from rules.engine.document import Provider

PROBE_SECONDS = 15
PROBE_TOKENS = 16
_QUESTION = b'{"messages": [{"role": "user", "content": "Say OK."}]}'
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
}
_OVERLOADED = (502, 503, 529)
_confirming: dict[str, asyncio.Task[None]] = {}


class Target(NamedTuple):
    choice: Choice
    provider: Provider
    secret: str


async def probe(session: aiohttp.ClientSession, target: Target) -> int:
    """Milliseconds to a whole answer; raises Failure."""
    endpoint, started = endpoint_of(target.provider.base_url, target.provider.dialect), time.monotonic()
    body = spell(read_chat(_QUESTION, {}), target.choice, endpoint, PROBE_TOKENS)
    try:
        async with asyncio.timeout(PROBE_SECONDS), upstream.post(session, endpoint, target.secret, body) as response:
            Reply(None, target.secret, False).whole(await upstream.read_answer(response, target.secret))
    except upstream.TROUBLE as error:
        raise upstream.failure_of(error) from None
    return round((time.monotonic() - started) * 1000)


def _evidence(failure: Failure) -> health.Evidence | None:
    if failure.status in _OVERLOADED:
        return "fault" if failure.retry_after is None else "limit"
    return _EVIDENCE.get(failure.kind)


async def report(session: aiohttp.ClientSession, target: Target, failure: Failure, project: str) -> None:
    """Where only one project's requests fail, a request of the gateway's own tells whose fault that is."""
    item = target.choice.item
    if not (evidence := _evidence(failure)):
        return
    suspect = await threads.run(health.failed, item, evidence, failure.summary, project, failure.retry_after)
    if suspect and item not in _confirming:
        _confirming[item] = asyncio.create_task(_confirm(session, target))


async def _confirm(session: aiohttp.ClientSession, target: Target) -> None:
    item = target.choice.item
    try:
        await probe(session, target)
    except Failure as failure:
        if _evidence(failure):
            await threads.run(health.failed, item, "fault", failure.summary, "", failure.retry_after)
    else:
        await threads.run(health.succeeded, item)
    finally:
        del _confirming[item]
