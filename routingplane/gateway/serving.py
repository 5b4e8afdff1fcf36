"""Run one decision: try its models in turn until one answers, and settle it whatever happens."""

import asyncio
import math
import time
from typing import NamedTuple
from urllib.parse import quote

from django.conf import settings

from routingplane.audit.record import Blocked, Call
from routingplane.core.errors import Conflict, Invalid, Refusal, Unavailable
from routingplane.core.http import Gone
from routingplane.gateway import probing, signatures
from routingplane.gateway.exchange import Exchange
from routingplane.gateway.failover import Failover, retry_delay
from routingplane.gateway.protocols import Answer, Incoming, Reply, needs_cache_marks
from routingplane.gateway.providers import transport
from routingplane.gateway.providers.failures import Failure
from routingplane.gateway.refusals import hidden_name, over_budget, provider_refusal
from routingplane.gateway.upstream import Try, Upstream, upstream_of
from routingplane.pipeline import capacity, gateway_calls
from routingplane.pipeline.holds import top_up
from routingplane.pipeline.routing import Routed
from routingplane.pipeline.sessions import marks
from rules.catalog.secrets import keyring
from rules.catalog.service import service
from rules.engine.decision import Choice
from rules.engine.fit import Fit
from rules.engine.pricing import Tokens, rounded
from rules.engine.vocabulary import EMBEDDINGS

# Items on probation, to which a request of this process is on its way.
_probing: set[str] = set()


class Admitted(NamedTuple):
    """A request that may run. `timeout` is how long the caller lets one provider take, and `size` its body's."""

    incoming: Incoming
    routed: Routed
    timeout: float | None
    size: int


class Run:
    """After `serve`, `record` is settled, and `body` is the answer or the end of its stream."""

    def __init__(self, exchange: Exchange, admitted: Admitted) -> None:
        self._exchange, self._admitted = exchange, admitted
        self._incoming, self._policy = admitted.incoming, admitted.routed.policy
        self.record = admitted.routed.record
        self._shown_as = hidden_name(admitted.routed)
        self._usual_wait = (
            settings.GATEWAY_SILENCE_SECONDS if self._incoming.stream else settings.GATEWAY_ANSWER_SECONDS
        )
        self._calls: list[Call] = []
        self._estimated = False
        self._blocked: Blocked | None = None
        self._served: Try | None = None

    @property
    def body(self) -> bytes:
        assert self._served
        return self._served.body

    @property
    def answers(self) -> list[Answer]:
        return self._served.reply.answers if self._served and self._served.reply else []

    async def serve(self) -> "Run":
        gateway_calls.begin(self.record)
        try:
            await self._try_in_turn()
        finally:
            assert self.record.decision.selected
            calls = self._calls or [Call(self.record.decision.selected.item, "error", note="no provider was called")]
            self.record = await gateway_calls.book(gateway_calls.Bill(self.record, calls, self._estimated))
        return self

    def label(self) -> None:
        """Make the answer's headers describe this run, and not a later one that failed."""
        assert self._served
        self._exchange.reply_headers[b"x-routing-decision"] = self.record.id.encode()
        self._exchange.list_dropped(self._served.dropped)
        self._name(self._calls[-1].item)

    def _name(self, item: str) -> None:
        if not self._shown_as:
            self._exchange.reply_headers[b"x-routing-item"] = quote(item, safe="/:@").encode()

    async def _try_in_turn(self) -> None:
        failover, last = Failover(self._admitted.routed), None
        while failover.waiting:
            choice = failover.take(_probing)
            if not await self._make_room(choice):
                continue
            if not (failure := await self._try(choice)):
                return
            # A fallback that is not set up says less than what a provider said before it.
            last = last if last and failure.kind == "not_configured" else (failure, choice)
            if self._exchange.fail or not failover.goes_on_after(failure):
                raise self._refusal(failure, choice)
            if failure.kind == "context_overflow":
                failover.outgrow(choice)
        if last is None:
            raise self._no_room()
        await self._try_again(*last)

    async def _try_again(self, failure: Failure, choice: Choice) -> None:
        """With no other item left, one whose trouble may pass gets its provider's `retries`."""
        for number in range(self._policy.providers[choice.provider].retries):
            if (delay := retry_delay(failure, number)) is None or self._exchange.fail:
                break
            with self._exchange.patience(None):
                await asyncio.sleep(delay)
            if not await self._make_room(choice):
                break
            if not (again := await self._try(choice, first=False)):
                return
            failure = again
        raise self._refusal(failure, choice)

    def _refusal(self, failure: Failure, choice: Choice) -> Refusal:
        aside = f' Budget "{self._blocked.budget}" has no room for a fallback.' if self._blocked else ""
        return provider_refusal(failure, choice.model, self._shown_as, aside)

    def _no_room(self) -> Refusal:
        if self._blocked:
            return over_budget(self._blocked)
        return Unavailable("No model had room for this request. Try again shortly.", retry_after=1)

    @property
    def _capped(self) -> bool:
        return self.record.facts.budgeted or self.record.facts.prepaid

    def _limit(self, choice: Choice) -> int | None:
        """Under a budget or a wallet, output is capped at what is held. Otherwise only the caller's limit applies."""
        record = self.record
        if self._incoming.door == EMBEDDINGS:
            return None
        if self._capped or record.facts.output_is_ceiling:
            return Fit(record.request, record.facts).output_for(self._policy.items[choice.item])
        return record.request.max_output_tokens

    async def _make_room(self, choice: Choice) -> bool:
        """The item must be within its limits, and the hold must cover this try on top of what failed ones cost."""
        record, items = self.record, self._policy.items
        if choice is record.decision.selected and not self._calls:
            return True
        if not await capacity.move(record, self._policy, choice.item):
            return False
        estimate = Fit(record.request, record.facts).estimate(items[choice.item])
        for call in self._calls:
            if estimate is not None and call.tokens and (price := items[call.item].price):
                estimate += rounded(price.charge(call.tokens, served=False))
        try:
            self.record, blocked = await top_up(record, choice, estimate)
        except (Conflict, Unavailable):
            return False
        self._blocked = blocked or self._blocked
        return blocked is None

    async def _try(self, choice: Choice, first: bool = True) -> Failure | None:
        """Only an item's `first` try counts towards its health: one call is one piece of evidence."""
        self._exchange.check_wanted()
        item, provider = self._policy.items[choice.item].item, self._policy.providers[choice.provider]
        try:
            upstream = upstream_of(item, provider, self._incoming.door, keyring.get())
        except Failure as failure:
            self._calls.append(Call(choice.item, "error", note=failure.summary))
            return failure
        attempt = await self._prepare(upstream, choice)
        if on_probation := service.get().ailing.get(choice.item) and choice.item not in _probing:
            _probing.add(choice.item)
        started = time.monotonic()
        try:
            await self._call(upstream, attempt)
        except transport.TROUBLE as error:
            trouble = transport.failure_of(error, attempt.secret)
            self._note(choice, attempt, started, trouble.summary, trouble)
            # That a caller will not wait as long as usual says nothing about the provider.
            if first and not (trouble.kind == "timeout" and (self._admitted.timeout or math.inf) < self._usual_wait):
                await probing.report(upstream, trouble, self.record.project)
            return trouble
        except Gone:
            self._note(choice, attempt, started, "the client hung up")
            raise
        except Invalid:
            self._note(choice, attempt, started, "the request could not be written for this provider")
            raise
        except BaseException:
            self._note(choice, attempt, started, "the gateway was interrupted", Failure("timeout"))
            raise
        finally:
            if on_probation:
                _probing.discard(choice.item)
            if attempt.reply and attempt.begun:
                self._exchange.fail = attempt.reply.fail
        self._note(choice, attempt, started)
        self._served = attempt
        if attempt.reply and attempt.reply.signatures:
            await signatures.remember(attempt.reply.signatures, attempt.target.maker)
        return None

    async def _prepare(self, upstream: Upstream, choice: Choice) -> Try:
        incoming, reasoning = self._incoming, choice.params.get("reasoning", {})
        cache = self._cache_marks(upstream)
        target = upstream.target(
            limit=self._limit(choice),
            effort=reasoning.get("effort"),
            summary=reasoning.get("summary"),
            cache=cache and cache.lifetime,
            cache_preamble_only=bool(cache and cache.preamble_only),
            makers=await signatures.makers_of(incoming.signatures) if incoming.signatures else {},
        )
        self._name(choice.item)
        return Try(incoming, target, self._shown_as, self._admitted.size)

    def _cache_marks(self, upstream: Upstream) -> marks.Marks | None:
        incoming = self._incoming
        if incoming.door == EMBEDDINGS or not needs_cache_marks(upstream.protocol, upstream.endpoint.quirks):
            return None
        if incoming.has_cache_marks:
            return None
        return marks.choose(
            self.record,
            self._policy,
            upstream.item.id,
            turns=incoming.turns,
            preamble=incoming.preamble,
            preamble_tokens=incoming.preamble_tokens,
        )

    async def _call(self, upstream: Upstream, attempt: Try) -> None:
        exchange, seconds = self._exchange, self._admitted.timeout or self._usual_wait
        limit = attempt.target.limit
        most = 2 * limit * self._incoming.choices if limit and self._capped else math.inf

        def on_progress(reply: Reply) -> None:
            if reply.written_at_least > most:
                raise Failure("runaway")
            exchange.extend(seconds)

        with exchange.patience(seconds):
            link = await upstream.link(transport.shared_pool())
            if self._incoming.stream:
                await attempt.stream(link, exchange, on_progress)
            else:
                await attempt.call(link)
                exchange.list_dropped(attempt.dropped)

    def _note(
        self, choice: Choice, attempt: Try, started: float, note: str | None = None, failure: Failure | None = None
    ) -> None:
        """A try that the provider failed before any content costs only what the provider reported.

        Any other that reached the provider costs at least its estimated input, since the provider works on even
        when nobody waits for the answer.
        """
        milliseconds = round((time.monotonic() - started) * 1000)
        abandoned = failure is None or failure.kind == "timeout"
        tokens: Tokens | None
        if attempt.begun or (abandoned and attempt.reached):
            tokens, self._estimated = attempt.tokens(self.record.request.input_tokens or 0)
        else:
            tokens, self._estimated = attempt.reported(), False
        outcome = "ok" if attempt.reached and not failure else "error"
        if failure and failure.kind == "rate_limited" and not attempt.begun:
            outcome = "rate_limited"
        # A call that the client cut short would make the item look fast.
        self._calls.append(Call(choice.item, outcome, tokens, None if note and not failure else milliseconds, note))
