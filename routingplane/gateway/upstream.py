"""One try at one item: the request is written for its provider and sent, and the answer is read or relayed."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import aiohttp
from django.utils.translation import gettext_noop
from django.views.decorators.debug import sensitive_variables
from msgspec.structs import replace

from routingplane.core import threads
from routingplane.core.http import MIB
from routingplane.gateway.exchange import Exchange
from routingplane.gateway.pacing import Pace
from routingplane.gateway.protocols import (
    BadAnswer,
    Embeddings,
    Incoming,
    Outgoing,
    Reply,
    Target,
    choose_protocol,
    open_reply,
    refuses_signature,
    write_request,
)
from routingplane.gateway.providers.connections import Response
from routingplane.gateway.providers.credentials import Signer, cloud_signer
from routingplane.gateway.providers.endpoints import Endpoint, endpoint_of
from routingplane.gateway.providers.failures import Failure
from routingplane.gateway.providers.transport import Link, failure_of, finish_reading, read_answer
from rules.catalog.secrets import STATES, Keyring
from rules.engine.document import Item, Provider
from rules.engine.pricing import Tokens
from rules.engine.vocabulary import EMBEDDINGS

T = TypeVar("T")
PARALLEL_EMBEDDINGS = 8


async def sized(size: int, function: Callable[..., T], *arguments: Any) -> T:
    """Work on a large body goes to a thread, so that it does not stall every other stream."""
    return function(*arguments) if size < MIB else await threads.run(function, *arguments)


class Upstream(NamedTuple):
    """An item as the gateway calls it for one door. `key` is blank where the cloud's own credentials are used."""

    item: Item
    provider: Provider
    protocol: str
    endpoint: Endpoint
    key: str

    def target(self, **settings: Any) -> Target:
        provider, refused = self.provider, self.endpoint.vendor.refuses
        return Target(
            self.protocol,
            self.item.model,
            provider=provider.id,
            quirks=self.endpoint.quirks,
            max_output=self.item.max_output,
            drop=refused.union(provider.drop) if provider.drop else refused,
            betas=provider.headers.get("anthropic-beta", ""),
            **settings,
        )

    async def link(self, pool: aiohttp.BaseConnector) -> Link:
        provider, endpoint = self.provider, self.endpoint
        by_key = provider.auth == "key"
        signer = Signer(self.key, endpoint.key_header) if by_key else await cloud_signer(provider, endpoint)
        return Link(pool, endpoint, signer, provider.headers)


@sensitive_variables()
def upstream_of(item: Item, provider: Provider, door: str, keyring: Keyring) -> Upstream:
    """Raises Failure if the gateway cannot call the item."""
    if not provider.base_url:
        raise Failure("not_configured", cause=gettext_noop("The provider has no base URL"))
    if not (protocol := choose_protocol(door, item.protocols(provider))):
        raise Failure("not_configured", cause=gettext_noop("The provider's protocol has no embeddings"))
    key, state = keyring.find(provider) if provider.auth == "key" else ("", "none")
    if key is None:
        raise Failure("not_configured", cause=STATES[state])
    return Upstream(item, provider, protocol, endpoint_of(provider, protocol, item.model), key)


class Try:
    """After `call` or `stream`, `body` is what the caller has yet to get: the whole answer, or the end of its stream.

    `size` is that of the caller's body. `shown_as` is the public name of a hidden model.
    """

    __slots__ = ("_incoming", "_link", "_shown_as", "_size", "_unsure", "batch", "body", "dropped", "reply", "target")

    def __init__(self, incoming: Incoming, target: Target, shown_as: str | None = None, size: int = 0) -> None:
        self._incoming, self.target, self._shown_as, self._size = incoming, target, shown_as, size
        self._link: Link | None = None
        self._unsure = False
        self.reply: Reply | None = None
        self.batch: Embeddings | None = None
        self.body = b""
        self.dropped: tuple[str, ...] = ()

    @property
    def secret(self) -> str:
        return self._link.secret if self._link else ""

    @property
    def reached(self) -> bool:
        return bool(self._link and self._link.reached)

    @property
    def begun(self) -> bool:
        """Its stream has had content, so no other item can take over."""
        return bool(self._incoming.stream and self.reply and self.reply.begun)

    def reported(self) -> Tokens | None:
        return reader.reported() if (reader := self.reply or self.batch) else None

    def tokens(self, input_estimate: int) -> tuple[Tokens, bool]:
        """What to book for a try that the provider worked on, and whether that is an estimate."""
        reader = self.reply or self.batch
        return reader.tokens(input_estimate) if reader else (Tokens(input_estimate, 0), True)

    async def call(self, link: Link) -> None:
        self._link = link
        if self._incoming.door == EMBEDDINGS:
            await self._embed(link)
            return
        with await self._open(link) as response:
            data = await read_answer(response)
        self.reply = open_reply(self._incoming, self.target, self._shown_as, link.secret)
        self.body = await sized(len(data), self.reply.whole, data)

    async def stream(self, link: Link, exchange: Exchange, on_progress: Callable[[Reply], None]) -> None:
        """`on_progress` is told whenever the stream moves on, and may raise to cut it.

        A provider's keep-alives count only after the first content: before it, another item can still take over.
        """
        self._link = link
        try:
            await self._relay(link, exchange, on_progress)
        except BadAnswer as trouble:
            if self.begun or not (trouble.error and self._leaves_out_signatures(failure_of(trouble, link.secret))):
                raise
            await self._relay(link, exchange, on_progress)

    async def _relay(self, link: Link, exchange: Exchange, on_progress: Callable[[Reply], None]) -> None:
        with await self._open(link, exchange) as response:
            reply = self.reply = open_reply(self._incoming, self.target, self._shown_as, link.secret)
            if response.content_type == "application/json":
                # The provider ignored `stream`. An SDK would take its plain answer for an empty stream.
                self.body = reply.whole_as_events(await read_answer(response))
                return
            pieces = 0
            with Pace(response) as pace:
                while not reply.done and (received := await response.content.readany()):
                    if events := reply.feed(received):
                        await exchange.stream(events)
                        pace.relayed(reply.pieces)
                    if events or reply.pieces != pieces:
                        pieces = reply.pieces
                        on_progress(reply)
            try:
                self.body = reply.finish()
            except BadAnswer as trouble:
                if trouble.error is None:
                    # It ended early, which is a dropped connection in all but name.
                    raise Failure("broken", passing=True) from None
                raise
            await finish_reading(response)

    async def _open(self, link: Link, exchange: Exchange | None = None) -> Response:
        """The start of a successful answer. A signature of unknown origin that is refused is left out, once."""
        outgoing = await sized(self._size, write_request, self._incoming, self.target)
        self.dropped, self._unsure = outgoing.dropped, outgoing.unsure
        if exchange:
            exchange.list_dropped(self.dropped)
        try:
            return await link.post(outgoing)
        except Failure as failure:
            if not (failure.kind == "bad_request" and self._leaves_out_signatures(failure)):
                raise
        return await self._open(link, exchange)

    def _leaves_out_signatures(self, failure: Failure) -> bool:
        """Whether this failure calls for one more request, which is then written without them."""
        words = f"{failure.said} {failure.error.get('code', '')}"
        if not self._unsure or self.target.without_unknown or not refuses_signature(words):
            return False
        self.target = replace(self.target, without_unknown=True)
        return True

    async def _embed(self, link: Link) -> None:
        batch = self.batch = await sized(self._size, Embeddings, self._incoming, self.target, self._shown_as)
        self.dropped = batch.requests[0].dropped
        waiting, received = enumerate(batch.requests), 0

        async def work(requests: Iterator[tuple[int, Outgoing]]) -> None:
            nonlocal received
            for position, outgoing in requests:
                with await link.post(outgoing) as response:
                    data = await read_answer(response)
                received += len(data)
                await sized(len(data), batch.read, position, data, response.headers)

        try:
            async with asyncio.TaskGroup() as group:
                for _ in batch.requests[:PARALLEL_EMBEDDINGS]:
                    group.create_task(work(waiting))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        self.body = await sized(received, batch.whole)
